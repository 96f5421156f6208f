#include "aggregate/recording/input.h"

#include "base/memory.h"
#include "base/scope.h"

struct stored_context {
    const char *title;
    struct lock_id awaited, *held;
    size_t held_count;
};

struct context_tables {
    struct profile *profile;
    struct lock_id *locks;
    struct stored_context *contexts;
    size_t lock_count, context_count;
};

static void read_lock(void *data, struct stored_row *row)
{
    struct context_tables *tables = data;
    *APPEND(tables->locks, tables->lock_count) =
        (struct lock_id){profile_text(tables->profile, stored_text(row, 1)), stored_bits(row, 2),
                         stored_number(row, 3, INT32_MAX)};
}

static struct lock_id lock_at(const struct context_tables *tables, struct stored_row *row, int column)
{
    uint64_t id = stored_bits(row, column);
    return stored_require(row, column, id < tables->lock_count) ? tables->locks[id] : (struct lock_id){0};
}

static void read_context(void *data, struct stored_row *row)
{
    struct context_tables *tables = data;
    *APPEND(tables->contexts, tables->context_count) = (struct stored_context){
        .title = profile_text(tables->profile, stored_text(row, 1)),
        .awaited = stored_is_null(row, 2) ? (struct lock_id){0} : lock_at(tables, row, 2),
    };
}

static void read_held_lock_row(void *data, struct stored_row *row)
{
    struct context_tables *tables = data;
    uint64_t id = stored_bits(row, 1);
    if (stored_require(row, 1,
                       id < tables->context_count && tables->contexts[id].held_count < MOST_HELD_LOCKS))
        *APPEND(tables->contexts[id].held, tables->contexts[id].held_count) = lock_at(tables, row, 2);
}

bool input_read_contexts(struct recording_input *input, struct profile *profile, struct context_map *map,
                         struct error *err)
{
    static const struct table_reading readings[] = {
        {"locks", "id, name, address, pid", read_lock},
        {"contexts", "id, title, awaited_lock", read_context},
        {"held_locks", "id, context, lock", read_held_lock_row},
        {0},
    };
    struct context_tables tables = {.profile = profile};
    bool read = reader_each_table(&input->reader, readings, &tables, err);
    for (size_t i = 0; i < tables.context_count; i++) {
        const struct stored_context *stored = &tables.contexts[i];
        *APPEND(map->contexts, map->count) =
            profile_add_context(profile, stored->title, stored->awaited, stored->held, stored->held_count);
        free(stored->held);
    }
    free(tables.locks);
    free(tables.contexts);
    return read;
}
