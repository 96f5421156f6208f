/* What the verdict says of goroutines: those that wait for locks, and the largest groups. */
#include "diagnose/verdict/findings.h"

#include "base/memory.h"
#include "diagnose/verdict/finding_text.h"
#include "runtime/go/go.h"
#include "runtime/runtime.h"

#include <inttypes.h>

enum { LOCK_GROUPS_DESCRIBED = 5, OTHER_GROUPS_DESCRIBED = 3 };

static struct symbol_answer look_up(const struct go_program *program, struct frame frame)
{
    return symbols_lookup_frame(program->modules[frame.module].symbols, frame);
}

/* The innermost call of the program's own, or else the innermost outside the runtime; or NULL. */
static const struct symbol_place *own_place(const struct go_program *program,
                                            const struct goroutine_group *group)
{
    const struct symbol_place *fallback = NULL;
    for (size_t i = 0; i < group->depth && group->frames[i].kind == FRAME_GO; i++) {
        struct symbol_answer answer = look_up(program, group->frames[i]);
        for (const struct symbol_place *place = answer.places; place < answer.places + answer.place_count;
             place++) {
            if (go_is_own_place(place))
                return place;
            if (!fallback && !go_is_runtime_function(place->function.name))
                fallback = place;
        }
    }
    return fallback;
}

static void describe_group(struct dump_context *context, struct finding *finding,
                           const struct go_program *program, const struct goroutine_group *group)
{
    const char *who = group->count > 1 ? context_format(context, "%zu goroutines", group->count)
                                       : context_format(context, "goroutine %" PRIu64, *group->ids);
    finding_detail(finding, context_format(context, "%s: %s", who, group->state_text));
    const struct symbol_place *place = own_place(program, group);
    const char *where = place ? context_format(context, "in %s", format_place(context, place)) : "";
    if (group->has_creator)
        where = context_format(context, "%s%screated by %s", where, place ? ", " : "",
                               format_place(context, look_up(program, group->creator).places));
    if (*where)
        finding_detail(finding, context_format(context, "  %s", where));
}

static void describe_groups(struct dump_context *context, struct finding *finding,
                            const struct go_program *program, size_t first, size_t end, size_t most)
{
    size_t left = 0;
    for (size_t i = first; i < end; i++)
        if (i - first < most)
            describe_group(context, finding, program, &program->groups[i]);
        else
            left += program->groups[i].count;
    if (left)
        finding_detail(finding, context_format(context, "and %zu more", left));
}

static void describe_program(struct dump_context *context, const struct go_program *program)
{
    const char *process = describe_process(context, program->pid);
    if (program->is_unknown) {
        finding_add(context, FINDING_GOROUTINES,
                    context_format(context,
                                   "Goroutines: not listed for %s; its runtime is of an unknown version, or "
                                   "could not be read",
                                   process));
        return;
    }
    size_t lock_groups = 0, waiting = 0;
    for (; lock_groups < program->group_count && program->groups[lock_groups].waits_for_lock; lock_groups++)
        waiting += program->groups[lock_groups].count;
    if (waiting) {
        const char *headline =
            context_format(context, "Lock waits: %zu goroutine%s of %s %s", waiting, waiting > 1 ? "s" : "",
                           process, waiting > 1 ? "wait for locks" : "waits for a lock");
        describe_groups(context, finding_add(context, FINDING_GO_LOCKS, headline), program, 0, lock_groups,
                        LOCK_GROUPS_DESCRIBED);
    }
    /* As in a library that nobody is calling. */
    if (program->count == 0 && !program->is_incomplete)
        return;
    const char *headline = context_format(context, "Goroutines: %zu in %s%s", program->count, process,
                                          program->is_incomplete ? ", and more that could not be read" : "");
    describe_groups(context, finding_add(context, FINDING_GOROUTINES, headline), program, lock_groups,
                    program->group_count, OTHER_GROUPS_DESCRIBED);
}

void describe_goroutines(struct dump_context *context)
{
    for (size_t i = 0; i < context->diagnosis->go.count; i++)
        describe_program(context, &context->diagnosis->go.programs[i]);
}

bool is_idle_in_go(const struct session *session, const struct dump_thread *thread)
{
    size_t depth = 0;
    for (; depth < thread->depth && thread->frames[depth].kind == FRAME_GO; depth++) {
        struct frame frame = thread->frames[depth];
        struct symbol_answer answer = symbols_lookup_frame(session->modules[frame.module].symbols, frame);
        if (!go_is_runtime_function(answer.places[answer.place_count - 1].function.name))
            return false;
    }
    return depth > 0 && thread->activity == ACTIVITY_BLOCKED && thread->state != STATE_LOCK;
}
