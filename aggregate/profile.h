/* The one model behind every view, filled by a live run or from recordings. Its size follows the number of
 * distinct stacks. Ids index the arrays, which move as they grow. All text is interned and printable
 * (profile_text), so equal texts are equal pointers; absent text is "", never NULL. */
#pragma once

#include "aggregate/stack_context.h"
#include "base/error.h"
#include "base/intern.h"
#include "diagnose/sample_state.h"
#include "diagnose/suspects.h"
#include "target/thread.h"
#include "unwind/frame.h"

#include <string.h>

struct weight {
    uint64_t samples; /* one per thread and tick */
    uint64_t wall_ns;
    uint64_t cpu_ns; /* part of wall_ns; only in STATE_RUNNING, where the rest was spent waiting for a CPU */
    uint64_t system_ns;    /* part of cpu_ns */
    uint64_t uncertain_ns; /* only in a selection: system_ns is wrong by this much at most */
    /* Only in a selection. There is a weight for each stack, tree node and row, so it has no room for all
     * counters: a table takes one pass for each. */
    uint64_t count;         /* of the counter that is the metric */
    uint64_t gathered : 63; /* see selection_gathering() */
    uint64_t has_any_count : 1;
};

/* By the run's counters, in their order. */
struct counts {
    uint64_t events[MAX_COUNTERS];
    uint64_t samples[MAX_COUNTERS]; /* that the events come from */
};

/* One thread at one stack for one tick, or for many in a row. A perf event's sample has no span where another
 * has its tick. A counter's sample has only counts: no span, no time, and 0 `samples`. */
struct sample {
    uint64_t time_ns, span_ns; /* its ticks; the weight is what it counts for */
    uint32_t thread, stack;
    enum state state;
    bool has_counts; /* it is a counter's sample */
    struct weight weight;
    struct counts counts; /* valid only with `has_counts` */
};

/* The sum of the samples that share a thread, a stack and a state. */
struct tally {
    uint32_t thread, stack;
    enum state state;
    uint32_t counts; /* an id in the profile's `counts`, plus one; 0 for none */
    struct weight weight;
};

/* The names of rows that stand for many. Recordings store them. */
#define UNSEEN_CHILDREN "[unseen children]"
#define BRIEF_THREADS "[brief threads]"
#define BETWEEN_TICKS "[between ticks]"

struct profile_process {
    pid_t pid, parent_pid; /* 0 for UNSEEN_CHILDREN, and for the "[brief processes]" of one name */
    const char *name, *command_line;
    uint64_t user_ns, system_ns; /* the kernel's count for all its threads. It can fall short, or be 0 */
};

/* Recordings store these bits. A thread with neither was only read where it was blocked. */
enum sampling_method { SAMPLED_BY_STOPS = 1, SAMPLED_BY_PERF = 2 };

struct profile_thread {
    pid_t tid; /* 0 for "[unsampled]", UNSEEN_CHILDREN, BRIEF_THREADS and BETWEEN_TICKS */
    uint32_t process;
    const char *name;
    bool ran; /* false for an idle thread: it stayed in one wait, and used next to no CPU */
    uint64_t minor_faults, major_faults, voluntary_switches, involuntary_switches;
    bool is_system_time_estimated; /* for each stack; the thread's total is the kernel's all the same */
    unsigned methods;              /* enum sampling_method */
    enum involvement involvement;  /* in the run's verdict */
};

/* Whether the row stands for CPU time of which the kernel told only the amount. */
static inline bool thread_was_never_met(const struct profile_thread *thread)
{
    return thread->tid == 0 && strcmp(thread->name, BRIEF_THREADS) != 0;
}

struct profile_module {
    const char *path, *name, *build_id;
    enum module_kind kind;
    const char *advice; /* why its functions lack names, and what to do about it */
};

/* Identified by module, full_name and file: a function's inlined copies and its cold part are all one. */
struct profile_function {
    uint32_t module; /* NO_ID for "[unsampled]" */
    const char *name, *full_name, *file;
    uint32_t line;
    bool named;
};

/* One level of the inlined calls at a location. */
struct place {
    uint32_t function;
    uint32_t line;
    const char *file;
};

struct location {
    uint32_t module;  /* NO_ID for "[unsampled]" */
    uint32_t version; /* tells apart a JIT's functions at one address, and the kernel's; otherwise 0 */
    uint64_t address;
    struct place *places; /* innermost first, the real function last */
    uint32_t place_count; /* 0 until it is named, which happens before any report */
    uint64_t start, end;  /* the piece of the real function that holds the address */
    bool is_leaf;         /* of some stack */
    bool spins;           /* it is a leaf in a busy wait, by its machine code */
};

struct stack {
    const uint32_t *locations; /* leaf first */
    uint32_t depth;            /* may be 0 if truncated */
    bool truncated;
    bool holds_gil;                      /* its thread had Python's GIL */
    const struct stack_context *context; /* or NULL */
};

/* How running threads were stopped; docs/architecture.md explains each. Recordings store these numbers. */
enum run_mode { RUN_REALTIME, RUN_SHORT_SLICE, RUN_PINNED, RUN_REMOTE, RUN_FREEZE, RUN_NO_STOP };

struct run_counter {
    const char *name; /* as it was typed */
    uint64_t samples; /* that its counts come from */
    uint64_t total;   /* of the tallies */
    bool is_partial;  /* some of the recordings that were merged lack it */
};

