#include "symbols/worker/client.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "symbols/read_error.h"
#include "symbols/worker/progress.h"
#include "symbols/worker/server.h"

#include <signal.h>

/* Waiting is counted in steps and in the worker's CPU time, so that neither Ctrl-Z nor a busy machine looks
 * like a hang. */
#define WAIT_STEP_NS (50 * NS_PER_MS)
/* Each of these is about a hundred times what real files take. */
#define MOST_CPU_PER_SYMBOL_NS (100 * NS_PER_MS)
#define MOST_CPU_PER_ADDRESS_NS (5 * NS_PER_S)
#define MORE_CPU_PER_FILE_BYTE_NS 500
/* A file system that has hung once may hold the files of many modules, so it is not waited for as long again.
 */
enum { MOST_BLOCKED_STEPS = 100, MOST_BLOCKED_STEPS_AGAIN = 14 };
/* Each costs a new worker, which has to read its files again. */
enum { MOST_SKIPPED_SYMBOLS = 8 };

enum exchange_outcome { ANSWERED, CRASHED, LOOPED, BLOCKED, UNREACHABLE };

static struct {
    struct subprocess process;
    const struct symbol_search *search; /* the worker was forked with it */
    struct naming_progress *progress;
    uint64_t generation; /* counts the workers */
    int fatal_signal;    /* of the last one that crashed, or 0 */
    bool has_blocked, is_background;
} worker;

static void end_worker(void)
{
    subprocess_kill(&worker.process);
    subprocess_reap_killed();
}

static bool need_worker(const struct symbol_search *search)
{
    if (worker.process.pid && worker.search == search)
        return true;
    subprocess_kill(&worker.process);
    if (worker.generation++ == 0)
        atexit(end_worker);
    worker.search = search;
    worker.progress = naming_share();
    return worker.progress && subprocess_start(&worker.process, "stake-names", naming_serve, (void *)search);
}

void client_start_worker(const struct symbol_search *search)
{
    need_worker(search);
}

void client_set_background(bool is_background)
{
    worker.is_background = is_background;
}

void client_stop_worker(void)
{
    subprocess_kill(&worker.process);
}

/* A counter of the worker's, and its CPU time when we saw that change. */
struct counter_watch {
    unsigned value;
    uint64_t cpu_ns;
};

static uint64_t cpu_since_change(struct counter_watch *watch, unsigned value, uint64_t cpu_ns)
{
    if (value != watch->value || watch->cpu_ns == 0)
        *watch = (struct counter_watch){value, cpu_ns};
    return excess(cpu_ns, watch->cpu_ns);
}

struct watchdog {
    struct counter_watch addresses, symbols;
    uint64_t cpu_ns;
    unsigned blocked_steps;
};

static bool is_looping(struct watchdog *watchdog, uint64_t cpu_ns)
{
    const struct naming_progress *progress = worker.progress;
    bool is_demangling = progress->is_demangling;
    if (!is_demangling)
        watchdog->symbols.cpu_ns = 0;
    return (is_demangling &&
            cpu_since_change(&watchdog->symbols, progress->symbols_begun, cpu_ns) > MOST_CPU_PER_SYMBOL_NS) ||
           cpu_since_change(&watchdog->addresses, progress->addresses_begun, cpu_ns) >
               MOST_CPU_PER_ADDRESS_NS + MORE_CPU_PER_FILE_BYTE_NS * progress->largest_file_bytes;
}

static bool is_blocked(struct watchdog *watchdog, uint64_t cpu_ns)
{
    bool is_active = cpu_ns != watchdog->cpu_ns || worker_state_letter(worker.process.pid) == 'R';
    watchdog->cpu_ns = cpu_ns;
    watchdog->blocked_steps = is_active ? 0 : watchdog->blocked_steps + 1;
    return watchdog->blocked_steps >= (worker.has_blocked ? MOST_BLOCKED_STEPS_AGAIN : MOST_BLOCKED_STEPS);
}

static enum exchange_outcome reap_crashed(void)
{
    worker.fatal_signal = subprocess_reap(&worker.process);
    return CRASHED;
}

static enum exchange_outcome await_reply(struct subprocess_message *reply)
{
    struct watchdog watchdog = {0};
    enum subprocess_status status;
    while ((status = subprocess_await(&worker.process, WAIT_STEP_NS, reply)) == SUBPROCESS_BUSY) {
        clockid_t clock;
        uint64_t cpu_ns = clock_getcpuclockid(worker.process.pid, &clock) == 0 ? clock_ns(clock) : 0;
        /* libdebuginfod has timeouts of its own. */
        if (worker.progress->is_downloading) {
            watchdog = (struct watchdog){0};
        } else if (is_looping(&watchdog, cpu_ns)) {
            subprocess_kill(&worker.process);
            return LOOPED;
        } else if (is_blocked(&watchdog, cpu_ns)) {
            subprocess_kill(&worker.process);
            worker.has_blocked = true;
            return BLOCKED;
        }
    }
    return status == SUBPROCESS_REPLIED ? ANSWERED : reap_crashed();
}

