/* Threads are streamed, one to a line, and each distinct stack is built once. */
#include "base/memory.h"
#include "base/scope.h"
#include "output/dump/core_json.h"
#include "output/dump/dump.h"

#include <inttypes.h>
#include <jansson.h>

/* Releases `value`. */
static char *spell(json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    json_decref(value);
    if (!text)
        abort();
    return text;
}

static json_t *id_or_null(json_int_t id)
{
    return id > 0 ? json_integer(id) : json_null();
}

static json_t *describe_ids(const pid_t *ids, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(ids[i]));
    return array;
}

static json_t *describe_address(uint64_t address)
{
    return address ? json_sprintf("0x%" PRIx64, address) : json_null();
}

static json_t *describe_frames(const struct dump_stack *stack)
{
    json_t *array = json_array();
    for (size_t i = 0; i < stack->depth; i++) {
        const struct dump_frame *frame = &stack->frames[i];
        json_array_append_new(
            array, json_pack("{ss ss ss? so sb so ss}", "function", frame->function, "module", frame->module,
                             "file", frame->file, "line", id_or_null(frame->line), "inlined", frame->inlined,
                             "address", describe_address(frame->address), "language", frame->language));
    }
    return array;
}

static json_t *describe_wait(const struct wait *wait)
{
    // clang-format off
    return json_pack("{ss ss? ss? ss? ss? so so so so sb so sb}",
                     "kind", wait_kind_name(wait->kind),
                     "text", wait->text,
                     "call", wait->call,
                     "python_call", wait->python_call,
                     "object", wait->object,
                     "address", describe_address(wait->address),
                     "fd", wait->fd >= 0 ? json_integer(wait->fd) : json_null(),
                     "owner_tid", id_or_null(wait->owner_is_inner ? 0 : wait->owner_tid),
                     "owner_pid", id_or_null(wait->owner_pid),
                     "owner_exited", wait->holder == HOLDER_EXITED,
                     "peer_pids", describe_ids(wait->peers, wait->peer_count),
                     "timed", wait->timed);
    // clang-format on
}

static json_t *describe_thread(const struct dump_thread *thread)
{
    static const char *const activities[] = {
        [ACTIVITY_RUNNING] = "running", [ACTIVITY_QUEUED] = "runnable", [ACTIVITY_BLOCKED] = "blocked",
        [ACTIVITY_DISK] = "disk",       [ACTIVITY_STOPPED] = "stopped", [ACTIVITY_UNKNOWN] = "unknown",
    };
    return json_pack("{si si ss ss so ss?}", "pid", thread->pid, "tid", thread->tid, "name", thread->name,
                     "state", activities[thread->activity], "wait", describe_wait(&thread->wait),
                     "kernel_stack", thread->kernel_stack);
}

static void write_threads(FILE *out, const struct diagnosis *diagnosis, bool native)
{
    for (size_t i = 0; i < diagnosis->group_count; i++) {
        const struct thread_group *group = &diagnosis->groups[i];
        SCOPED(dump_stack_clear)
        struct dump_stack stack = dump_stack_create(diagnosis->session, group->threads[0], native);
        SCOPED(free_memory) char *frames = spell(describe_frames(&stack));
        for (size_t member = 0; member < group->count; member++) {
            fputs(i || member ? ",\n  {" : "\n  {", out);
            json_t *thread = describe_thread(group->threads[member]);
            json_dumpf(thread, out, JSON_EMBED);
            json_decref(thread);
            fprintf(out, ", \"group\": %zu, \"truncated\": %s, \"frames\": %s}", i,
                    stack.truncated ? "true" : "false", frames);
        }
    }
}

static json_t *describe_finding(const struct finding *finding)
{
    json_t *details = json_array();
    for (size_t i = 0; i < finding->detail_count; i++)
        json_array_append_new(details, json_string(finding->details[i]));
    return json_pack("{ss sb ss so so}", "kind", finding_kind_name(finding->kind), "proven", finding->proven,
                     "text", finding->headline, "details", details, "tids",
                     describe_ids(finding->tids, finding->tid_count));
}

