/* Threads that never leave the CPU: they spin, or they work. */
#include "diagnose/verdict/findings.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/interpreter_frames.h"
#include "diagnose/spin_code.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/finding_text.h"

#include <inttypes.h>

enum { HOT_CALLS_NAMED = 4 };

static bool is_in_spin_lock(const struct session *session, struct frame frame)
{
    const char *name = symbols_function_name(session->modules[frame.module].symbols, frame.address);
    return name && is_spin_lock_function(name);
}

static bool is_in_busy_wait(const struct session *session, struct frame leaf)
{
    struct symbols *symbols = session->modules[leaf.module].symbols;
    struct symbol_answer function = symbols_lookup_frame(symbols, leaf);
    SCOPED(spin_code_clear) struct spin_code code = spin_code_read(symbols, function.start, function.end);
    return spin_code_has(&code, leaf.address);
}

/* A spinning thread's loop; for a busy one, the function in which most of its time goes, or else the
 * innermost call that it never left. */
static const char *place_of(struct dump_context *context, const struct spin_detector *busy)
{
    struct hot_frames hot = {0};
    if (spin_detector_loop_frame(busy) < 0)
        hot = find_hot_frames(context->diagnosis->session, &busy->kept);
    if (hot.depth == 0)
        hot = (struct hot_frames){busy->frames + busy->depth - busy->loop_height, busy->loop_height, 0};
    return describe_work(context, hot.frames, hot.depth);
}

/* Unlike the headline, this names the language's runtime too. */
static void add_hot_calls(struct dump_context *context, struct finding *finding,
                          const struct spin_detector *busy)
{
    const struct session *session = context->diagnosis->session;
    struct hot_frames hot = find_hot_frames(session, &busy->kept);
    SCOPED(free_memory) bool *hidden = session_interpreter_frames(session, hot.frames, hot.depth);
    const char *calls = NULL;
    for (size_t i = 0, named = 0; i < hot.depth && named < HOT_CALLS_NAMED; i++) {
        if (hidden && hidden[i])
            continue;
        struct symbol_place brief;
        struct symbol_answer answer = lookup_briefly(session, hot.frames[i], hidden != NULL, &brief);
        calls = context_format(context, "%s%s%s", calls ?: "", named++ ? " < " : "",
                               answer.places[answer.place_count - 1].function.name);
    }
    if (calls)
        finding_detail(finding, context_format(context, "mostly in %s", calls));
}

static const char *describe_samples(const struct session *session, const struct spin_detector *busy,
                                    bool on_lock)
{
    if (spin_detector_loop_frame(busy) < 0)
        return "in changing places";
    if (on_lock)
        return "all in one short loop";
    return is_in_busy_wait(session, busy->frames[0])
               ? "all in one short loop, which is a busy wait"
               : "all in one short loop; a long computation looks the same";
}

static void report_busy(struct dump_context *context, const struct dump_samples *sampling,
                        const struct thread_group *group)
{
    const struct session *session = context->diagnosis->session;
    const struct spin_detector *busy = dump_samples_busy(sampling, session, group->threads[0]->sampled);
    ptrdiff_t loop = spin_detector_loop_frame(busy);
    bool on_lock = loop >= 0 && is_in_spin_lock(session, busy->frames[loop]), several = group->count > 1;
    const char *verb = loop < 0 ? (several ? "keep running" : "keeps running") : (several ? "spin" : "spins");
    struct finding *finding =
        finding_add(context, loop < 0 ? FINDING_BUSY : FINDING_SPIN,
                    context_format(context, "%s: %s %s %s%s", loop < 0 ? "Busy" : "Spin",
                                   describe_threads(context, group->threads, group->count), verb,
                                   on_lock ? "on a spin lock " : "", place_of(context, busy)));
    finding_involve(finding, group->threads, group->count, loop < 0 ? ROLE_BUSY : ROLE_SPINNING);
    unsigned samples = 0;
    for (size_t i = 0; i < group->count; i++)
        samples += dump_samples_busy(sampling, session, group->threads[i]->sampled)->samples;
    finding_detail(finding,
                   context_format(context, "running in %u of %u samples over %" PRIu64 " ms, %s", samples,
                                  samples, (sampling->end_ns - sampling->start_ns) / NS_PER_MS,
                                  describe_samples(session, busy, on_lock)));
    if (loop < 0)
        add_hot_calls(context, finding, busy);
}

void find_spins(struct dump_context *context, const struct dump_samples *sampling)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(grouping_clear) struct grouping loops = {0};
    for (size_t i = 0; i < diagnosis->thread_count; i++) {
        const struct spin_detector *busy =
            dump_samples_busy(sampling, diagnosis->session, diagnosis->threads[i]->sampled);
        if (!busy)
            continue;
        uintptr_t key[] = {(uintptr_t)place_of(context, busy), spin_detector_loop_frame(busy) >= 0};
        grouping_add(&loops, key, sizeof key, diagnosis->threads[i]);
    }
    for (size_t i = 0; i < loops.count; i++)
        report_busy(context, sampling, &loops.groups[i]);
}
