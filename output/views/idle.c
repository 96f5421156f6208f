#include "output/views/idle.h"

#include "aggregate/selection/kernel_frames.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

enum { THREADS, STATE, WHERE, EXAMPLE, URGENT };
enum { CALLERS_SHOWN = 3, GROUPS_SHOWN = 10 };

static const struct column columns[] = {
    {.key = "threads", .kind = COLUMN_COUNT, .cell = THREADS},
    {.key = "state", .kind = COLUMN_TEXT, .cell = STATE},
    {.key = "where",
     .heading = "waiting in < called from",
     .kind = COLUMN_TEXT,
     .cell = WHERE,
     .elastic = true},
    {.key = "example", .heading = "one of them", .kind = COLUMN_TEXT, .cell = EXAMPLE, .optional = true},
    {0},
};

static const struct label *label_at(const struct selection *selection, const struct path *path,
                                    uint32_t level)
{
    return &selection->labels[path->steps[level].label];
}

/* The level at which the program called into the library that it waits in: pthread_cond_wait, rather than the
 * futex helpers under it. */
static uint32_t find_call(const struct selection *selection, const struct path *path)
{
    uint32_t leaf = path->depth - 1, level = leaf;
    const struct label *innermost = label_at(selection, path, leaf);
    while (innermost->system && level > 0 && label_at(selection, path, level - 1)->system &&
           label_at(selection, path, level - 1)->module == innermost->module)
        level--;
    return level > 0 ? level : leaf;
}

static bool is_own(const struct label *label)
{
    return !label->system && label->function != NO_ID;
}

/* "read < next_request (server.c:31) < main", or with the kernel's frames, "read [pipe_read] < ..." */
static const char *describe(struct table *table, const struct selection *selection, const struct path *whole)
{
    const struct path user = path_user_part(selection, whole), *path = &user;
    const char *cause = path_kernel_wait(selection, whole);
    uint32_t level = find_call(selection, path), shown = 0;
    bool has_own_caller = false;
    for (uint32_t i = 0; i < level; i++)
        has_own_caller |= is_own(label_at(selection, path, i));

    SCOPED(free_memory)
    char *text = cause ? text_format("%s [%s]", label_at(selection, path, level)->name, cause)
                       : text_copy(label_at(selection, path, level)->name);
    while (level-- > 0 && shown < CALLERS_SHOWN) {
        const struct label *label = label_at(selection, path, level);
        const struct place *place = step_place(selection->profile, &path->steps[level]);
        if (has_own_caller && !is_own(label))
            continue;
        SCOPED(free_memory) char *start = text;
        if (shown++ == 0 && place && place->line)
            text =
                text_format("%s < %s (%s:%u)", start, label->name, path_base_name(place->file), place->line);
        else
            text = text_format("%s < %s", start, label->name);
    }
    return table_text(table, "%s", text);
}

static struct row *row_for(struct table *table, struct intern_table *groups, const char *where,
                           const struct selection_entry *entry, const struct profile_thread *thread)
{
    uintptr_t key[] = {(uintptr_t)where, entry->state};
    uint32_t id = intern(groups, key, sizeof key, NULL);
    if (id < table->row_count)
        return &table->rows[id];
    struct row *row = table_add(table, &(struct row){.name = where});
    row->cells[STATE].text = state_name(entry->state);
    row->cells[WHERE].text = where;
    row->cells[EXAMPLE].text = table_text(table, "%d %s", thread->tid, thread->name);
    row->cells[URGENT].number = entry->state == STATE_LOCK || entry->state == STATE_DISK;
    return row;
}

/* Threads that waited for a lock or a disk throughout come first: unlike a wait for work, that is a
 * problem. */
static int compare_groups(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->cells[URGENT].number != b->cells[URGENT].number)
        return COMPARE(b->cells[URGENT].number, a->cells[URGENT].number);
    if (a->cells[THREADS].number != b->cells[THREADS].number)
        return COMPARE(b->cells[THREADS].number, a->cells[THREADS].number);
    return strcmp(a->name, b->name);
}

/* By thread: its entry with the most time, or NULL. */
static const struct selection_entry **find_main_waits(const struct selection *selection)
{
    const struct selection_entry **longest =
        (const struct selection_entry **)allocate(selection->profile->thread_count, sizeof *longest);
    for (const struct selection_entry *at = selection->entries;
         at < selection->entries + selection->entry_count; at++)
        if (!longest[at->thread] || at->weight.wall_ns > longest[at->thread]->weight.wall_ns)
            longest[at->thread] = at;
    return longest;
}

/* Returns the number of threads. */
static uint32_t add_groups(struct table *table, const struct selection *selection)
{
    SCOPED(intern_clear) struct intern_table groups = {0};
    SCOPED(free_memory) const char **places = (const char **)allocate(selection->path_count, sizeof *places);
    SCOPED(free_memory) const struct selection_entry **main_waits = find_main_waits(selection);
    uint32_t count = 0;
    for (uint32_t id = 0; id < selection->profile->thread_count; id++) {
        const struct selection_entry *entry = main_waits[id];
        const struct profile_thread *thread = &selection->profile->threads[id];
        if (thread->ran || !entry || !weight_has_time(&entry->weight))
            continue;
        count++;
        if (!places[entry->path])
            places[entry->path] = describe(table, selection, &selection->paths[entry->path]);
        row_for(table, &groups, places[entry->path], entry, thread)->cells[THREADS].number++;
    }
    return count;
}

struct table *idle_table(const struct selection *selection, const struct report_options *options,
                         bool left_out)
{
    struct table *table = table_create(columns, &selection->total);
    uint32_t count = add_groups(table, selection);
    sort(table->rows, table->row_count, sizeof *table->rows, compare_groups);
    table_title(table, "%s thread%s stayed in one wait%s:", figure_count(count).text, plural(count),
                left_out ? " (shown apart)" : "");
    table->ordered = true;
    table->limit = GROUPS_SHOWN;
    table_shape(table, &(struct report_options){.limited = options->limited, .limit = options->limit}, true);
    return table;
}
