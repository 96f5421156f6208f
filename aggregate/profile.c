#include "aggregate/profile.h"

#include "aggregate/archive.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"

#include <string.h>

struct profile *profile_create(void)
{
    struct profile *profile = NEW(struct profile);
    profile->run.host = profile->run.invocation = profile->run.verdict = profile_text(profile, NULL);
    profile->run.dump = profile->run.verdict;
    return profile;
}

void profile_destroy(struct profile *profile)
{
    if (!profile)
        return;
    if (profile->samples.destroy)
        profile->samples.destroy(profile->samples.source);
    if (profile->archive)
        archive_destroy(profile->archive);
    for (uint32_t id = 0; id < profile->location_count; id++)
        free(profile->locations[id].places);
    free((void *)profile->run.labels);
    free(profile->repetitions);
    free(profile->processes);
    free(profile->threads);
    free(profile->modules);
    free(profile->functions);
    free(profile->locations);
    free(profile->stacks);
    free(profile->tallies);
    free(profile->counts);
    intern_clear(&profile->texts);
    intern_clear(&profile->function_ids);
    intern_clear(&profile->location_ids);
    intern_clear(&profile->stack_ids);
    intern_clear(&profile->tally_ids);
    intern_clear(&profile->contexts);
    free(profile);
}

const char *profile_text(struct profile *profile, const char *text)
{
    text = text ? text : "";
    uint32_t known = intern_find(&profile->texts, text, strlen(text));
    if (known != NO_ID)
        return intern_key(&profile->texts, known);
    SCOPED(free_memory) char *printable = text_printable(text);
    return intern_text(&profile->texts, printable);
}

const char *profile_lines(struct profile *profile, const char *text)
{
    SCOPED(free_memory) char *copy = text_copy(text ?: "");
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    for (char *rest = copy, *line; rest && rest[strspn(rest, "\n")] && (line = strsep(&rest, "\n"));)
        fprintf(out, "%s%s", ftell(out) ? "\n" : "", profile_text(profile, line));
    SCOPED(free_memory) char *lines = text_stream_close(&stream);
    return intern_text(&profile->texts, lines);
}

void profile_add_label(struct profile *profile, const char *label)
{
    *APPEND(profile->run.labels, profile->run.label_count) = profile_text(profile, label);
}

uint32_t profile_add_process(struct profile *profile, struct profile_process process)
{
    process.name = profile_text(profile, process.name);
    process.command_line = profile_text(profile, process.command_line);
    *APPEND(profile->processes, profile->process_count) = process;
    return profile->process_count - 1;
}

uint32_t profile_add_thread(struct profile *profile, struct profile_thread thread)
{
    thread.name = profile_text(profile, thread.name);
    *APPEND(profile->threads, profile->thread_count) = thread;
    return profile->thread_count - 1;
}

void profile_mark_suspects(struct profile *profile, const struct suspects *suspects)
{
    SCOPED(intern_clear) struct intern_table tids = {0};
    SCOPED(free_memory) enum involvement *unmarked = allocate(suspects->count, sizeof *unmarked);
    for (size_t i = 0; i < suspects->count; i++) {
        uint32_t at = intern(&tids, &suspects->threads[i].tid, sizeof(pid_t), NULL);
        unmarked[at] = MAX(unmarked[at], suspects->threads[i].involvement);
    }
    for (uint32_t id = profile->thread_count; id-- > 0;) {
        struct profile_thread *thread = &profile->threads[id];
        uint32_t at = intern_find(&tids, &thread->tid, sizeof(pid_t));
        if (at == NO_ID)
            continue;
        thread->involvement = MAX(thread->involvement, unmarked[at]);
        unmarked[at] = NOT_INVOLVED;
    }
}

void profile_mark_diagnosed(struct profile *profile, const struct diagnosis *diagnosis)
{
    SCOPED(suspects_clear) struct suspects suspects = {0};
    suspects_add(&suspects, diagnosis, false);
    profile_mark_suspects(profile, &suspects);
}

uint32_t profile_add_module(struct profile *profile, struct profile_module module)
{
    module.path = profile_text(profile, module.path);
    module.name = profile_text(profile, module.name);
    module.build_id = profile_text(profile, module.build_id);
    module.advice = profile_text(profile, module.advice);
    *APPEND(profile->modules, profile->module_count) = module;
    return profile->module_count - 1;
}

uint32_t profile_add_function(struct profile *profile, struct profile_function function)
{
    function.name = profile_text(profile, function.name);
    function.full_name = function.full_name ? profile_text(profile, function.full_name) : function.name;
    function.file = profile_text(profile, function.file);

    bool added;
    uint64_t key[] = {function.module, (uintptr_t)function.full_name, (uintptr_t)function.file};
    uint32_t id = intern(&profile->function_ids, key, sizeof key, &added);
    if (added)
        *APPEND(profile->functions, profile->function_count) = function;
    return id;
}