struct run {
    uint64_t start_realtime_ns, duration_ns;
    unsigned rate_hz;
    uint64_t ticks, missed_ticks, stops, pause_ns, repaired_calls, disturbed_calls;
    uint64_t lost_samples, throttlings; /* of perf events */
    struct run_counter counters[MAX_COUNTERS];
    size_t counter_count;
    enum run_mode mode;
    bool launched, slowed;
    const char *host, *invocation;
    const char *verdict; /* a hang that was found at the end of the run; may have several lines */
    const char *dump;    /* the text of one that `dump` or `watch` took; likewise */
    const char **labels; /* grown by profile_add_label(), and freed with the profile */
    size_t label_count;
};

/* Returns false to end the iteration early, which is no failure. */
typedef bool sample_visitor(void *context, const struct sample *sample);

/* Reads the samples, which stay on disk. Each thread's come in order of time, but those of
 * counters up to a second late. */
struct sample_reader {
    bool (*each)(void *source, sample_visitor *visit, void *context, struct error *err);
    void (*destroy)(void *source);
    void *source;
};

/* One of several runs of the same work. They follow one another in time, and so do their threads' ids. */
struct repetition {
    uint64_t offset_ns, duration_ns;
    uint32_t thread_end;
};

struct profile {
    struct run run;
    struct repetition *repetitions; /* only from recording_load_repetitions() */
    uint32_t repetition_count;
    struct profile_process *processes;
    struct profile_thread *threads;
    struct profile_module *modules;
    struct profile_function *functions;
    struct location *locations;
    struct stack *stacks;
    struct tally *tallies;
    struct counts *counts;
    uint32_t process_count, thread_count, module_count, function_count, location_count, stack_count,
        tally_count, counts_count;
    struct sample_reader samples; /* all zero where no output needs the order of samples */
    struct archive *archive;      /* machine code and source files, or NULL: see archive.h */
    struct intern_table texts, function_ids, location_ids, stack_ids, tally_ids, contexts;
};

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);

/* The profile's printable copy of untrusted text. NULL gives "". */
const char *profile_text(struct profile *profile, const char *text);
/* The same for a text of several lines, such as run.verdict. Line breaks stay, except at the end. */
const char *profile_lines(struct profile *profile, const char *text);

void profile_add_label(struct profile *profile, const char *label);
/* Notes which threads the verdict is about. Of several that had one id, it is the last. */
void profile_mark_suspects(struct profile *profile, const struct suspects *suspects);
void profile_mark_diagnosed(struct profile *profile, const struct diagnosis *diagnosis);

/* Each of these passes the texts through profile_text(), and returns the id. A function, location or stack
 * that is already there is not added again. */
uint32_t profile_add_process(struct profile *profile, struct profile_process process);
uint32_t profile_add_thread(struct profile *profile, struct profile_thread thread);
uint32_t profile_add_module(struct profile *profile, struct profile_module module);
uint32_t profile_add_function(struct profile *profile, struct profile_function function);
uint32_t profile_add_location(struct profile *profile, uint32_t module, uint64_t address, uint32_t version);
uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t depth, bool truncated);
/* Its context may be another profile's. */
uint32_t profile_intern_stack(struct profile *profile, struct stack stack);
/* The stack for time that the kernel counted and that has no sample: one frame, "[unsampled]". */
uint32_t profile_unsampled_stack(struct profile *profile);
/* The same below a root frame, UNSEEN_CHILDREN. */
uint32_t profile_unseen_children_stack(struct profile *profile);
/* Copies `places`, replacing any that the location had. */
void profile_set_places(struct profile *profile, uint32_t location, const struct place *places, size_t count);
/* Adds to the tallies. */
void profile_count(struct profile *profile, const struct sample *sample);
/* The id of the tally that a sample was counted in, or NO_ID. */
uint32_t profile_find_tally(const struct profile *profile, const struct sample *sample);

/* The fraction `part` / `whole` of a sample's or tally's weight. */
struct weight weight_share(const struct weight *weight, uint64_t part, uint64_t whole);

static inline void weight_add(struct weight *sum, const struct weight *weight)
{
    sum->samples += weight->samples;
    sum->wall_ns += weight->wall_ns;
    sum->cpu_ns += weight->cpu_ns;
    sum->system_ns += weight->system_ns;
    sum->uncertain_ns += weight->uncertain_ns;
    sum->count += weight->count;
    sum->gathered += weight->gathered;
    sum->has_any_count |= weight->has_any_count;
}

static inline bool weight_has_time(const struct weight *weight)
{
    return weight->samples > 0 || weight->wall_ns > 0;
}

static inline void counts_add(struct counts *sum, const struct counts *counts)
{
    for (size_t i = 0; i < MAX_COUNTERS; i++) {
        sum->events[i] += counts->events[i];
        sum->samples[i] += counts->samples[i];
    }
}

/* How much a part matters: its share of the wall time or of the CPU time, whichever is larger. The first
 * alone would let threads that mostly wait dilute it. */
static inline double weight_importance(const struct weight *part, const struct weight *whole)
{
    double wall = whole->wall_ns ? (double)part->wall_ns / (double)whole->wall_ns : 0;
    double cpu = whole->cpu_ns ? (double)part->cpu_ns / (double)whole->cpu_ns : 0;
    return wall > cpu ? wall : cpu;
}

/* The time between ticks; one tick for a run that has no rate. */
static inline uint64_t run_period_ns(const struct run *run)
{
    return run->rate_hz ? UINT64_C(1000000000) / run->rate_hz : run->duration_ns + !run->duration_ns;
}
