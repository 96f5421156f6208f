#include "sampler/title_watch.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/timed_task.h"
#include "sampler/lock_copies.h"
#include "target/live/memory.h"

#include <string.h>

/* A process mostly gets its title just after its start. A later one is found at the next checkpoint. */
#define YOUNG_NS NS_PER_S

/* A title that changes with each request is next to never met this often in a row. */
enum { READINGS_OF_STEADY_TITLE = 20, READINGS_PER_CHECKPOINT = 10, NO_THREAD = -1 };

/* Each title gives a process's stacks new rows in the profile, so one with a counter would grow it for ever.
 */
enum { MOST_TITLES = 128 };

struct title_request {
    pid_t pid;
    char name[THREAD_NAME_SIZE], title[TITLE_SIZE];
};

static void read_title(void *data)
{
    struct title_request *request = data;
    proc_title(request->pid, request->name, request->title);
}

static size_t common_words(const char *a, const char *b)
{
    size_t length = 0;
    for (size_t i = 0;; i++) {
        if ((a[i] == ' ' || !a[i]) && (b[i] == ' ' || !b[i]))
            length = i;
        if (a[i] != b[i] || !a[i])
            return length;
    }
}

/* False if it could not be read. One that is empty is that of a process that is exiting, or has called exec.
 */
static bool update(struct sampled_process *process, unsigned weight)
{
    struct title_watch *watch = &process->title;
    struct title_request request = {.pid = process->pid};
    memcpy(request.name, process->announced_name, sizeof request.name);
    struct timed_task task = {read_title, NULL, process->pid, NO_THREAD, WALK_READ_TIMEOUT_NS};
    uint64_t now_ns = monotonic_ns();
    if (!timed_task_run(&task, &request, sizeof request))
        return false;
    watch->read_ns = now_ns;
    if (!*watch->last || strcmp(request.title, watch->last) == 0) {
        watch->doubtful_readings = *watch->last ? (unsigned)excess(watch->doubtful_readings, weight) : 0;
    } else {
        size_t common = common_words(watch->last, request.title);
        watch->steady_length = watch->doubtful_readings ? MIN(watch->steady_length, common) : common;
        watch->doubtful_readings = READINGS_OF_STEADY_TITLE;
    }
    memcpy(watch->last, request.title, sizeof watch->last);
    return true;
}

/* How much of the latest title's first `length` bytes to send. */
static size_t keep_within_limit(struct title_watch *watch, size_t length)
{
    if (length == 0 || intern_find(&watch->known, watch->last, length) != NO_ID)
        return length;
    if (watch->known.count < MOST_TITLES) {
        intern(&watch->known, watch->last, length, NULL);
        memcpy(watch->stem, watch->last, sizeof watch->stem);
        return length;
    }
    size_t common = common_words(watch->stem, watch->last);
    watch->stem[common] = '\0';
    return MIN(length, common);
}

/* Where the title may have changed since the sample, only the words that have stayed are known. */
static void send(struct channel_writer *channel, struct sampled_process *process, bool is_certain)
{
    struct title_watch *watch = &process->title;
    size_t length = is_certain || !watch->doubtful_readings ? strlen(watch->last) : watch->steady_length;
    length = keep_within_limit(watch, length);
    if (text_span_is(watch->last, length, watch->sent))
        return;
    memcpy(watch->sent, watch->last, length);
    watch->sent[length] = '\0';
    channel_add(channel, WIRE_TITLE, &process->id, sizeof process->id, watch->sent, length + 1);
}

void title_watch_clear(struct title_watch *watch)
{
    intern_clear(&watch->known);
}

void title_send_for_sample(struct channel_writer *channel, const struct raw_sample *sample)
{
    struct sampled_process *process = sample->thread->process;
    const struct title_watch *watch = &process->title;
    bool is_blocked = activity_lasts(sample->observation.activity);
    bool is_young = is_blocked && clock_ns(CLOCK_BOOTTIME) < process->start_ns + YOUNG_NS;
    if (sample->kind == SAMPLE_NO_STACK || (!*watch->last && watch->read_ns && !is_young))
        return;
    if (watch->read_ns > MAX(sample->time_ns, sample->snapshot.taken_ns) || update(process, 1))
        send(channel, process, watch->doubtful_readings && is_blocked && raw_sample_is_current(sample));
}

void title_send_changes(struct channel_writer *channel, struct sampled_process *process)
{
    const struct title_watch *watch = &process->title;
    /* A title that is certain for a wait stays, until the process has another. */
    if (process->active_count > 0 && update(process, READINGS_PER_CHECKPOINT))
        send(channel, process, strcmp(watch->sent, watch->last) == 0);
}
