#include "aggregate/recording/input.h"

#include "aggregate/archive.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

enum { HIGHEST_RATE_HZ = 1000000 };

#define RUN_COLUMNS                                                                               \
    "id, started_ns, duration_ns, rate_hz, ticks, missed_ticks, stops, pause_ns, repaired_calls," \
    "disturbed_calls, mode, launched, slowed, host, invocation, verdict, sampled_ns, finished"
#define PROCESS_COLUMNS "id, pid, parent_pid, name, command_line"
#define THREAD_COLUMNS \
    "id, process, tid, name, ran, minor_faults, major_faults, voluntary_switches, involuntary_switches"

struct run_tables {
    struct recording_input *input;
    struct profile *profile;
    struct merge_index *index;
    struct {
        size_t labels;
        uint32_t processes, threads, modules;
    } earlier; /* the profile's counts before this recording */
    const char *host;
    struct id_map processes;
};

/* The id that an earlier recording gave to this key, or else `new_id`. Within one recording nothing is
 * merged: there, a pid that comes twice is two processes. */
static uint32_t merged_id(struct merge_table *table, const uintptr_t *key, size_t size,
                          uint32_t earlier_count, uint32_t new_id)
{
    bool added;
    uint32_t count = table->keys.count, at = intern(&table->keys, key, size, &added);
    if (added)
        *APPEND(table->ids, count) = new_id;
    return table->ids[at] < earlier_count ? table->ids[at] : new_id;
}

void merge_index_clear(struct merge_index *index)
{
    struct merge_table *tables[] = {&index->processes, &index->threads, &index->modules};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        intern_clear(&tables[i]->keys);
        free(tables[i]->ids);
    }
}

static const char *text_at(struct run_tables *tables, struct stored_row *row, int column)
{
    return profile_text(tables->profile, stored_text(row, column));
}

static void merge_run(struct run *sum, const struct run *run)
{
    sum->duration_ns += run->duration_ns;
    sum->rate_hz = MAX(sum->rate_hz, run->rate_hz);
    sum->ticks += run->ticks;
    sum->missed_ticks += run->missed_ticks;
    sum->stops += run->stops;
    sum->pause_ns += run->pause_ns;
    sum->repaired_calls += run->repaired_calls;
    sum->disturbed_calls += run->disturbed_calls;
    sum->lost_samples += run->lost_samples;
    sum->throttlings += run->throttlings;
    sum->mode = MAX(sum->mode, run->mode);
    sum->launched &= run->launched;
    sum->slowed |= run->slowed;
    sum->verdict = *run->verdict ? run->verdict : sum->verdict;
}

static void read_run(void *context, struct stored_row *row)
{
    struct run_tables *tables = context;
    struct run *sum = &tables->profile->run;
    struct run run = {
        .start_realtime_ns = stored_number(row, 1, INT64_MAX),
        .duration_ns = stored_number(row, 2, LONGEST_RUN_NS - sum->duration_ns),
        .rate_hz = (unsigned)stored_number(row, 3, HIGHEST_RATE_HZ),
        .ticks = stored_number(row, 4, LONGEST_RUN_NS),
        .missed_ticks = stored_number(row, 5, LONGEST_RUN_NS),
        .stops = stored_number(row, 6, LONGEST_RUN_NS),
        .pause_ns = stored_number(row, 7, INT64_MAX),
        .repaired_calls = stored_number(row, 8, LONGEST_RUN_NS),
        .disturbed_calls = stored_number(row, 9, LONGEST_RUN_NS),
        .mode = (enum run_mode)stored_number(row, 10, RUN_NO_STOP),
        .launched = stored_number(row, 11, 1),
        .slowed = stored_number(row, 12, 1),
        .lost_samples = stored_number(row, 18, LONGEST_RUN_NS),
        .throttlings = stored_number(row, 19, LONGEST_RUN_NS),
        .host = text_at(tables, row, 13),
        .invocation = text_at(tables, row, 14),
        .verdict = profile_lines(tables->profile, stored_text(row, 15)),
        .dump = sum->dump,
    };
    struct recording_input *input = tables->input;
    input->sampled_ns = stored_number(row, 16, LONGEST_RUN_NS);
    input->finished = stored_number(row, 17, 1);
    if (!stored_require(row, 0, input->rate_hz == 0) || !stored_require(row, 3, run.rate_hz > 0))
        return;
    input->rate_hz = run.rate_hz;
    input->started_ns = run.start_realtime_ns;
    input->offset_ns = sum->duration_ns;
    input->duration_ns = run.duration_ns;
    tables->host = run.host;
    /* Only the last verdict is kept. */
    for (uint32_t id = 0; *run.verdict && id < tables->profile->thread_count; id++)
        tables->profile->threads[id].involvement = NOT_INVOLVED;
    if (sum->rate_hz == 0)
        *sum = run;
    else
        merge_run(sum, &run);
}

static void read_dump(void *context, struct stored_row *row)
{
    struct profile *profile = ((struct run_tables *)context)->profile;
    profile->run.dump = profile_lines(profile, stored_text(row, 1));
}

static void read_label(void *context, struct stored_row *row)
{
    struct run_tables *tables = context;
    const struct run *run = &tables->profile->run;
    const char *label = text_at(tables, row, 1);
    for (size_t i = 0; i < tables->earlier.labels; i++)
        if (run->labels[i] == label)
            return;
    profile_add_label(tables->profile, label);
}