uint32_t profile_add_location(struct profile *profile, uint32_t module, uint64_t address, uint32_t version)
{
    bool added;
    uint64_t key[] = {(uint64_t)version << 32 | module, address};
    uint32_t id = intern(&profile->location_ids, key, sizeof key, &added);
    if (added)
        *APPEND(profile->locations, profile->location_count) =
            (struct location){.module = module, .version = version, .address = address};
    return id;
}

uint32_t profile_intern_stack(struct profile *profile, struct stack stack)
{
    const struct stack_context *context = stack.context;
    if (context)
        stack.context = profile_add_context(profile, context->title, context->awaited, context->held,
                                            context->held_count);
    /* A tail of an odd size tells a stack with flags or a context from a plain one with the same frames. */
    struct __attribute__((packed)) {
        const struct stack_context *context;
        unsigned char flags;
    } tail = {stack.context, stack.truncated + 2 * stack.holds_gil};
    size_t size = stack.depth * sizeof *stack.locations, tail_size = tail.flags || context ? sizeof tail : 0;
    SCOPED(free_memory) unsigned char *marked = tail_size ? allocate(size + tail_size, 1) : NULL;
    if (marked && size)
        memcpy(marked, stack.locations, size);
    if (marked)
        memcpy(marked + size, &tail, tail_size);

    bool added;
    uint32_t id = intern(&profile->stack_ids, marked ? (const void *)marked : stack.locations,
                         size + tail_size, &added);
    if (added && stack.depth > 0)
        profile->locations[*stack.locations].is_leaf = true;
    if (added) {
        stack.locations = intern_key(&profile->stack_ids, id);
        *APPEND(profile->stacks, profile->stack_count) = stack;
    }
    return id;
}

uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t depth, bool truncated)
{
    return profile_intern_stack(profile, (struct stack){locations, (uint32_t)depth, truncated, false, NULL});
}

/* A frame that is no code. `number` takes the place of its address. */
static uint32_t pseudo_location(struct profile *profile, uint64_t number, const char *name)
{
    uint32_t location = profile_add_location(profile, NO_ID, number, 0);
    if (profile->locations[location].place_count == 0) {
        struct profile_function function = {.module = NO_ID, .name = name, .named = true};
        struct place place = {.function = profile_add_function(profile, function)};
        profile_set_places(profile, location, &place, 1);
    }
    return location;
}

uint32_t profile_unsampled_stack(struct profile *profile)
{
    return profile_add_stack(profile, &(uint32_t){pseudo_location(profile, 0, "[unsampled]")}, 1, false);
}

uint32_t profile_unseen_children_stack(struct profile *profile)
{
    uint32_t unsampled = pseudo_location(profile, 0, "[unsampled]");
    return profile_add_stack(profile, (uint32_t[]){unsampled, pseudo_location(profile, 1, UNSEEN_CHILDREN)},
                             2, false);
}

void profile_set_places(struct profile *profile, uint32_t location, const struct place *places, size_t count)
{
    struct place *copies = duplicate(places, count * sizeof *places);
    for (size_t i = 0; i < count; i++)
        copies[i].file = profile_text(profile, copies[i].file);
    free(profile->locations[location].places);
    profile->locations[location].places = copies;
    profile->locations[location].place_count = (uint32_t)count;
}

struct tally_key {
    uint32_t thread, stack, state;
};

uint32_t profile_find_tally(const struct profile *profile, const struct sample *sample)
{
    struct tally_key key = {sample->thread, sample->stack, sample->state};
    return intern_find(&profile->tally_ids, &key, sizeof key);
}

void profile_count(struct profile *profile, const struct sample *sample)
{
    bool added;
    struct tally_key key = {sample->thread, sample->stack, sample->state};
    uint32_t id = intern(&profile->tally_ids, &key, sizeof key, &added);
    if (added)
        *APPEND(profile->tallies, profile->tally_count) =
            (struct tally){.thread = sample->thread, .stack = sample->stack, .state = sample->state};
    struct tally *tally = &profile->tallies[id];
    weight_add(&tally->weight, &sample->weight);
    if (!sample->has_counts)
        return;
    if (!tally->counts) {
        *APPEND(profile->counts, profile->counts_count) = (struct counts){0};
        tally->counts = profile->counts_count;
    }
    counts_add(&profile->counts[tally->counts - 1], &sample->counts);
    for (size_t i = 0; i < profile->run.counter_count; i++)
        profile->run.counters[i].total += sample->counts.events[i];
}

static uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
    return (uint64_t)(((unsigned __int128)amount * part + whole / 2) / whole);
}

/* Each kind of time is scaled as the one that contains it was. So rounding never gives the difference of two
 * shares more CPU time than wall time. */
struct weight weight_share(const struct weight *weight, uint64_t part, uint64_t whole)
{
    struct weight share = {.samples = share_of(weight->samples, part, whole),
                           .wall_ns = share_of(weight->wall_ns, part, whole)};
    share.cpu_ns = weight->wall_ns ? share_of(weight->cpu_ns, share.wall_ns, weight->wall_ns) : 0;
    share.system_ns = weight->cpu_ns ? share_of(weight->system_ns, share.cpu_ns, weight->cpu_ns) : 0;
    return share;
}
