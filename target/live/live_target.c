#include "target/live/live_target.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/timed_task.h"
#include "target/live/mapped_file.h"
#include "target/live/maps.h"
#include "target/live/memory.h"
#include "target/live/process.h"

#include <stdlib.h>
#include <string.h>

/* Pages may have to come from a disk. */
#define TIMEOUT_NS (250 * NS_PER_MS)

enum { RESIDENT_PIECE = TIMED_TASK_DATA_SIZE / 2 };

#define UNUSED __attribute__((unused))

struct live_target {
    struct target operations;
    struct worker_process worker;
};

/* In a process of its own, since the front must be able to exit while the call stays blocked. False if it
 * timed out; later ones about the same `subject` then fail too. */
static bool run_timed(struct target *target, pid_t subject, void (*run)(void *data), void *data, size_t size)
{
    struct timed_task task = {.run = run, .pid = subject, .timeout_ns = TIMEOUT_NS};
    return timed_task_run_in(&((struct live_target *)target)->worker, &task, data, size);
}

static size_t read_memory(UNUSED struct target *target, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                          size_t size)
{
    return memory_read_within(TIMEOUT_NS, pid, tid, address, buffer, size);
}

struct resident_job {
    pid_t pid, tid;
    uint64_t address;
    size_t size;
    unsigned char bytes[RESIDENT_PIECE];
};

static void copy_resident(void *data)
{
    struct resident_job *job = data;
    job->size = memory_read_resident(job->pid, job->tid, job->address, job->bytes, job->size);
}

static size_t read_resident(struct target *target, pid_t pid, pid_t tid, uint64_t address, void *buffer,
                            size_t size)
{
    size_t done = 0;
    for (bool goes_on = true; goes_on && done < size;) {
        size_t wanted = MIN(size - done, RESIDENT_PIECE);
        struct resident_job job = {pid, tid, address + done, wanted, {0}};
        if (!run_timed(target, pid, copy_resident, &job, offsetof(struct resident_job, bytes) + wanted))
            break;
        if (buffer)
            memcpy((char *)buffer + done, job.bytes, job.size);
        done += job.size;
        goes_on = job.size == wanted;
    }
    return done;
}

struct target *live_target_create(void)
{
    struct live_target *target = NEW(struct live_target);
    target->operations = (struct target){
        .read_memory = read_memory,
        .read_resident = read_resident,
        .open_process = live_open_process,
        .close_process = live_close_process,
        .read_mappings = live_read_mappings,
        .decode_mappings = maps_parse,
        .query_mapping = live_query_mapping,
        .has_executed = live_has_executed,
        .mapping_path_differs = live_mapping_path_differs,
        .open_mapped_file = live_open_mapped_file,
        .open_vdso = live_open_vdso,
        .open_root = live_open_root,
    };
    return &target->operations;
}

void live_target_destroy(struct target *target)
{
    worker_process_end(&((struct live_target *)target)->worker);
    free(target);
}
