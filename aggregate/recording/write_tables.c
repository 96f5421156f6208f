#include "aggregate/recording/write_tables.h"

#include "aggregate/archive.h"

#include <stdlib.h>
#include <string.h>

/* The rows of one table as they were last written. */
struct shadow {
    struct shadow_row {
        void *bytes;
        size_t size;
    } * rows;
    uint32_t count;
};

struct mirror {
    struct store *store;
    struct shadow processes, threads, modules, places;
    struct intern_table files;
    /* Stacks are stored as a tree from their roots, since most share all but their last few frames. */
    struct intern_table frames;
    uint32_t state_count, label_count, function_count, stack_count, code_count, source_count;
};

static bool shadow_update(struct shadow *shadow, uint32_t id, const void *bytes, size_t size)
{
    if (id == shadow->count) {
        *APPEND(shadow->rows, shadow->count) = (struct shadow_row){duplicate(bytes, size), size};
        return true;
    }
    struct shadow_row *row = &shadow->rows[id];
    if (row->size == size && (size == 0 || memcmp(row->bytes, bytes, size) == 0))
        return false;
    free(row->bytes);
    *row = (struct shadow_row){duplicate(bytes, size), size};
    return true;
}

static void shadow_clear(struct shadow *shadow)
{
    for (uint32_t id = 0; id < shadow->count; id++)
        free(shadow->rows[id].bytes);
    free(shadow->rows);
}

struct mirror *mirror_create(struct store *store)
{
    struct mirror *mirror = NEW(struct mirror);
    mirror->store = store;
    return mirror;
}

void mirror_destroy(struct mirror *mirror)
{
    shadow_clear(&mirror->processes);
    shadow_clear(&mirror->threads);
    shadow_clear(&mirror->modules);
    shadow_clear(&mirror->places);
    intern_clear(&mirror->files);
    intern_clear(&mirror->frames);
    free(mirror);
}

static uint32_t file_id(struct mirror *mirror, const char *path)
{
    if (!*path)
        return NO_ID;
    bool added;
    uint32_t id = intern(&mirror->files, (const void *)&path, sizeof path, &added);
    if (added)
        STORE(mirror->store, "INSERT INTO files VALUES (?, ?)", as_id(id), as_text(path));
    return id;
}

static void write_processes(struct mirror *mirror, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->process_count; id++) {
        const struct profile_process *process = &profile->processes[id];
        if (shadow_update(&mirror->processes, id, process, sizeof *process))
            STORE(mirror->store, "REPLACE INTO processes VALUES (?, ?, ?, ?, ?)", as_id(id),
                  as_number((uint64_t)process->pid), as_number((uint64_t)process->parent_pid),
                  as_text(process->name), as_text(process->command_line));
    }
}

static void write_threads(struct mirror *mirror, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->thread_count; id++) {
        const struct profile_thread *thread = &profile->threads[id];
        if (shadow_update(&mirror->threads, id, thread, sizeof *thread))
            STORE(mirror->store, "REPLACE INTO threads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", as_id(id),
                  as_id(thread->process), as_number((uint64_t)thread->tid), as_text(thread->name),
                  as_number(thread->ran), as_number(thread->minor_faults), as_number(thread->major_faults),
                  as_number(thread->voluntary_switches), as_number(thread->involuntary_switches));
    }
}

static void write_modules(struct mirror *mirror, const struct profile *profile)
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
        if (shadow_update(&mirror->modules, id, row, sizeof row))
            STORE(mirror->store, "REPLACE INTO modules VALUES (?, ?, ?, ?, ?, ?, ?)", as_id(id),
                  as_text(module->path), as_text(module->name), as_text(module->build_id),
                  as_number(module->kind), as_text(module->advice), as_id(user));
    }
}

static void write_functions(struct mirror *mirror, const struct profile *profile)
{
    for (; mirror->function_count < profile->function_count; mirror->function_count++) {
        const struct profile_function *function = &profile->functions[mirror->function_count];
        STORE(mirror->store, "INSERT INTO functions VALUES (?, ?, ?, ?, ?, ?, ?)",
              as_id(mirror->function_count), as_id(function->module), as_text(function->name),
              as_text(function->full_name == function->name ? NULL : function->full_name),
              as_id(file_id(mirror, function->file)), as_number(function->line), as_number(function->named));
    }
}