static void read_process(void *context, struct stored_row *row)
{
    struct run_tables *tables = context;
    struct profile_process process = {
        .pid = (pid_t)stored_number(row, 1, INT32_MAX),
        .parent_pid = (pid_t)stored_number(row, 2, INT32_MAX),
        .name = text_at(tables, row, 3),
        .command_line = text_at(tables, row, 4),
    };
    uintptr_t key[] = {(uintptr_t)tables->host, (uintptr_t)process.pid, (uintptr_t)process.name};
    uint32_t new_id = tables->profile->process_count;
    uint32_t id = merged_id(&tables->index->processes, key, sizeof key, tables->earlier.processes, new_id);
    id_map_add(&tables->processes, id == new_id ? profile_add_process(tables->profile, process) : id);
    struct profile_process *sum = &tables->profile->processes[id];
    sum->user_ns += stored_number(row, 5, INT64_MAX - sum->user_ns);
    sum->system_ns += stored_number(row, 6, INT64_MAX - sum->system_ns);
}

static void read_thread(void *context, struct stored_row *row)
{
    struct run_tables *tables = context;
    struct profile_thread thread = {
        .process = stored_id(row, 1, &tables->processes),
        .tid = (pid_t)stored_number(row, 2, INT32_MAX),
        .name = text_at(tables, row, 3),
    };
    uintptr_t key[] = {thread.process, (uintptr_t)thread.tid, (uintptr_t)thread.name};
    uint32_t new_id = tables->profile->thread_count;
    uint32_t id = merged_id(&tables->index->threads, key, sizeof key, tables->earlier.threads, new_id);
    id_map_add(&tables->input->threads, id == new_id ? profile_add_thread(tables->profile, thread) : id);

    struct profile_thread *sum = &tables->profile->threads[id];
    sum->ran |= stored_number(row, 4, 1);
    sum->minor_faults += stored_number(row, 5, INT64_MAX);
    sum->major_faults += stored_number(row, 6, INT64_MAX);
    sum->voluntary_switches += stored_number(row, 7, INT64_MAX);
    sum->involuntary_switches += stored_number(row, 8, INT64_MAX);
    sum->is_system_time_estimated |= stored_number(row, 9, 1);
    sum->methods |= (unsigned)stored_number(row, 10, SAMPLED_BY_STOPS | SAMPLED_BY_PERF);
    enum involvement involvement = (enum involvement)stored_number(row, 11, INVOLVED_AS_CAUSE);
    sum->involvement = MAX(sum->involvement, involvement);
}

static uid_t read_user(const struct recording_input *input, struct stored_row *row)
{
    /* Whoever owns the file can have put any path and any user there. */
    if (input->reader.owner != 0 && input->reader.owner != geteuid())
        return input->reader.owner;
    return stored_is_null(row, 6) ? NO_ID : (uid_t)stored_number(row, 6, NO_ID);
}

static void read_module(void *context, struct stored_row *row)
{
    struct run_tables *tables = context;
    struct profile_module module = {
        .path = text_at(tables, row, 1),
        .name = text_at(tables, row, 2),
        .build_id = text_at(tables, row, 3),
        .kind = (enum module_kind)stored_number(row, 4, MODULE_JAVA),
        .advice = text_at(tables, row, 5),
    };
    stored_require(row, 3, module.build_id[strspn(module.build_id, "0123456789abcdef")] == '\0');

    /* Modules merge only if they have the same build, so that addresses agree, and the same advice, so that
     * names do. */
    uint32_t new_id = tables->profile->module_count, id = new_id;
    uintptr_t key[] = {(uintptr_t)module.build_id, (uintptr_t)module.name, (uintptr_t)module.advice};
    if (*module.build_id)
        id = merged_id(&tables->index->modules, key, sizeof key, tables->earlier.modules, new_id);
    id_map_add(&tables->input->modules, id == new_id ? profile_add_module(tables->profile, module) : id);
    archive_set_user(tables->profile->archive, id, read_user(tables->input, row));
}

bool input_read_run(struct recording_input *input, struct profile *profile, struct merge_index *index,
                    struct error *err)
{
    /* Recordings from before that column gave each stack its thread's ratio. */
    bool tells_estimates = reader_has_column(&input->reader, "threads", "system_time_estimated");
    bool has_process_times = reader_has_column(&input->reader, "processes", "system_ns");
    bool has_losses = reader_has_column(&input->reader, "run", "lost_samples");
    SCOPED(free_memory)
    char *thread_columns =
        text_format(THREAD_COLUMNS ", %s, %s, %s", tells_estimates ? "system_time_estimated" : "1",
                    reader_has_column(&input->reader, "threads", "methods") ? "methods" : "0",
                    reader_has_column(&input->reader, "threads", "involvement") ? "involvement" : "0");
    const struct table_reading readings[] = {
        {"run", has_losses ? RUN_COLUMNS ", lost_samples, throttlings" : RUN_COLUMNS ", 0, 0", read_run},
        {"labels", "id, label", read_label},
        {"processes", has_process_times ? PROCESS_COLUMNS ", user_ns, system_ns" : PROCESS_COLUMNS ", 0, 0",
         read_process},
        {"threads", thread_columns, read_thread},
        {"modules", "id, path, name, build_id, kind, advice, uid", read_module},
        {reader_has_column(&input->reader, "dumps", "text") ? "dumps" : NULL, "id, text", read_dump},
        {0},
    };
    struct run_tables tables = {
        .input = input,
        .profile = profile,
        .index = index,
        .earlier = {profile->run.label_count, profile->process_count, profile->thread_count,
                    profile->module_count},
    };
    bool read = reader_each_table(&input->reader, readings, &tables, err);
    free(tables.processes.ids);
    return read && (input->rate_hz > 0 || reader_damaged(&input->reader, "it describes no run", err));
}
