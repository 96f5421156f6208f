#include "output/views/idle.h"

#include "base/memory.h"
#include "base/text.h"
#include "output/views/call_text.h"

#include <string.h>

enum { THREADS, STATE, WHERE, EXAMPLE, URGENT };
enum { GROUPS_SHOWN = 10 };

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
            places[entry->path] = describe_calls(table, selection, &selection->paths[entry->path]);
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
