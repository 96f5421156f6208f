#include "output/view.h"

#include "base/text.h"
#include "output/counter_columns.h"
#include "output/views/changes.h"

#include <string.h>

// clang-format off
#define EACH_VIEW(ROW) \
    ROW(summary_view) \
    ROW(functions_view) \
    ROW(modules_view) \
    ROW(lines_view) \
    ROW(threads_view) \
    ROW(processes_view) \
    ROW(waits_view) \
    ROW(gil_view) \
    ROW(stalls_view) \
    ROW(dump_view) \
    ROW(tree_view) \
    ROW(bottom_up_view) \
    ROW(callers_view) \
    ROW(source_view) \
    ROW(disasm_view) \
    /* the end */
// clang-format on

#define DECLARE_VIEW(name) extern const struct view name;
#define LIST_VIEW(name) &(name),

EACH_VIEW(DECLARE_VIEW)
const struct view *const views[] = {EACH_VIEW(LIST_VIEW) NULL};

static void list_word(char *list, size_t size, const char *word)
{
    size_t length = strlen(list);
    snprintf(list + length, size - length, "%s%s", length ? ", " : "", word);
}

static void refuse_view(const char *typed, struct error *err)
{
    char names[sizeof err->hint] = "";
    for (const struct view *const *view = views; *view; view++)
        list_word(names, sizeof names, (*view)->name);
    fail_usage(err, "there is no view '%s'", typed);
    if (typed[strcspn(typed, "=,")] == ',')
        fail_hint(err, "repeat the option for several: --view functions --view lines");
    else
        fail_hint(err, "the views are %s", names);
}

const struct view *view_find(const char *typed, const char **argument, struct error *err)
{
    size_t length = strcspn(typed, "=");
    const struct view *const *row = views;
    while (*row && !(strlen((*row)->name) == length && strncmp((*row)->name, typed, length) == 0))
        row++;

    const struct view *view = *row;
    *argument = typed[length] ? typed + length + 1 : NULL;
    if (!view)
        refuse_view(typed, err);
    else if (view->argument && (!*argument || !**argument))
        fail_usage(err, "the view %s needs a name: --view %s=%s", view->name, view->name, view->argument);
    else if (!view->argument && *argument)
        fail_usage(err, "the view %s takes nothing after '='", view->name);
    else
        return view;
    return NULL;
}

const char *const *views_asked(const struct report_options *options, size_t *count)
{
    static const char *const usual[] = {"functions"};
    *count = options->view_count ? options->view_count : 1;
    return options->view_count ? options->views : usual;
}

/* It is enough that one of the views has it. */
static bool check_column(const char *name, const struct report_options *options, const struct run *run,
                         struct error *err)
{
    char keys[sizeof err->hint] = "";
    size_t count;
    const char *argument, *const *asked = views_asked(options, &count);
    for (size_t i = 0; i < count; i++) {
        SCOPED(destroy_table)
        struct table *table =
            table_create(options->comparing ? change_columns : view_find(asked[i], &argument, err)->columns,
                         &(struct weight){0});
        counter_columns_add(table, run);
        for (const struct column *column = table->columns; column < table->columns + table->column_count;
             column++) {
            if (column_is_named(column, name))
                return true;
            if (i == 0 && column->audience != FOR_NOBODY)
                list_word(keys, sizeof keys, column->key);
        }
    }
    fail_usage(err, "--columns: there is no column '%s'", name);
    return fail_hint(err, "the view %s has %s", asked[0], keys);
}

static bool check_view(const char *typed, struct error *err)
{
    const char *argument;
    const struct view *view = view_find(typed, &argument, err);
    return view && (!view->check || view->check(err));
}

bool views_check(const struct report_options *options, struct error *err)
{
    for (size_t i = 0; i < options->view_count; i++)
        if (!(options->comparing ? changes_check : check_view)(options->views[i], err))
            return false;
    return true;
}

bool columns_check(const struct report_options *options, const struct run *run, struct error *err)
{
    SCOPED(free_memory) char *names = text_copy(options->columns ? options->columns : "");
    for (char *rest, *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
        if (!check_column(name, options, run, err))
            return false;
    return true;
}
