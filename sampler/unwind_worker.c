#include "sampler/unwind_worker.h"

#include "base/clock.h"
#include "base/cpu_pin.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/subprocess.h"
#include "runtime/runtime.h"
#include "target/live/proc.h"
#include "unwind/libunwind_cursor.h"
#include "unwind/rule_reader.h"

#include <sys/resource.h>
#include <sys/time.h>

/* Waiting is counted in steps, so that a time in which we were frozen too counts as one. */
#define WAIT_STEP_NS (100 * NS_PER_MS)
enum { MOST_BLOCKED_STEPS = 7, MOST_STEPS = 50, MOST_CPU_PER_ANSWER_S = 30 };
/* The first death may be another file's doing, or a kill. */
enum { MOST_ATTEMPTS = 2 };
enum { MOST_GROWTH_BYTES = 128 << 20 };

enum question { ASK_RULE, ASK_PYTHON_FILE, ASK_PYTHON_CODE, ASK_VM_EXPORTS, FORGET_FILE };

struct unwind_request {
    int key; /* the file's descriptor in the sampler */
    enum question question;
    struct rule_query query;
    unsigned runtime; /* the row of the virtual machine */
};

struct unwind_answer {
    enum question question;
    union {
        struct rule_answer rule;
        struct python_file_facts python_file;
        struct python_code_facts python_code;
        struct vm_exports vm_exports;
    };
};

/* The worker's side. */

struct served_file {
    struct elf_file *file; /* or NULL */
    struct rule_reader *reader;
    struct python_binary *python; /* once it has been asked for, if the file has an interpreter */
};

struct unwind_server {
    struct cursor *cursor;
    struct served_file *files; /* by key */
    size_t file_count;
};

/* Takes over `fd`, which may be -1. */
static void replace_file(struct served_file *served, int fd)
{
    python_binary_close(TAKE(served->python));
    rule_reader_destroy(served->reader);
    elf_file_close(served->file);
    served->file = elf_file_open(fd);
    served->reader = served->file ? rule_reader_create(served->file, runtime_open_rules) : NULL;
}

static struct rule_answer work_out(struct served_file *served, struct cursor *cursor, struct rule_query query)
{
    if (!served->file)
        return (struct rule_answer){.traits.kind = RULE_NONE, .fp_offset = FP_OFFSET_VARIES};
    struct rule_answer answer = rule_reader_answer(served->reader, query);
    /* A program on which libunwind crashes must do so here, and not in the sampler. */
    if (rule_answer_steps(&answer))
        cursor_compile(cursor, &answer.program);
    return answer;
}

static struct unwind_answer answer_request(struct served_file *served, struct cursor *cursor,
                                           const struct unwind_request *request)
{
    struct unwind_answer answer;
    memset(&answer, 0, sizeof answer);
    answer.question = request->question;
    if (request->question == ASK_RULE)
        answer.rule = work_out(served, cursor, request->query);
    else if (served->file && request->question == ASK_VM_EXPORTS)
        answer.vm_exports = runtime_find_vm_exports(request->runtime, served->file);
    else if (served->file && !served->python)
        served->python = python_binary_open(served->file);
    if (request->question == ASK_PYTHON_FILE && served->python)
        answer.python_file = python_binary_facts(served->python);
    if (request->question == ASK_PYTHON_CODE && served->python)
        answer.python_code = python_binary_code_at(served->python, request->query.position.pc);
    return answer;
}

/* libdw makes room for any register that an FDE names, so a few damaged bytes can cost it gigabytes. The
 * limit is on top of what the worker has inherited. */
static void limit_memory(void)
{
    rlim_t inherited = proc_own_data_bytes(), bytes = inherited + MOST_GROWTH_BYTES;
    if (inherited)
        setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes});
}

static void serve(void *context, int socket, struct subprocess_message *message)
{
    struct unwind_server *server = context;
    const struct unwind_request *request = (const struct unwind_request *)message->body;
    if (!server->cursor) {
        limit_memory();
        server->cursor = cursor_create();
    }
    /* SIGPROF ends an endless loop, also when nobody waits for the answer any more. */
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_CPU_PER_ANSWER_S}, NULL);
    while (server->file_count <= (size_t)request->key)
        *APPEND(server->files, server->file_count) = (struct served_file){0};
    if (message->fds[0] >= 0 || request->question == FORGET_FILE)
        replace_file(&server->files[request->key], take_fd(message->fds));
    if (request->question == FORGET_FILE)
        return;
    struct unwind_answer answer = answer_request(&server->files[request->key], server->cursor, request);
    subprocess_reply(socket, BYTES_OF(answer), NULL, 0);
}

/* The sampler's side. */

