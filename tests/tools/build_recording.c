/* build_recording PATH: saves the profile that the JSON on stdin describes. tests/support/built_profile.py
 * writes it.
 */
#include "aggregate/recording.h"
#include "aggregate/sample_file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <jansson.h>

static uint64_t number(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static void add_process(struct profile *profile, const json_t *item)
{
    profile_add_process(profile, (struct profile_process){(pid_t)number(item, "pid"), 1, text(item, "name"),
                                                          .command_line = text(item, "command_line")});
}

static void add_thread(struct profile *profile, const json_t *item)
{
    uint64_t events = number(item, "events");
    profile_add_thread(profile,
                       (struct profile_thread){(pid_t)number(item, "tid"), (uint32_t)number(item, "process"),
                                               text(item, "name"), flag(item, "ran"), 40 * events, events,
                                               9 * events, 2 * events, flag(item, "estimated"),
                                               .methods = (unsigned)number(item, "methods"),
                                               .involvement = (enum involvement)number(item, "involvement")});
}

static void add_module(struct profile *profile, const json_t *item)
{
    const char *path = text(item, "path");
    profile_add_module(
        profile, (struct profile_module){.path = path,
                                         .name = path_base_name(path),
                                         .kind = strcmp(path, "[kernel]") == 0 ? MODULE_KERNEL : MODULE_FILE,
                                         .build_id = text(item, "build_id")});
}

static void add_location(struct profile *profile, const json_t *item)
{
    uint32_t module = (uint32_t)number(item, "module");
    const json_t *list = json_object_get(item, "places");
    SCOPED(free_memory) struct place *places = allocate(json_array_size(list), sizeof *places);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *place = json_array_get(list, i);
        struct profile_function function = {module,
                                            text(place, "name"),
                                            text(place, "full_name"),
                                            text(place, "file"),
                                            (uint32_t)number(place, "first_line"),
                                            flag(place, "named")};
        places[i] = (struct place){profile_add_function(profile, function), (uint32_t)number(place, "line"),
                                   function.file};
    }
    uint32_t location = profile_add_location(profile, module, 0x1000 + profile->location_count, 0);
    profile_set_places(profile, location, places, json_array_size(list));
}

static const struct stack_context *add_context(struct profile *profile, const json_t *item)
{
    struct lock_id held = {.name = text(item, "holds")};
    return profile_add_context(profile, text(item, "title"), (struct lock_id){.name = text(item, "awaits")},
                               &held, held.name != NULL);
}

static uint32_t add_stack(struct profile *profile, const json_t *item)
{
    const json_t *list = json_object_get(item, "locations");
    if (!list)
        return profile_unsampled_stack(profile);
    SCOPED(free_memory) uint32_t *locations = allocate(json_array_size(list), sizeof *locations);
    for (size_t i = 0; i < json_array_size(list); i++)
        locations[i] = (uint32_t)json_integer_value(json_array_get(list, i));
    return profile_intern_stack(profile, (struct stack){locations, (uint32_t)json_array_size(list),
                                                        flag(item, "truncated"), flag(item, "holds_gil"),
                                                        add_context(profile, item)});
}

static void add_sample(struct profile *profile, const json_t *item)
{
    struct sample sample = {
        .time_ns = number(item, "time_ns"),
        .span_ns = number(item, "span_ns"),
        .thread = (uint32_t)number(item, "thread"),
        .stack = add_stack(profile, item),
        .state = (enum state)number(item, "state"),
        .weight = {number(item, "samples"), number(item, "wall_ns"), number(item, "cpu_ns"),
                   .system_ns = number(item, "system_ns")},
    };
    if (json_object_get(item, "counter")) {
        sample.has_counts = true;
        sample.counts.events[number(item, "counter")] = number(item, "events");
        sample.counts.samples[number(item, "counter")] = number(item, "count_samples");
    }
    profile_count(profile, &sample);
    sample_file_add(profile->samples.source, &sample);
}

static void add_counter(struct profile *profile, const json_t *item)
{
    profile->run.counters[profile->run.counter_count++].name = profile_text(profile, json_string_value(item));
}

static void add_each(struct profile *profile, const json_t *list,
                     void (*add)(struct profile *, const json_t *))
{
    for (size_t i = 0; i < json_array_size(list); i++)
        add(profile, json_array_get(list, i));
}

static void describe_run(struct profile *profile, const json_t *run)
{
    profile->run.start_realtime_ns = number(run, "start_ns");
    profile->run.duration_ns = number(run, "duration_ns");
    profile->run.rate_hz = (unsigned)number(run, "rate_hz");
    profile->run.launched = flag(run, "launched");
    profile->run.lost_samples = number(run, "lost_samples");
    profile->run.throttlings = number(run, "throttlings");
    add_each(profile, json_object_get(run, "counters"), add_counter);
    profile->run.verdict = profile_lines(profile, text(run, "verdict"));
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: build_recording PATH < JSON"};
    json_t *input = argc == 2 ? json_loadf(stdin, 0, NULL) : NULL;
    struct profile *profile = profile_create();
    bool saved = input && sample_file_attach(profile, &err);
    if (saved) {
        describe_run(profile, input);
        add_each(profile, json_object_get(input, "processes"), add_process);
        add_each(profile, json_object_get(input, "threads"), add_thread);
        add_each(profile, json_object_get(input, "modules"), add_module);
        add_each(profile, json_object_get(input, "locations"), add_location);
        add_each(profile, json_object_get(input, "samples"), add_sample);
        saved = recording_save(argv[1], true, profile, &err);
    }
    if (!saved)
        fprintf(stderr, "%s\n", err.message);
    profile_destroy(profile);
    json_decref(input);
    return !saved;
}