static enum exchange_outcome exchange(const struct client_module *module, struct naming_request request,
                                      struct bytes tail, struct subprocess_message *reply)
{
    int fds[MESSAGE_MOST_FDS];
    size_t fd_count = 0;
    if (request.kind == REQUEST_OPEN && module->file.fd >= 0)
        fds[fd_count++] = module->file.fd;
    if (request.kind == REQUEST_OPEN && module->file.root_fd >= 0)
        fds[fd_count++] = module->file.root_fd;
    request.handle = module->handle;
    worker.progress->skipped_parts = module->skipped_parts;
    worker.progress->is_background = worker.is_background;

    unsigned char body[sizeof request + MAX_TAIL_BYTES + 1];
    unsigned char *end = mempcpy(body, &request, sizeof request);
    if (tail.size > 0)
        end = mempcpy(end, tail.at, MIN(tail.size, MAX_TAIL_BYTES));
    *end++ = '\0';
    if (subprocess_request(&worker.process, (struct bytes){.at = body, .size = end - body}, fds, fd_count))
        return await_reply(reply);
    return errno == EPIPE || errno == ECONNRESET ? reap_crashed() : UNREACHABLE;
}

static void set_advice(struct client_module *module, const char *advice)
{
    free(module->advice);
    module->advice = advice ? text_copy(advice) : NULL;
}

static void release_files(struct client_module *module)
{
    SCOPED(subprocess_message_clear) struct subprocess_message reply = NO_MESSAGE;
    if (worker.process.pid && module->generation == worker.generation && module->handle)
        exchange(module, (struct naming_request){.kind = REQUEST_CLOSE}, (struct bytes){0}, &reply);
    module->handle = NULL;
    module->skipped_parts |= PART_MODULE;
    close_fd(&module->file.fd);
    close_fd(&module->file.root_fd);
}

void client_give_up(struct client_module *module, const char *advice)
{
    release_files(module);
    set_advice(module, advice);
}

void client_close(struct client_module *module)
{
    release_files(module);
    free(module->found_at);
    free(module->build_id);
    free(module->advice);
}

static const char *file_path(const struct client_module *module)
{
    return module->found_at ?: module->file.path;
}

/* Two texts as a request's tail. The caller frees `at`. */
static struct bytes join_texts(const char *first, const char *second)
{
    return (struct bytes){.at = (unsigned char *)text_format("%s%c%s", first, '\0', second),
                          .size = strlen(first) + 1 + strlen(second)};
}

static enum exchange_outcome open_in_worker(struct client_module *module)
{
    SCOPED(subprocess_message_clear) struct subprocess_message reply = NO_MESSAGE;
    struct naming_request request = {REQUEST_OPEN, .file = module->file};
    struct bytes paths = join_texts(module->file.path, file_path(module));
    enum exchange_outcome outcome = exchange(module, request, paths, &reply);
    free((void *)paths.at);
    if (outcome != ANSWERED)
        return outcome;
    module->generation = worker.generation;
    module->handle = NULL;
    if (reply.size == sizeof(void *))
        memcpy((void *)&module->handle, reply.body, reply.size);
    if (!module->handle)
        client_give_up(module, "its file could not be read as 64-bit ELF");
    return ANSWERED;
}

static enum exchange_outcome ask_once(struct client_module *module, struct naming_request request,
                                      struct bytes tail, struct subprocess_message *reply)
{
    if (!need_worker(module->search))
        return UNREACHABLE;
    if (request.kind != REQUEST_FIND && request.kind != REQUEST_MATCH &&
        module->generation != worker.generation) {
        enum exchange_outcome outcome = open_in_worker(module);
        if (outcome != ANSWERED || !module->handle)
            return outcome;
    }
    return exchange(module, request, tail, reply);
}

static void report(struct client_module *module, const char *what, const char *path, const char *cause)
{
    struct error err = {0};
    read_error_note(&err, what, *path ? path : file_path(module), cause);
    set_advice(module, err.message);
}

/* Tells the user where the last worker was, and gives the part that it was reading. */
static enum naming_part report_position(struct client_module *module, const char *cause)
{
    struct naming_progress *progress = worker.progress;
    progress->path[PATH_MAX - 1] = progress->candidate[PATH_MAX - 1] = '\0';
    const char *path = *progress->candidate ? progress->candidate : progress->path;
    enum naming_part part = progress->is_demangling ? PART_DEMANGLING : progress->part;
    report(module,
           part == PART_DEMANGLING ? "name of a function"
           : part == PART_DWARF    ? "debug information"
                                   : "symbols",
           path, cause);
    return part;
}

