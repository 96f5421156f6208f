#include "aggregate/recording/write_tables.h"

#include "aggregate/archive.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* The rows of one table as they were last written. */
struct written_table {
    struct written_row {
        void *bytes;
        size_t size;
    } * rows;
    uint32_t count;
};

struct table_writer {
    struct recording_writer *writer;
    struct written_table processes, threads, modules, places;
    struct intern_table files, locks, contexts;
    /* Stacks are stored as a tree from their roots, since most share all but their last few frames. */
    struct intern_table frames;
    uint32_t state_count, label_count, counter_count, function_count, stack_count, code_count,
        aarch64_code_count, source_count, held_count;
};

static bool note_if_changed(struct written_table *written, uint32_t id, const void *bytes, size_t size)
{
    if (id == written->count) {
        *APPEND(written->rows, written->count) = (struct written_row){duplicate(bytes, size), size};
        return true;
    }
    struct written_row *row = &written->rows[id];
    if (row->size == size && (size == 0 || memcmp(row->bytes, bytes, size) == 0))
        return false;
    free(row->bytes);
    *row = (struct written_row){duplicate(bytes, size), size};
    return true;
}

static void written_table_clear(struct written_table *written)
{
    for (uint32_t id = 0; id < written->count; id++)
        free(written->rows[id].bytes);
    free(written->rows);
}

struct table_writer *table_writer_create(struct recording_writer *writer)
{
    struct table_writer *tables = NEW(struct table_writer);
    tables->writer = writer;
    return tables;
}

void table_writer_destroy(struct table_writer *tables)
{
    written_table_clear(&tables->processes);
    written_table_clear(&tables->threads);
    written_table_clear(&tables->modules);
    written_table_clear(&tables->places);
    intern_clear(&tables->files);
    intern_clear(&tables->locks);
    intern_clear(&tables->contexts);
    intern_clear(&tables->frames);
    free(tables);
}

static uint32_t file_id(struct table_writer *tables, const char *path)
{
    if (!*path)
        return NO_ID;
    bool added;
    uint32_t id = intern(&tables->files, (const void *)&path, sizeof path, &added);
    if (added)
        WRITE_SQL(tables->writer, "INSERT INTO files VALUES (?, ?)", as_id(id), as_text(path));
    return id;
}

static void write_processes(struct table_writer *tables, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->process_count; id++) {
        const struct profile_process *process = &profile->processes[id];
        if (note_if_changed(&tables->processes, id, process, sizeof *process))
            WRITE_SQL(tables->writer, "REPLACE INTO processes VALUES (?, ?, ?, ?, ?, ?, ?)", as_id(id),
                      as_number((uint64_t)process->pid), as_number((uint64_t)process->parent_pid),
                      as_text(process->name), as_text(process->command_line), as_number(process->user_ns),
                      as_number(process->system_ns));
    }
}

static void write_threads(struct table_writer *tables, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct profile_thread *thread = &profile->threads[id];
        if (note_if_changed(&tables->threads, id, thread, sizeof *thread))
            WRITE_SQL(tables->writer, "REPLACE INTO threads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                      as_id(id), as_id(thread->process), as_number((uint64_t)thread->tid),
                      as_text(thread->name), as_number(thread->ran), as_number(thread->minor_faults),
                      as_number(thread->major_faults), as_number(thread->voluntary_switches),
                      as_number(thread->involuntary_switches), as_number(thread->is_system_time_estimated),
                      as_number(thread->methods), as_number(thread->involvement));
    }
}

static void write_modules(struct table_writer *tables, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->module_count; id++) {
        const struct profile_module *module = &profile->modules[id];
        uid_t user = archive_user(profile->archive, id);
        uintptr_t row[] = {(uintptr_t)module->path,
                           (uintptr_t)module->name,
                           (uintptr_t)module->build_id,
                           (uintptr_t)module->advice,
                           module->kind,
                           user};
        if (note_if_changed(&tables->modules, id, row, sizeof row))
            WRITE_SQL(tables->writer, "REPLACE INTO modules VALUES (?, ?, ?, ?, ?, ?, ?)", as_id(id),
                      as_text(module->path), as_text(module->name), as_text(module->build_id),
                      as_number(module->kind), as_text(module->advice), as_id(user));
    }
}

static void write_functions(struct table_writer *tables, const struct profile *profile)
{
    for (; tables->function_count < profile->function_count; tables->function_count++) {
        const struct profile_function *function = &profile->functions[tables->function_count];
        WRITE_SQL(tables->writer, "INSERT INTO functions VALUES (?, ?, ?, ?, ?, ?, ?)",
                  as_id(tables->function_count), as_id(function->module), as_text(function->name),
                  as_text(function->full_name == function->name ? NULL : function->full_name),
                  as_id(file_id(tables, function->file)), as_number(function->line),
                  as_number(function->named));
    }
}

static void write_locations(struct table_writer *tables, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        bool known = id < tables->places.count;
        if (!note_if_changed(&tables->places, id, location->places,
                             location->place_count * sizeof(struct place)))
            continue;
        WRITE_SQL(tables->writer, "REPLACE INTO locations VALUES (?, ?, ?, ?, ?, ?)", as_id(id),
                  as_id(location->module), as_number(location->address), as_number(location->start),
                  as_number(location->end), as_number(location->spins));
        if (known)
            WRITE_SQL(tables->writer, "DELETE FROM places WHERE location = ?", as_id(id));
        for (uint32_t level = 0; level < location->place_count; level++) {
            const struct place *place = &location->places[level];
            WRITE_SQL(tables->writer, "INSERT INTO places VALUES (?, ?, ?, ?, ?)", as_id(id),
                      as_number(level), as_id(place->function), as_id(file_id(tables, place->file)),
                      as_number(place->line));
        }
    }
}

