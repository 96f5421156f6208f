#include "sampler/thread_identity.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/timed_task.h"
#include "target/live/memory.h"

#include <string.h>

/* A new thread gets its name, or is renamed, soon or not at all. So the pause doubles, from the first to the
 * last. */
#define FIRST_NAME_PAUSE_NS (5 * NS_PER_MS)
#define LAST_NAME_PAUSE_NS (500 * NS_PER_MS)

enum { NO_THREAD = -1 };

bool process_has_its_id(const struct sampled_process *process)
{
    struct thread_stat stat;
    return proc_stat(process->pid, process->pid, &stat) && stat.start_ns == process->start_ns;
}

bool process_is_alive(const struct sampled_process *process)
{
    struct thread_status status;
    return proc_status(process->pid, process->pid, &status) &&
           (status.state != 'Z' || status.thread_count > 1) && process_has_its_id(process);
}

static void read_command_line(void *data)
{
    struct command_line *line = data;
    proc_command_line(line->pid, line->text, sizeof line->text);
}

bool command_line_read(struct command_line *line, struct worker_process *reader)
{
    struct timed_task task = {read_command_line, NULL, line->pid, NO_THREAD, WALK_READ_TIMEOUT_NS};
    return reader ? timed_task_run_in(reader, &task, line, sizeof *line)
                  : timed_task_run(&task, line, sizeof *line);
}

void names_send_process(struct channel_writer *channel, struct sampled_process *process,
                        const struct thread_stat *leader)
{
    struct command_line line = {.pid = process->pid};
    process->lacks_command_line = !command_line_read(&line, NULL);
    /* The front has heard of a process that has threads, and keeps the line that it has. */
    if (process->lacks_command_line && process->thread_count > 0)
        return;
    struct wire_process message = {.id = process->id, .pid = process->pid, .parent_pid = leader->parent};
    memcpy(message.name, leader->name, sizeof message.name);
    memcpy(process->announced_name, message.name, sizeof message.name);
    channel_add(channel, WIRE_PROCESS, &message, sizeof message, line.text, strlen(line.text) + 1);
}

void names_retry_command_line(struct channel_writer *channel, struct sampled_process *process)
{
    struct thread_stat leader;
    if (process->lacks_command_line && proc_stat(process->pid, process->pid, &leader) &&
        leader.start_ns == process->start_ns)
        names_send_process(channel, process, &leader);
}

void names_send_thread(struct channel_writer *channel, struct sampled_thread *thread, uint64_t start_ns)
{
    struct wire_thread message = {thread->id, thread->process->id, thread->files.tid, .start_ns = start_ns};
    memcpy(message.name, thread->counters.stat.name, sizeof message.name);
    memcpy(thread->announced_name, message.name, sizeof message.name);
    if (*thread->runtime_name.text)
        memcpy(message.name, thread->runtime_name.text, sizeof message.name);
    CHANNEL_ADD(channel, WIRE_THREAD, message);
}

void names_send_changes(struct channel_writer *channel, struct sampled_thread *thread)
{
    const struct thread_stat *stat = &thread->counters.stat;
    if (strcmp(thread->announced_name, stat->name) != 0)
        names_send_thread(channel, thread, 0);
    /* A process is announced before its threads are listed, and may call exec in between. */
    if (thread->files.tid == thread->process->pid && strcmp(thread->process->announced_name, stat->name) != 0)
        names_send_process(channel, thread->process, stat);
}

bool runtime_name_is_due(struct runtime_name *name)
{
    uint64_t now_ns = monotonic_ns();
    if (now_ns < name->due_ns)
        return false;
    name->pause_ns = MIN(MAX(2 * name->pause_ns, FIRST_NAME_PAUSE_NS), LAST_NAME_PAUSE_NS);
    name->due_ns = now_ns + name->pause_ns;
    return true;
}

bool runtime_name_set(struct runtime_name *name, const char *text)
{
    size_t length = strnlen(text, sizeof name->text - 1);
    /* Not in the middle of a character. */
    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    if (length == 0 || text_span_is(text, length, name->text))
        return false;
    memset(name->text, 0, sizeof name->text);
    memcpy(name->text, text, length);
    return true;
}

void names_forget_runtime_name(struct channel_writer *channel, struct sampled_thread *thread)
{
    bool had_name = *thread->runtime_name.text;
    thread->runtime_name = (struct runtime_name){0};
    if (had_name)
        names_send_thread(channel, thread, 0);
}