/* Always leaves out something more, so that the retries end. */
static void skip_failed_part(struct client_module *module, enum exchange_outcome outcome)
{
    SCOPED(free_memory)
    char *crash = text_format("reading it crashed (%s)",
                              worker.fatal_signal ? strsignal(worker.fatal_signal) : "no signal is known");
    enum naming_part part = report_position(module, outcome == CRASHED  ? crash
                                                    : outcome == LOOPED ? "reading it did not end"
                                                                        : "reading it took too long, as on a "
                                                                          "hung file system");
    if (part == PART_DEMANGLING && module->skipped_symbol_count++ < MOST_SKIPPED_SYMBOLS) {
        worker.progress->symbol[MAX_SYMBOL_BYTES] = '\0';
        naming_skip_symbol(worker.progress->symbol);
    } else if (part & (PART_DEBUG_FILE | PART_DWARF | PART_DEMANGLING) & ~module->skipped_parts) {
        module->skipped_parts |= part;
    } else {
        release_files(module);
    }
}

static struct subprocess_message ask_with_retries(struct client_module *module, struct naming_request request,
                                                  struct bytes tail)
{
    struct subprocess_message reply = NO_MESSAGE;
    for (bool has_crashed = false; !(module->skipped_parts & PART_MODULE);) {
        enum exchange_outcome outcome = ask_once(module, request, tail, &reply);
        if (outcome == UNREACHABLE) {
            SCOPED(free_memory)
            char *cause = text_format("no worker process could be used: %s", strerror(errno));
            report(module, "symbols", "", cause);
        }
        if (outcome == ANSWERED || outcome == UNREACHABLE)
            break;
        /* The first crash may be another module's doing, or a kill. A file that has shrunk is no danger once
         * it is opened anew, but some of it is lost. */
        if (outcome != CRASHED || has_crashed)
            skip_failed_part(module, outcome);
        else if (worker.fatal_signal == SIGBUS)
            report_position(module, "it was cut short while in use");
        has_crashed |= outcome == CRASHED;
    }
    return reply;
}

static char *ask_build_id(struct client_module *module)
{
    SCOPED(subprocess_message_clear)
    struct subprocess_message reply =
        ask_with_retries(module, (struct naming_request){.kind = REQUEST_BUILD_ID}, (struct bytes){0});
    return text_copy(bytes_string_at(subprocess_message_body(&reply), 0) ?: "");
}

/* Whether someone has written into the file, as cp does. It is then no longer what the target runs. */
static bool was_overwritten(struct client_module *module)
{
    enum file_change change =
        module->file.fd < 0 ? FILE_UNCHANGED : file_change_since(module->file.fd, &module->status);
    if (change != FILE_TOUCHED)
        return change == FILE_RESIZED;
    SCOPED(free_memory) char *build_id = ask_build_id(module);
    return !*build_id || strcmp(build_id, module->build_id) != 0;
}

struct subprocess_message client_ask(struct client_module *module, struct naming_request request,
                                     struct bytes tail)
{
    /* Before, so that the worker does not crash on it; and after, since the answer may be from the new
     * contents. */
    bool is_intact = !was_overwritten(module);
    struct subprocess_message reply = is_intact ? ask_with_retries(module, request, tail) : NO_MESSAGE;
    if (!is_intact || was_overwritten(module)) {
        subprocess_message_clear(&reply);
        client_give_up(module, "its file was overwritten during the run");
    }
    return reply;
}

void client_open(struct client_module *module)
{
    fstat(module->file.fd, &module->status);
    module->build_id = ask_build_id(module);
}

bool client_open_by_build_id(struct client_module *module, const char *build_id)
{
    struct bytes tail = join_texts(build_id, module->file.path);
    SCOPED(subprocess_message_clear)
    struct subprocess_message reply =
        ask_with_retries(module, (struct naming_request){.kind = REQUEST_FIND}, tail);
    free((void *)tail.at);
    module->file.fd = take_fd(reply.fds);
    if (module->file.fd < 0) {
        release_files(module);
        return module->advice != NULL;
    }
    module->found_at = text_copy(bytes_string_at(subprocess_message_body(&reply), 0) ?: module->file.path);
    client_open(module);
    return true;
}

int client_match(struct client_module *module, struct bytes start, char **found_at)
{
    size_t path_size = strlen(module->file.path) + 1;
    if (path_size + start.size > MAX_TAIL_BYTES)
        return -1;
    unsigned char tail[MAX_TAIL_BYTES];
    memcpy(mempcpy(tail, module->file.path, path_size), start.at, start.size);
    SCOPED(subprocess_message_clear)
    struct subprocess_message reply =
        ask_with_retries(module, (struct naming_request){.kind = REQUEST_MATCH},
                         (struct bytes){.at = tail, .size = path_size + start.size});
    const char *path = bytes_string_at(subprocess_message_body(&reply), 0);
    *found_at = path ? text_copy(path) : NULL;
    return take_fd(reply.fds);
}
