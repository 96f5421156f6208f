#include "sampler/unwind_workers.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/unwind_worker.h"

#include <sys/wait.h>
#include <unistd.h>

#define EXIT_WITHIN_NS NS_PER_S

/* The first death may be another file's doing, or a kill. */
enum { MOST_ATTEMPTS = 2 };

struct file_state {
    uint64_t generation;      /* of the shared worker that has the file, or 0 */
    struct unwind_worker own; /* the one that it held up */
    enum module_trouble trouble;
};

struct unwind_workers {
    struct rule_service service;
    struct outbox *outbox;
    struct unwind_worker shared;
    uint64_t generation;      /* counts the shared workers */
    struct file_state *files; /* by descriptor */
    pid_t *killed;            /* and not yet reaped */
    size_t file_count, killed_count;
};

static void reap(struct unwind_workers *workers)
{
    for (size_t i = workers->killed_count; i-- > 0;)
        if (waitpid(workers->killed[i], NULL, WNOHANG) != 0)
            workers->killed[i] = workers->killed[--workers->killed_count];
}

static void stop(struct unwind_workers *workers, struct unwind_worker *worker)
{
    if (!worker->pid)
        return;
    reap(workers);
    *APPEND(workers->killed, workers->killed_count) = unwind_worker_stop(worker);
}

static bool need_shared(struct unwind_workers *workers)
{
    workers->generation += !workers->shared.pid;
    return workers->shared.pid || unwind_worker_start(&workers->shared);
}

static enum module_trouble ask_once(struct unwind_workers *workers, int fd, struct rule_query query,
                                    struct rule_answer *answer)
{
    struct file_state *file = &workers->files[fd];
    struct unwind_worker *worker = file->own.pid ? &file->own : &workers->shared;
    bool is_shared = worker == &workers->shared;
    if (is_shared && !need_shared(workers))
        return TROUBLE_NO_WORKER;
    enum worker_reply reply =
        unwind_worker_ask(worker, fd, is_shared && file->generation != workers->generation, query, answer);
    if (reply == WORKER_UNREACHABLE)
        return TROUBLE_NO_DESCRIPTOR;
    if (reply == WORKER_DIED) {
        stop(workers, worker);
        return TROUBLE_CRASH;
    }
    if (is_shared)
        file->generation = workers->generation;
    if (is_shared && reply == WORKER_LATE) {
        file->own = workers->shared;
        workers->shared = (struct unwind_worker){0};
    }
    return reply == WORKER_LATE ? TROUBLE_SLOW : TROUBLE_NONE;
}

static bool ask(struct rule_service *service, uint32_t module, int fd, struct rule_query query,
                struct rule_answer *answer)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    while (workers->file_count <= (size_t)fd)
        *APPEND(workers->files, workers->file_count) = (struct file_state){0};
    struct file_state *file = &workers->files[fd];
    if (file->trouble == TROUBLE_CRASH)
        return false;
    enum module_trouble trouble = TROUBLE_CRASH;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && trouble == TROUBLE_CRASH; attempt++)
        trouble = ask_once(workers, fd, query, answer);
    if (trouble != TROUBLE_NONE && trouble != file->trouble) {
        struct wire_module_trouble message = {module, trouble};
        OUTBOX_ADD(workers->outbox, WIRE_MODULE_TROUBLE, message);
        file->trouble = trouble;
    }
    return trouble == TROUBLE_NONE;
}

static void forget(struct rule_service *service, int fd)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    if ((size_t)fd >= workers->file_count)
        return;
    struct file_state *file = &workers->files[fd];
    if (workers->shared.pid && file->generation == workers->generation)
        unwind_worker_forget(&workers->shared, fd);
    stop(workers, &file->own);
    *file = (struct file_state){0};
}

struct rule_service *unwind_workers_create(struct outbox *outbox)
{
    struct unwind_workers *workers = NEW(struct unwind_workers);
    *workers = (struct unwind_workers){.service = {ask, forget}, .outbox = outbox};
    need_shared(workers);
    return &workers->service;
}

void unwind_workers_stop(struct rule_service *service)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    stop(workers, &workers->shared);
    for (size_t fd = 0; fd < workers->file_count; fd++)
        stop(workers, &workers->files[fd].own);
    for (uint64_t end_ns = monotonic_ns() + EXIT_WITHIN_NS;
         workers->killed_count && monotonic_ns() < end_ns;) {
        usleep(100);
        reap(workers);
    }
}
