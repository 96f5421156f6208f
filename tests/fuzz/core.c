/* A core file: its compression, headers and notes, its memory, and the walk of each thread. */
#include "target/core/core_target.h"
#include "tests/fuzz/fuzzer.h"
#include "unwind/unwind.h"

#include <signal.h>
#include <sys/resource.h>

enum { MOST_THREADS = 8, MOST_UNPACKED_BYTES = 64 << 20 };

static int find_nothing(const void *context, const char *path, struct bytes start, char **found_at)
{
    (void)context;
    require(path && start.size > 0);
    *found_at = NULL;
    return -1;
}

static void on_module_found(void *target, uint32_t module, const struct module_file *file)
{
    (void)module;
    core_target_need_file(target, file->path);
}

static void on_module_loaded(void *target, uint32_t process, const struct module_load *load)
{
    (void)target, (void)process, (void)load;
}

static void check_mapping(void *last_end, const struct map_entry *entry,
                          const struct map_neighbours *neighbours)
{
    (void)neighbours;
    require(entry->start >= *(uint64_t *)last_end && entry->end > entry->start && entry->path);
    *(uint64_t *)last_end = entry->end;
}

static void examine_thread(struct target *target, struct address_space *space, pid_t tid)
{
    pid_t pid = target->core->pid;
    struct thread_status status;
    struct blocked_at blocked;
    require(target->thread_status(target, pid, tid, &status) && status.tids[0] == tid);
    if (target->thread_call(target, pid, tid, &blocked) == CALL_BLOCKED)
        target->memory_sharing(target, pid, tid, blocked.call.arguments[0], 0);
    struct snapshot snapshot = {.registers = core_target_registers(target, tid)};
    unwind_stack(space, tid, &snapshot, WALK_RESTING);
}

/* A few bytes can unpack to gigabytes. */
static void limit_temporary_files(void)
{
    setenv("TMPDIR", ROOT "/tmp", 1);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MOST_UNPACKED_BYTES, MOST_UNPACKED_BYTES});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    limit_temporary_files();
    SCOPED(close_fd) int fd = write_input(ROOT "/core", data, size);
    struct error err = {0};
    struct core_file_search search = {find_nothing, .root_fd = module_in_root(fd).root_fd};
    struct target *target = core_target_open(ROOT "/core", search, &err);
    require(target || *err.message);
    if (!target)
        return 0;
    struct unwinder *unwinder =
        unwinder_create(&(struct unwind_host){target, on_module_found, on_module_loaded, .context = target});
    struct address_space *space = address_space_create(unwinder, target->core->pid, 0);
    target->read_mappings(address_space_process(space), check_mapping, &(uint64_t){0});
    size_t count;
    SCOPED(free_memory) pid_t *tids = target->list_threads(target, target->core->pid, &count);
    require(count > 0);
    for (size_t i = 0; i < MIN(count, MOST_THREADS); i++)
        examine_thread(target, space, tids[i]);
    address_space_destroy(space);
    unwinder_destroy(unwinder);
    core_target_close(target);
    return 0;
}
