#include "aggregate/profile_copy.h"

#include "aggregate/archive.h"
#include "base/memory.h"
#include "base/scope.h"

static uint32_t *new_id_map(uint32_t count)
{
    return memset(allocate(count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

static void copy_run(struct profile *to, const struct run *run)
{
    to->run = *run;
    to->run.host = profile_text(to, run->host);
    to->run.invocation = profile_text(to, run->invocation);
    to->run.verdict = profile_lines(to, run->verdict);
    to->run.dump = profile_lines(to, run->dump);
    to->run.labels = NULL;
    to->run.label_count = 0;
    for (size_t i = 0; i < run->label_count; i++)
        profile_add_label(to, run->labels[i]);
    for (size_t i = 0; i < run->counter_count; i++)
        to->run.counters[i].name = profile_text(to, run->counters[i].name);
}

struct profile_copy profile_copy_begin(const struct profile *from)
{
    struct profile *to = profile_create();
    copy_run(to, &from->run);
    if (from->archive) {
        archive_attach(to, from->archive->with_source);
        to->archive->search = from->archive->search;
    }
    return (struct profile_copy){
        .from = from,
        .to = to,
        .processes = new_id_map(from->process_count),
        .threads = new_id_map(from->thread_count),
        .modules = new_id_map(from->module_count),
        .locations = new_id_map(from->location_count),
        .stacks = new_id_map(from->stack_count),
    };
}

void profile_copy_end(struct profile_copy *copy)
{
    free(copy->processes);
    free(copy->threads);
    free(copy->modules);
    free(copy->locations);
    free(copy->stacks);
}

uint32_t copy_process(struct profile_copy *copy, uint32_t id)
{
    if (id == NO_ID)
        return NO_ID;
    if (copy->processes[id] == NO_ID)
        copy->processes[id] = profile_add_process(copy->to, copy->from->processes[id]);
    return copy->processes[id];
}

uint32_t copy_thread(struct profile_copy *copy, uint32_t id)
{
    if (id == NO_ID)
        return NO_ID;
    if (copy->threads[id] == NO_ID) {
        struct profile_thread thread = copy->from->threads[id];
        thread.process = copy_process(copy, thread.process);
        copy->threads[id] = profile_add_thread(copy->to, thread);
    }
    return copy->threads[id];
}

void copy_threads(struct profile_copy *copy, const bool *is_wanted)
{
    const struct profile *from = copy->from;
    SCOPED(free_memory) bool *has_thread = allocate(from->process_count, sizeof *has_thread);
    for (uint32_t id = 0; id < from->thread_count; id++)
        has_thread[from->threads[id].process] |= is_wanted[id];
    for (uint32_t id = 0; id < from->process_count; id++)
        if (has_thread[id])
            copy_process(copy, id);
    for (uint32_t id = 0; id < from->thread_count; id++)
        if (is_wanted[id])
            copy_thread(copy, id);
}

uint32_t copy_module(struct profile_copy *copy, uint32_t id)
{
    if (id == NO_ID)
        return NO_ID;
    if (copy->modules[id] == NO_ID) {
        copy->modules[id] = profile_add_module(copy->to, copy->from->modules[id]);
        if (copy->to->archive)
            archive_set_user(copy->to->archive, copy->modules[id], archive_user(copy->from->archive, id));
    }
    return copy->modules[id];
}

static struct packed copy_packed(struct packed packed)
{
    packed.bytes = packed.bytes ? duplicate(packed.bytes, packed.stored_size) : NULL;
    return packed;
}

static void copy_code(struct profile_copy *copy, const struct location *location)
{
    const struct archive_code *code =
        archive_find_code(copy->from->archive, location->module, location->start);
    uint32_t module = copy_module(copy, location->module);
    if (code && !archive_find_code(copy->to->archive, module, code->start))
        archive_add_code(copy->to->archive,
                         (struct archive_code){module, code->machine, code->start, copy_packed(code->bytes),
                                               copy_packed(code->notes)});
}

static void copy_source(struct profile_copy *copy, const char *path)
{
    const struct archive_source *known = archive_find_source(copy->from->archive, path);
    if (!known || archive_find_source(copy->to->archive, path))
        return;
    struct archive_source source = *known;
    source.path = profile_text(copy->to, path);
    source.text = copy_packed(source.text);
    archive_add_source(copy->to->archive, source);
}

static void copy_places(struct profile_copy *copy, const struct location *location, uint32_t new_id)
{
    SCOPED(free_memory)
    struct place *places = duplicate(location->places, location->place_count * sizeof *places);
    for (struct place *place = places; place < places + location->place_count; place++) {
        struct profile_function function = copy->from->functions[place->function];
        function.module = copy_module(copy, function.module);
        place->function = profile_add_function(copy->to, function);
        copy_source(copy, place->file);
    }
    profile_set_places(copy->to, new_id, places, location->place_count);
}

static uint32_t copy_location(struct profile_copy *copy, uint32_t id)
{
    if (copy->locations[id] != NO_ID)
        return copy->locations[id];
    struct location location = copy->from->locations[id];
    copy_code(copy, &location);
    location.module = copy_module(copy, location.module);
    uint32_t new_id = profile_add_location(copy->to, location.module, location.address, location.version);
    if (location.place_count > 0)
        copy_places(copy, &location, new_id);
    location.places = copy->to->locations[new_id].places;
    copy->to->locations[new_id] = location;
    return copy->locations[id] = new_id;
}

uint32_t copy_stack(struct profile_copy *copy, uint32_t id)
{
    if (id == NO_ID)
        return NO_ID;
    if (copy->stacks[id] != NO_ID)
        return copy->stacks[id];
    struct stack stack = copy->from->stacks[id];
    SCOPED(free_memory) uint32_t *locations = allocate(stack.depth, sizeof *locations);
    for (uint32_t i = 0; i < stack.depth; i++)
        locations[i] = copy_location(copy, stack.locations[i]);
    stack.locations = locations;
    return copy->stacks[id] = profile_intern_stack(copy->to, stack);
}

void copy_sample(struct profile_copy *copy, struct sample *sample)
{
    sample->thread = copy_thread(copy, sample->thread);
    sample->stack = copy_stack(copy, sample->stack);
}