struct parsed_file {
    uint64_t generation;   /* of the shared worker that has the file, or 0 */
    struct subprocess own; /* the worker that it held up */
    bool is_late;          /* that worker owes an answer for which nobody waits */
};

/* Outlasts the file's descriptor, since a module is opened again when its program returns. */
struct module_history {
    enum module_trouble trouble; /* as last reported */
    bool has_stalled;            /* the sampler has once waited for it as long as it ever does */
    bool is_given_up;
};

struct unwind_workers {
    struct rule_service service;
    struct channel_writer *channel;
    struct subprocess shared;
    uint64_t generation;            /* counts the shared workers */
    struct parsed_file *files;      /* by descriptor */
    struct module_history *modules; /* by id */
    size_t file_count, module_count;
};

/* Only a replacement is forked from a sampler that has threads. It then needs no lock but malloc's, which
 * fork() resets, and libunwind's, which only the holder of the unwinder takes. */
static bool need_shared(struct unwind_workers *workers)
{
    workers->generation += !workers->shared.pid;
    return workers->shared.pid ||
           subprocess_start(&workers->shared, "stake-unwind", serve, &(struct unwind_server){0});
}

/* A worker whose memory is corrupt must not be able to corrupt ours. */
static enum subprocess_status take_answer(struct subprocess *worker, uint64_t timeout_ns,
                                          struct unwind_answer *answer)
{
    SCOPED(subprocess_message_clear) struct subprocess_message reply = NO_MESSAGE;
    enum subprocess_status status = subprocess_await(worker, timeout_ns, &reply);
    if (status != SUBPROCESS_REPLIED)
        return status;
    if (reply.size != sizeof *answer)
        return SUBPROCESS_DIED;
    enum question asked = answer->question;
    memcpy(answer, reply.body, sizeof *answer);
    const struct rule_answer *rule = &answer->rule;
    if (asked == ASK_PYTHON_CODE)
        answer->python_code.built_in[BUILT_IN_NAME_SIZE - 1] = '\0';
    bool sound = asked != ASK_RULE || (rule->traits.kind <= RULE_NO_CALL &&
                                       (!rule_answer_steps(rule) || rule->program.size <= MAX_PROGRAM_BYTES));
    return sound ? SUBPROCESS_REPLIED : SUBPROCESS_DIED;
}

/* A worker that computes, or waits for a CPU, gets longer than one that waits for its file; but only once. */
static enum subprocess_status await_answer(struct subprocess *worker, struct module_history *history,
                                           struct unwind_answer *answer)
{
    for (int steps = 0, blocked_steps = 0; steps < (history->has_stalled ? 1 : MOST_STEPS); steps++) {
        enum subprocess_status status = take_answer(worker, WAIT_STEP_NS, answer);
        if (status != SUBPROCESS_BUSY)
            return status;
        cpu_pin_release(worker->pid, &worker->cpu);
        blocked_steps += worker_state_letter(worker->pid) != 'R';
        if (blocked_steps == MOST_BLOCKED_STEPS)
            return SUBPROCESS_BUSY;
    }
    history->has_stalled = true;
    return SUBPROCESS_BUSY;
}

/* Whether the file's own worker has given the answer that it owed. One that dies instead was in a loop. */
static bool has_caught_up(struct parsed_file *file, struct module_history *history)
{
    enum subprocess_status status =
        take_answer(&file->own, 0, &(struct unwind_answer){.question = FORGET_FILE});
    if (status == SUBPROCESS_DIED) {
        subprocess_kill(&file->own);
        history->is_given_up = true;
    }
    file->is_late = status == SUBPROCESS_BUSY;
    return status == SUBPROCESS_REPLIED;
}

static enum module_trouble ask_once(struct unwind_workers *workers, struct module_history *history,
                                    struct unwind_request request, struct unwind_answer *answer)
{
    answer->question = request.question;
    struct parsed_file *file = &workers->files[request.key];
    if (file->is_late && !has_caught_up(file, history))
        return TROUBLE_SLOW;
    bool is_shared = !file->own.pid;
    if (is_shared && !need_shared(workers))
        return TROUBLE_NO_WORKER;
    struct subprocess *worker = is_shared ? &workers->shared : &file->own;
    bool lacks_file = is_shared && file->generation != workers->generation;
    SCOPED(cpu_pin_end) struct cpu_pin_scope scope = cpu_pin_begin();
    cpu_pin_worker(worker->pid, &worker->cpu);
    bool sent = subprocess_request(worker, BYTES_OF(request), &request.key, lacks_file ? 1 : 0);
    if (!sent && errno == ETOOMANYREFS)
        return TROUBLE_NO_DESCRIPTOR;
    enum subprocess_status status = sent ? await_answer(worker, history, answer) : SUBPROCESS_DIED;
    if (status == SUBPROCESS_DIED) {
        subprocess_kill(worker);
        return TROUBLE_CRASH;
    }
    file->is_late = status == SUBPROCESS_BUSY;
    if (is_shared)
        file->generation = workers->generation;
    if (is_shared && file->is_late) {
        file->own = workers->shared;
        workers->shared = (struct subprocess){0};
    }
    return file->is_late ? TROUBLE_SLOW : TROUBLE_NONE;
}