static uint32_t frame_id(struct table_writer *tables, uint32_t caller, uint32_t location)
{
    bool added;
    uint32_t id = intern(&tables->frames, (uint32_t[]){caller, location}, 2 * sizeof(uint32_t), &added);
    if (added)
        WRITE_SQL(tables->writer, "INSERT INTO frames VALUES (?, ?, ?)", as_id(id), as_id(caller),
                  as_id(location));
    return id;
}

static uint32_t lock_id_of(struct table_writer *tables, struct lock_id lock)
{
    if (!lock.name)
        return NO_ID;
    bool added;
    uint32_t id = intern(&tables->locks, &lock, sizeof lock, &added);
    if (added)
        WRITE_SQL(tables->writer, "INSERT INTO locks VALUES (?, ?, ?, ?)", as_id(id), as_text(lock.name),
                  as_number(lock.address), as_number(lock.pid));
    return id;
}

static uint32_t context_id(struct table_writer *tables, const struct stack_context *context)
{
    if (!context)
        return NO_ID;
    bool added;
    uint32_t id = intern(&tables->contexts, &(uintptr_t){(uintptr_t)context}, sizeof(uintptr_t), &added);
    if (!added)
        return id;
    WRITE_SQL(tables->writer, "INSERT INTO contexts VALUES (?, ?, ?)", as_id(id), as_text(context->title),
              as_id(lock_id_of(tables, context->awaited)));
    for (size_t i = 0; i < context->held_count; i++, tables->held_count++)
        WRITE_SQL(tables->writer, "INSERT INTO held_locks VALUES (?, ?, ?)", as_id(tables->held_count),
                  as_id(id), as_id(lock_id_of(tables, context->held[i])));
    return id;
}

static void write_stacks(struct table_writer *tables, const struct profile *profile)
{
    for (; tables->stack_count < profile->stack_count; tables->stack_count++) {
        const struct stack *stack = &profile->stacks[tables->stack_count];
        uint32_t frame = NO_ID, context = context_id(tables, stack->context);
        for (uint32_t depth = stack->depth; depth > 0; depth--)
            frame = frame_id(tables, frame, stack->locations[depth - 1]);
        WRITE_SQL(tables->writer, "INSERT INTO stacks VALUES (?, ?, ?, ?, ?)", as_id(tables->stack_count),
                  as_id(frame), as_number(stack->truncated), as_number(stack->holds_gil), as_id(context));
    }
}

static void write_archive(struct table_writer *tables, const struct archive *archive)
{
    for (; tables->code_count < archive->code_count; tables->code_count++) {
        const struct archive_code *code = &archive->code[tables->code_count];
        bool is_aarch64 = code->machine == EM_AARCH64;
        uint32_t id =
            is_aarch64 ? tables->aarch64_code_count++ : tables->code_count - tables->aarch64_code_count;
        WRITE_SQL(tables->writer,
                  is_aarch64 ? "INSERT INTO aarch64_code VALUES (?, ?, ?, ?, ?, ?, ?)"
                             : "INSERT INTO code VALUES (?, ?, ?, ?, ?, ?, ?)",
                  as_id(id), as_id(code->module), as_number(code->start), as_number(code->bytes.size),
                  as_packed(&code->bytes), as_number(code->notes.size), as_packed(&code->notes));
    }
    for (; tables->source_count < archive->source_count; tables->source_count++) {
        const struct archive_source *source = &archive->sources[tables->source_count];
        WRITE_SQL(
            tables->writer, "INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?)", as_id(tables->source_count),
            as_id(file_id(tables, source->path)), as_number((uint64_t)source->stamp.built_s),
            as_blob(source->stamp.md5, source->stamp.has_md5 ? sizeof source->stamp.md5 : 0),
            as_number((uint64_t)source->modified_s), as_number(source->text.size), as_packed(&source->text));
    }
}

void table_writer_update(struct table_writer *tables, const struct profile *profile)
{
    for (; tables->state_count < STATE_COUNT; tables->state_count++)
        WRITE_SQL(tables->writer, "INSERT INTO states VALUES (?, ?)", as_id(tables->state_count),
                  as_text(state_name((enum state)tables->state_count)));
    for (; tables->label_count < profile->run.label_count; tables->label_count++)
        WRITE_SQL(tables->writer, "INSERT INTO labels VALUES (?, ?)", as_id(tables->label_count),
                  as_text(profile->run.labels[tables->label_count]));
    for (; tables->counter_count < profile->run.counter_count; tables->counter_count++) {
        const struct run_counter *counter = &profile->run.counters[tables->counter_count];
        WRITE_SQL(tables->writer, "INSERT INTO counters VALUES (?, ?, ?)", as_id(tables->counter_count),
                  as_text(counter->name), as_number(counter->is_partial));
    }
    write_processes(tables, profile);
    write_threads(tables, profile);
    write_modules(tables, profile);
    write_functions(tables, profile);
    write_locations(tables, profile);
    write_stacks(tables, profile);
    if (profile->archive)
        write_archive(tables, profile->archive);
}