static void write_locations(struct mirror *mirror, const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        bool known = id < mirror->places.count;
        if (!shadow_update(&mirror->places, id, location->places,
                           location->place_count * sizeof(struct place)))
            continue;
        STORE(mirror->store, "REPLACE INTO locations VALUES (?, ?, ?, ?, ?)", as_id(id),
              as_id(location->module), as_number(location->address), as_number(location->start),
              as_number(location->end));
        if (known)
            STORE(mirror->store, "DELETE FROM places WHERE location = ?", as_id(id));
        for (uint32_t level = 0; level < location->place_count; level++) {
            const struct place *place = &location->places[level];
            STORE(mirror->store, "INSERT INTO places VALUES (?, ?, ?, ?, ?)", as_id(id), as_number(level),
                  as_id(place->function), as_id(file_id(mirror, place->file)), as_number(place->line));
        }
    }
}

static uint32_t frame_id(struct mirror *mirror, uint32_t caller, uint32_t location)
{
    bool added;
    uint32_t id = intern(&mirror->frames, (uint32_t[]){caller, location}, 2 * sizeof(uint32_t), &added);
    if (added)
        STORE(mirror->store, "INSERT INTO frames VALUES (?, ?, ?)", as_id(id), as_id(caller),
              as_id(location));
    return id;
}

static void write_stacks(struct mirror *mirror, const struct profile *profile)
{
    for (; mirror->stack_count < profile->stack_count; mirror->stack_count++) {
        const struct stack *stack = &profile->stacks[mirror->stack_count];
        uint32_t frame = NO_ID;
        for (uint32_t depth = stack->depth; depth > 0; depth--)
            frame = frame_id(mirror, frame, stack->locations[depth - 1]);
        STORE(mirror->store, "INSERT INTO stacks VALUES (?, ?, ?)", as_id(mirror->stack_count), as_id(frame),
              as_number(stack->truncated));
    }
}

static void write_archive(struct mirror *mirror, const struct archive *archive)
{
    for (; mirror->code_count < archive->code_count; mirror->code_count++) {
        const struct archive_code *code = &archive->code[mirror->code_count];
        STORE(mirror->store, "INSERT INTO code VALUES (?, ?, ?, ?, ?, ?, ?)", as_id(mirror->code_count),
              as_id(code->module), as_number(code->start), as_number(code->bytes.size),
              as_packed(&code->bytes), as_number(code->notes.size), as_packed(&code->notes));
    }
    for (; mirror->source_count < archive->source_count; mirror->source_count++) {
        const struct archive_source *source = &archive->sources[mirror->source_count];
        STORE(mirror->store, "INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?)", as_id(mirror->source_count),
              as_id(file_id(mirror, source->path)), as_number((uint64_t)source->stamp.built_s),
              as_blob(source->stamp.md5, source->stamp.has_md5 ? sizeof source->stamp.md5 : 0),
              as_number((uint64_t)source->modified_s), as_number(source->text.size),
              as_packed(&source->text));
    }
}

void mirror_update(struct mirror *mirror, const struct profile *profile)
{
    for (; mirror->state_count < STATE_COUNT; mirror->state_count++)
        STORE(mirror->store, "INSERT INTO states VALUES (?, ?)", as_id(mirror->state_count),
              as_text(state_name((enum state)mirror->state_count)));
    for (; mirror->label_count < profile->run.label_count; mirror->label_count++)
        STORE(mirror->store, "INSERT INTO labels VALUES (?, ?)", as_id(mirror->label_count),
              as_text(profile->run.labels[mirror->label_count]));
    write_processes(mirror, profile);
    write_threads(mirror, profile);
    write_modules(mirror, profile);
    write_functions(mirror, profile);
    write_locations(mirror, profile);
    write_stacks(mirror, profile);
    if (profile->archive)
        write_archive(mirror, profile->archive);
}
