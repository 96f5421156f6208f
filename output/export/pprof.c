/* Protocol buffers merge when they are concatenated. So each string, function, location and sample is
 * written as a Profile of its own when it is first needed, and no tree of messages is ever held. */
#include "output/writers.h"

#include "base/compression.h"
#include "base/memory.h"
#include "base/scope.h"
#include "output/export/pprof.pb-c.h"
#include "output/flame/palette.h"

#include <string.h>

enum { FIRST_COUNTER = 1 + METRIC_COUNT }; /* among the sample types */

struct id_list {
    uint64_t *ids;
    size_t count;
};

struct pprof_writer {
    ProtobufCBuffer sink; /* first, so that the sink's address is the writer's */
    FILE *bytes;
    const struct selection *selection;
    struct intern_table strings, functions, locations;
    struct id_list *path_locations; /* by path, leaf first; filled on first use */
};

/* pprof keeps the file with the function, and the line with the location. */
struct function_key {
    uint32_t label, file;
};

static void append_bytes(ProtobufCBuffer *sink, size_t size, const uint8_t *bytes)
{
    fwrite_unlocked(bytes, 1, size, ((struct pprof_writer *)sink)->bytes);
}

/* Adds one item to a repeated field of the profile. */
#define EMIT(writer, field, item)                               \
    do {                                                        \
        Pprof__Profile part = PPROF__PROFILE__INIT;             \
        __typeof__(*part.field) only = (item);                  \
        part.field = &only;                                     \
        part.n_##field = 1;                                     \
        pprof__profile__pack_to_buffer(&part, &(writer)->sink); \
    } while (0)

static uint32_t string_id(struct pprof_writer *writer, const char *text)
{
    bool added;
    uint32_t id = intern(&writer->strings, text, strlen(text), &added);
    if (added)
        EMIT(writer, strings, (char *)text);
    return id;
}

static uint64_t function_id(struct pprof_writer *writer, uint32_t label_id, const char *file)
{
    bool added;
    struct function_key key = {label_id, string_id(writer, file)};
    uint64_t id = intern(&writer->functions, &key, sizeof key, &added) + UINT64_C(1);
    if (!added)
        return id;
    const struct label *label = &writer->selection->labels[label_id];
    Pprof__Function message = PPROF__FUNCTION__INIT;
    message.id = id;
    message.name = string_id(writer, label->name);
    message.file = key.file;
    if (label->function != NO_ID) {
        const struct profile_function *function = &writer->selection->profile->functions[label->function];
        message.first_line = function->file == file ? function->line : 0;
        /* Where the two names are equal pprof shortens them itself, and would merge overloads. */
        if (strcmp(function->full_name, label->name) != 0)
            message.system_name = string_id(writer, function->full_name);
    }
    EMIT(writer, functions, &message);
    return id;
}

static Pprof__Line line_of(struct pprof_writer *writer, const struct path_step *step)
{
    const struct place *place = step_place(writer->selection->profile, step);
    Pprof__Line line = PPROF__LINE__INIT;
    line.function_id = function_id(writer, step->label, place ? place->file : "");
    line.line = place ? place->line : 0;
    return line;
}

/* `steps` are the calls at one address, outermost first. */
static uint64_t location_id(struct pprof_writer *writer, const struct path_step *steps, size_t count)
{
    bool added;
    uint64_t id = intern(&writer->locations, steps, count * sizeof *steps, &added) + UINT64_C(1);
    if (!added)
        return id;
    SCOPED(free_memory) Pprof__Line *lines = allocate(count, sizeof *lines);
    SCOPED(free_memory) Pprof__Line **pointers = allocate(count, sizeof(Pprof__Line *));
    for (size_t i = 0; i < count; i++) {
        lines[i] = line_of(writer, &steps[count - 1 - i]);
        pointers[i] = &lines[i];
    }
    Pprof__Location message = PPROF__LOCATION__INIT;
    message.id = id;
    message.lines = pointers;
    message.n_lines = count;
    if (steps->location != NO_ID) {
        const struct location *location = &writer->selection->profile->locations[steps->location];
        message.mapping_id = location->module == NO_ID ? 0 : location->module + UINT64_C(1);
        message.address = location->address;
    }
    EMIT(writer, locations, &message);
    return id;
}

static const struct id_list *locations_of(struct pprof_writer *writer, uint32_t path_id)
{
    const struct path *path = &writer->selection->paths[path_id];
    struct id_list *list = &writer->path_locations[path_id];
    if (list->ids)
        return list;
    list->ids = allocate(path->depth, sizeof *list->ids);
    for (uint32_t end = path->depth, start = end; start-- > 0;) {
        if (start > 0 && step_is_inlined_in(&path->steps[start], &path->steps[start - 1]))
            continue;
        list->ids[list->count++] = location_id(writer, &path->steps[start], end - start);
        end = start;
    }
    return list;
}

static Pprof__Label label_of(struct pprof_writer *writer, const char *key, const char *text)
{
    Pprof__Label label = PPROF__LABEL__INIT;
    label.key = string_id(writer, key);
    label.text = string_id(writer, text);
    return label;
}

/* As text, since pprof takes a numeric label for a quantity, and scales it. */
static Pprof__Label id_label_of(struct pprof_writer *writer, const char *key, pid_t id)
{
    char text[16];
    snprintf(text, sizeof text, "%d", id);
    return label_of(writer, key, text);
}

