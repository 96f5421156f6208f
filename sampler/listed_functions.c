#include "sampler/listed_functions.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"

/* Far more than the samples of a large program meet in hours. */
enum { MOST_FUNCTIONS = 1 << 14 };
/* By then the samples that were walked before the last renewal have been sent. */
#define SHORTEST_GENERATION_NS (2 * NS_PER_S)

struct package {
    uint32_t module, function_count;
};

struct listed_functions {
    struct channel_writer *channel;
    struct unwinder *unwinder;
    struct intern_table package_keys, function_keys;
    struct package *packages;
    struct frame *frames; /* by function */
    size_t package_count, function_count;
    struct package *old_packages; /* of the generation before */
    size_t old_package_count;
    uint32_t generation;
    uint64_t renewed_ns;
};

struct listed_functions *listed_functions_create(struct channel_writer *channel, struct unwinder *unwinder)
{
    struct listed_functions *functions = NEW(struct listed_functions);
    *functions = (struct listed_functions){.channel = channel, .unwinder = unwinder};
    return functions;
}

uint32_t listed_functions_generation(const struct listed_functions *functions)
{
    return functions->generation;
}

bool listed_functions_renew(struct listed_functions *functions)
{
    if (functions->function_count < MOST_FUNCTIONS ||
        monotonic_ns() < functions->renewed_ns + SHORTEST_GENERATION_NS)
        return false;
    for (size_t i = 0; i < functions->old_package_count; i++)
        unwinder_remove_listed_module(functions->unwinder, functions->old_packages[i].module);
    free(functions->old_packages);
    free(functions->frames);
    intern_clear(&functions->package_keys);
    intern_clear(&functions->function_keys);
    *functions = (struct listed_functions){.channel = functions->channel,
                                           .unwinder = functions->unwinder,
                                           .old_packages = functions->packages,
                                           .old_package_count = functions->package_count,
                                           .generation = functions->generation + 1,
                                           .renewed_ns = monotonic_ns()};
    return true;
}

/* Each user has packages of their own, since source is read with that user's rights. */
static struct package *find_package(struct listed_functions *functions, struct target_process *process,
                                    enum module_kind kind, const char *path)
{
    SCOPED(free_memory) char *key = text_format("%u %d %s", process->uid, kind, path);
    bool is_new;
    uint32_t id = intern(&functions->package_keys, key, strlen(key), &is_new);
    if (is_new)
        *APPEND(functions->packages, functions->package_count) =
            (struct package){.module = unwinder_add_listed_module(functions->unwinder, process, kind, path)};
    return &functions->packages[id];
}

/* Rounded up, since a script is often written just before it is run. */
static int64_t start_time_s(const struct sampled_process *process)
{
    /* A core does not tell when its process began. */
    const struct core_facts *core = address_space_process(process->space)->target->core;
    if (core)
        return (int64_t)(core->written_ns / NS_PER_S) + 1;
    uint64_t age_ns = excess(clock_ns(CLOCK_BOOTTIME), process->start_ns);
    return (int64_t)(excess(clock_ns(CLOCK_REALTIME), age_ns) / NS_PER_S) + 1;
}

struct frame listed_function_frame(struct listed_functions *functions, const struct sampled_process *process,
                                   enum module_kind kind, const char *package,
                                   struct symbol_function function)
{
    struct package *owner = find_package(functions, address_space_process(process->space), kind, package);
    /* The texts, each ended by a zero, are both the key and the tail of the message. */
    SCOPED(free_memory)
    char *key = text_format("%u%c%s%c%s%c%s", owner->module, 0, function.name, 0, function.full_name, 0,
                            function.file);
    size_t skipped = strlen(key) + 1;
    size_t size = strlen(function.name) + strlen(function.full_name) + strlen(function.file) + 3;
    bool is_new;
    uint32_t id = intern(&functions->function_keys, key, skipped + size, &is_new);
    if (is_new) {
        struct wire_function message = {owner->module, function.line, start_time_s(process)};
        channel_add(functions->channel, WIRE_FUNCTION, &message, sizeof message, key + skipped, size);
        *APPEND(functions->frames, functions->function_count) =
            (struct frame){listed_address(owner->function_count++, 0), .module = owner->module};
    }
    return functions->frames[id];
}