static bool ask(struct rule_service *service, uint32_t module, struct unwind_request request,
                struct unwind_answer *answer)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    while (workers->file_count <= (size_t)request.key)
        *APPEND(workers->files, workers->file_count) = (struct parsed_file){0};
    while (workers->module_count <= module)
        *APPEND(workers->modules, workers->module_count) = (struct module_history){0};
    struct module_history *history = &workers->modules[module];
    if (history->is_given_up)
        return false;
    enum module_trouble trouble = TROUBLE_CRASH;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && trouble == TROUBLE_CRASH; attempt++)
        trouble = ask_once(workers, history, request, answer);
    history->is_given_up |= trouble == TROUBLE_CRASH;
    if (workers->channel && trouble != TROUBLE_NONE && trouble != history->trouble) {
        struct wire_module_trouble message = {module, trouble};
        CHANNEL_ADD(workers->channel, WIRE_MODULE_TROUBLE, message);
        history->trouble = trouble;
    }
    return trouble == TROUBLE_NONE;
}

static bool ask_rule(struct rule_service *service, uint32_t module, int fd, struct rule_query query,
                     struct rule_answer *rule)
{
    struct unwind_answer answer;
    if (!ask(service, module, (struct unwind_request){fd, ASK_RULE, .query = query}, &answer))
        return false;
    *rule = answer.rule;
    return true;
}

bool unwind_workers_ask_python_file(struct rule_service *service, uint32_t module, int fd,
                                    struct python_file_facts *facts)
{
    struct unwind_answer answer;
    if (!ask(service, module, (struct unwind_request){fd, .question = ASK_PYTHON_FILE}, &answer))
        return false;
    *facts = answer.python_file;
    return true;
}

bool unwind_workers_ask_python_code(struct rule_service *service, uint32_t module, int fd, uint64_t address,
                                    struct python_code_facts *facts)
{
    struct unwind_answer answer;
    if (!ask(service, module, (struct unwind_request){fd, ASK_PYTHON_CODE, .query.position.pc = address},
             &answer))
        return false;
    *facts = answer.python_code;
    return true;
}

bool unwind_workers_ask_vm_exports(struct rule_service *service, uint32_t module, int fd, unsigned runtime,
                                   struct vm_exports *exports)
{
    struct unwind_answer answer;
    if (!ask(service, module, (struct unwind_request){fd, ASK_VM_EXPORTS, .runtime = runtime}, &answer))
        return false;
    *exports = answer.vm_exports;
    return true;
}

static void forget(struct rule_service *service, int fd)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    if ((size_t)fd >= workers->file_count)
        return;
    struct parsed_file *file = &workers->files[fd];
    struct unwind_request request = {.key = fd, .question = FORGET_FILE};
    /* If the socket is full, the worker closes its copy when the key is used again. */
    if (workers->shared.pid && file->generation == workers->generation)
        subprocess_request(&workers->shared, BYTES_OF(request), NULL, 0);
    subprocess_kill(&file->own);
    *file = (struct parsed_file){0};
}

void unwind_workers_forget_module(struct rule_service *service, uint32_t module)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    if (module < workers->module_count)
        workers->modules[module] = (struct module_history){0};
}

struct rule_service *unwind_workers_create(struct channel_writer *channel)
{
    struct unwind_workers *workers = NEW(struct unwind_workers);
    *workers = (struct unwind_workers){.service = {ask_rule, forget}, .channel = channel};
    need_shared(workers);
    return &workers->service;
}

void unwind_workers_stop(struct rule_service *service)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    if (workers->shared.pid)
        cpu_pin_release(workers->shared.pid, &workers->shared.cpu);
    subprocess_kill(&workers->shared);
    for (size_t fd = 0; fd < workers->file_count; fd++)
        subprocess_kill(&workers->files[fd].own);
    subprocess_reap_killed();
}

void unwind_workers_destroy(struct rule_service *service)
{
    struct unwind_workers *workers = (struct unwind_workers *)service;
    unwind_workers_stop(service);
    free(workers->files);
    free(workers->modules);
    free(workers);
}