static void write_sample(struct pprof_writer *writer, const struct selection_entry *entry)
{
    const struct profile *profile = writer->selection->profile;
    const struct profile_thread *thread = &profile->threads[entry->thread];
    const struct profile_process *process = &profile->processes[thread->process];
    const struct id_list *locations = locations_of(writer, entry->path);
    int64_t values[FIRST_COUNTER + MAX_COUNTERS] = {
        (int64_t)entry->weight.samples, (int64_t)weight_ns(&entry->weight, METRIC_WALL),
        (int64_t)weight_ns(&entry->weight, METRIC_CPU), (int64_t)weight_ns(&entry->weight, METRIC_WAIT)};
    for (size_t i = 0; i < profile->run.counter_count; i++)
        values[FIRST_COUNTER + i] = (int64_t)entry_counts(writer->selection, entry)->events[i];
    Pprof__Label labels[] = {
        label_of(writer, "state", state_name(entry->state)), label_of(writer, "thread", thread->name),
        id_label_of(writer, "tid", thread->tid), label_of(writer, "process", process->name),
        id_label_of(writer, "pid", process->pid)};
    Pprof__Label *pointers[COUNT_OF(labels)];
    Pprof__Sample message = PPROF__SAMPLE__INIT;
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (labels[i].text)
            pointers[message.n_labels++] = &labels[i];
    message.labels = pointers;
    message.location_ids = locations->ids;
    message.n_location_ids = locations->count;
    message.values = values;
    message.n_values = FIRST_COUNTER + profile->run.counter_count;
    EMIT(writer, samples, &message);
}

static void write_mapping(struct pprof_writer *writer, uint32_t module_id)
{
    const struct profile_module *module = &writer->selection->profile->modules[module_id];
    Pprof__Mapping message = PPROF__MAPPING__INIT;
    message.id = module_id + UINT64_C(1);
    /* Spanning the whole address space tells pprof that addresses are the file's own. */
    message.limit = UINT64_MAX;
    message.path = string_id(writer, module->path);
    message.build_id = string_id(writer, module->build_id);
    /* Otherwise pprof would name the addresses again, from whatever file has that path on its machine. */
    message.has_functions = message.has_files = message.has_lines = message.has_inlined_calls = true;
    EMIT(writer, mappings, &message);
}

static void write_mappings(struct pprof_writer *writer)
{
    const struct profile *profile = writer->selection->profile;
    for (int programs = 1; programs >= 0; programs--)
        for (uint32_t id = 0; id < profile->module_count; id++)
            if (module_is_program(&profile->modules[id]) == programs)
                write_mapping(writer, id);
}

static Pprof__ValueType value_type(struct pprof_writer *writer, const char *name, const char *unit)
{
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    type.name = string_id(writer, name);
    type.unit = string_id(writer, unit);
    return type;
}

static void write_header(struct pprof_writer *writer, enum metric metric)
{
    const struct run *run = &writer->selection->profile->run;
    string_id(writer, "");
    Pprof__ValueType types[FIRST_COUNTER + MAX_COUNTERS] = {
        value_type(writer, "samples", "count"),
        [1 + METRIC_WALL] = value_type(writer, "wall", "nanoseconds"),
        [1 + METRIC_CPU] = value_type(writer, "cpu", "nanoseconds"),
        [1 + METRIC_WAIT] = value_type(writer, "wait", "nanoseconds"),
    };
    for (size_t i = 0; i < run->counter_count; i++)
        types[FIRST_COUNTER + i] = value_type(writer, run->counters[i].name, "count");
    for (size_t i = 0; i < FIRST_COUNTER + run->counter_count; i++)
        EMIT(writer, sample_types, &types[i]);
    for (size_t i = 0; i < run->label_count; i++)
        EMIT(writer, comments, string_id(writer, run->labels[i]));
    Pprof__Profile message = PPROF__PROFILE__INIT;
    message.start_ns = (int64_t)(run->start_realtime_ns + writer->selection->filters.from_ns);
    message.duration_ns = (int64_t)writer->selection->duration_ns;
    message.period_type = &types[1 + METRIC_WALL];
    message.period = (int64_t)run_period_ns(run);
    message.default_sample_type =
        types[metric == METRIC_COUNT ? FIRST_COUNTER + writer->selection->counter : 1 + metric].name;
    pprof__profile__pack_to_buffer(&message, &writer->sink);
}

bool pprof_write(FILE *out, const struct report *report, struct error *err)
{
    (void)err;
    struct text_stream stream;
    FILE *bytes = text_stream_open(&stream);
    struct pprof_writer writer = {.sink = {append_bytes}, .bytes = bytes, .selection = report->selection};
    writer.path_locations = allocate(report->selection->path_count, sizeof *writer.path_locations);
    write_header(&writer, report->options->metric);
    write_mappings(&writer);
    for (uint32_t i = 0; i < report->selection->entry_count; i++)
        write_sample(&writer, &report->selection->entries[i]);
    for (uint32_t i = 0; i < report->selection->path_count; i++)
        free(writer.path_locations[i].ids);
    free(writer.path_locations);
    intern_clear(&writer.strings);
    intern_clear(&writer.functions);
    intern_clear(&writer.locations);

    size_t size;
    SCOPED(free_memory) unsigned char *packed = gzip_from_stream(&stream, &size);
    fwrite(packed, 1, size, out);
    return true;
}