static json_t *describe_verdict(const struct diagnosis *diagnosis)
{
    json_t *findings = json_array(), *deadlocks = json_array(), *outside = json_array();
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        json_array_append_new(findings, describe_finding(finding));
        if (finding->kind == FINDING_DEADLOCK)
            json_array_append_new(deadlocks, describe_ids(finding->tids, finding->tid_count));
    }
    for (size_t i = 0; i < diagnosis->thread_count; i++)
        if (!diagnosis->threads[i]->is_target && diagnosis->threads[i]->role != ROLE_NONE)
            json_array_append_new(outside, describe_thread(diagnosis->threads[i]));
    return json_pack("{ss so so so so so}", "verdict", diagnosis->findings[0].headline, "signal",
                     describe_signal_as_json(diagnosis), "core", describe_core_as_json(diagnosis->core),
                     "deadlocks", deadlocks, "findings", findings, "outside_threads", outside);
}

static json_t *describe_tasks(const struct task_group *group)
{
    json_t *examples = json_array();
    for (size_t i = 0; i < MIN(group->count, TASK_EXAMPLES); i++)
        json_array_append_new(examples, json_pack("{ss ss?}", "name", group->examples[i].name, "awaited_task",
                                                  group->examples[i].awaited_name));
    SCOPED(dump_stack_clear) struct dump_stack stack = dump_stack_of_tasks(group);
    return json_pack("{si sI ss? so sb so}", "pid", group->pid, "count", (json_int_t)group->count, "awaits",
                     group->awaits, "examples", examples, "truncated", group->truncated, "frames",
                     describe_frames(&stack));
}

static void write_tasks(FILE *out, const struct task_list *tasks)
{
    for (size_t i = 0; i < tasks->group_count; i++) {
        SCOPED(free_memory) char *group = spell(describe_tasks(&tasks->groups[i]));
        fprintf(out, "%s\n  %s", i ? "," : "", group);
    }
}

static json_t *describe_goroutines(const struct go_program *program, const struct goroutine_group *group)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < MIN(group->count, GOROUTINE_EXAMPLES); i++)
        json_array_append_new(ids, json_integer((json_int_t)group->ids[i]));
    SCOPED(dump_stack_clear) struct dump_stack stack = dump_stack_of_go(program, group->frames, group->depth);
    SCOPED(dump_stack_clear)
    struct dump_stack creator = dump_stack_of_go(program, &group->creator, group->has_creator);
    json_t *calls = describe_frames(&creator), *created_by = json_incref(json_array_get(calls, 0));
    json_decref(calls);
    return json_pack("{si sI ss sb so so sb so so?}", "pid", program->pid, "count", (json_int_t)group->count,
                     "state", group->state, "waits_for_lock", group->waits_for_lock, "longest_wait_s",
                     id_or_null((json_int_t)group->longest_wait_s), "ids", ids, "truncated", group->truncated,
                     "frames", describe_frames(&stack), "created_by", created_by);
}

static void write_goroutines(FILE *out, const struct go_programs *go)
{
    bool is_incomplete = false;
    const char *separator = "";
    fputs(",\n \"goroutines\": [", out);
    for (size_t i = 0; i < go->count; i++) {
        const struct go_program *program = &go->programs[i];
        is_incomplete |= program->is_incomplete;
        for (size_t at = 0; at < program->group_count; at++, separator = ",") {
            SCOPED(free_memory) char *group = spell(describe_goroutines(program, &program->groups[at]));
            fprintf(out, "%s\n  %s", separator, group);
        }
    }
    fprintf(out, "], \"goroutines_incomplete\": %s", is_incomplete ? "true" : "false");
}

void dump_write_json(FILE *out, const struct diagnosis *diagnosis, bool native)
{
    json_t *verdict = describe_verdict(diagnosis);
    fputc('{', out);
    json_dumpf(verdict, out, JSON_EMBED);
    json_decref(verdict);
    fputs(",\n \"threads\": [", out);
    write_threads(out, diagnosis, native);
    fputc(']', out);
    write_goroutines(out, &diagnosis->go);
    fputs(",\n \"tasks\": [", out);
    write_tasks(out, &diagnosis->tasks);
    fprintf(out, "], \"tasks_incomplete\": %s}\n", diagnosis->tasks.is_incomplete ? "true" : "false");
}
