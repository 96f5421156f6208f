#include "target/core/core_target.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "target/core/core.h"
#include "target/core/unpack.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { MAX_VDSO_BYTES = 1 << 20 };

/* A core does not say which signals had handlers. Taking these usual ones for granted keeps a wait that a
 * handler could end from counting as a proved hang. */
enum { PRESUMED_HANDLERS = 1 << (SIGINT - 1) | 1 << (SIGTERM - 1) };

static struct core *core_of(struct target *target)
{
    return (struct core *)target;
}

static size_t read_memory(struct target *target, UNUSED pid_t pid, UNUSED pid_t tid, uint64_t address,
                          void *buffer, size_t size)
{
    SCOPED(free_memory) void *discarded = buffer ? NULL : reallocate(NULL, size, 1);
    return core_read_memory(core_of(target), address, buffer ?: discarded, size);
}

static void read_pieces(struct target *target, UNUSED pid_t pid, UNUSED pid_t tid,
                        struct memory_piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pieces[i].is_read = core_read_memory(core_of(target), pieces[i].address, pieces[i].buffer,
                                             pieces[i].size) == pieces[i].size;
}

/* The kernel lists shared anonymous memory as a file too. A program's own data is private. */
static enum memory_sharing memory_sharing(struct target *target, UNUSED pid_t pid, UNUSED pid_t tid,
                                          uint64_t address, UNUSED pid_t other_tid)
{
    struct core *core = core_of(target);
    const struct listed_mapping *mapping = mapping_table_find(&core->mappings, address);
    unsigned char buffer[MAX_SIGNATURE_BYTES];
    if (!mapping || core->facts.lacks_file_list)
        return SHARING_UNKNOWN;
    return !mapping->entry.inode || core_read_elf_start(core, mapping->entry.header_address, buffer).size > 0
               ? SHARING_PRIVATE
               : SHARING_UNKNOWN;
}

static pid_t inner_pid_of(const struct core *core)
{
    const struct core_thread *leader = core_thread_of(core, core->facts.pid);
    return leader ? leader->inner_tid : core->has_own_pids ? 0 : core->facts.pid;
}

static struct target_process *open_process(struct target *target, pid_t pid)
{
    const struct core *core = core_of(target);
    struct target_process process = {target,
                                     pid,
                                     .tid = pid,
                                     .inner_pid = inner_pid_of(core),
                                     .uid = core->facts.uid,
                                     .program_code = core->entry_point,
                                     .answers_queries = true};
    return duplicate(&process, sizeof process);
}

static void close_process(struct target_process *process)
{
    free(process);
}

static enum target_outcome read_mappings(struct target_process *process, map_visitor *visit, void *context)
{
    mapping_table_visit_code(&core_of(process->target)->mappings, visit, context);
    return TARGET_DONE;
}

static enum map_answer query_mapping(struct target_process *process, uint64_t address,
                                     struct map_entry *entry)
{
    const struct listed_mapping *mapping = mapping_table_find(&core_of(process->target)->mappings, address);
    if (!mapping)
        return MAP_ABSENT;
    *entry = mapping->entry;
    return mapping->executable ? MAP_CODE : MAP_DATA;
}

static bool find_program(struct target_process *process, struct map_entry *entry)
{
    struct map_entry found;
    if (query_mapping(process, process->program_code, &found) == MAP_ABSENT || !found.inode)
        return false;
    *entry = found;
    entry->path = text_copy(found.path);
    return true;
}

static bool has_executed(struct target_process *process)
{
    return !(core_of(process->target)->stat.flags & THREAD_FORKED_WITHOUT_EXEC);
}

static bool mapping_path_differs(UNUSED struct target_process *process, UNUSED const struct map_entry *entry)
{
    return false;
}

static enum target_outcome open_mapped_file(struct target_process *process, const struct map_entry *entry,
                                            int *fd)
{
    const struct elf_file *file = core_file_behind(core_of(process->target), entry);
    *fd = file ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
    return *fd < 0 ? TARGET_GONE : TARGET_DONE;
}

static enum file_obstacle file_obstacle(UNUSED struct target_process *process,
                                        UNUSED const struct map_entry *entry)
{
    return OBSTACLE_NO_MATCH;
}

/* The core's own: it may be from another kernel than ours. */
static int open_vdso(struct target_process *process)
{
    const struct core *core = core_of(process->target);
    SCOPED(free_memory) void *image = reallocate(NULL, MAX_VDSO_BYTES, 1);
    size_t size = core_read_stored(core, core->vdso, image, MAX_VDSO_BYTES);
    SCOPED(close_fd) int fd = memfd_create("vdso", MFD_CLOEXEC);
    return write(fd, image, size) == (ssize_t)size ? take_fd(&fd) : -1;
}

static int open_root(UNUSED struct target_process *process)
{
    return open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static pid_t *list_processes(struct target *target, size_t *count)
{
    *count = 1;
    return duplicate(&target->core->pid, sizeof(pid_t));
}

/* A main thread that has exited is in no core, but still stands for its process. */
static bool is_known(const struct core *core, pid_t tid)
{
    return tid == core->facts.pid || core_thread_of(core, tid);
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static pid_t *list_threads(struct target *target, pid_t pid, size_t *count)
{
    const struct core *core = core_of(target);
    *count = is_known(core, pid) ? core->thread_count : 0;
    pid_t *tids = allocate(*count, sizeof *tids);
    for (size_t i = 0; i < *count; i++)
        tids[i] = core->threads[i].tid;
    sort(tids, *count, sizeof *tids, compare_ids);
    return tids;
}

static bool thread_stat(struct target *target, pid_t pid, pid_t tid, struct thread_stat *stat)
{
    struct core *core = core_of(target);
    if (!is_known(core, pid) || !is_known(core, tid))
        return false;
    const struct core_thread *thread = core_thread_of(core, tid);
    *stat = core->stat;
    stat->state = !thread ? 'Z' : core_thread_is_blocked(core, thread, &(struct blocked_at){0}) ? 'S' : 'R';
    if (tid != core->facts.pid)
        memset(stat->name, 0, sizeof stat->name);
    return true;
}

static bool thread_status(struct target *target, pid_t pid, pid_t tid, struct thread_status *status)
{
    const struct core *core = core_of(target);
    struct thread_stat stat;
    *status = (struct thread_status){0};
    if (!thread_stat(target, pid, tid, &stat))
        return false;
    *status = (struct thread_status){.state = stat.state,
                                     .pid = core->facts.pid,
                                     .parent = stat.parent,
                                     .thread_count = (unsigned)core->thread_count,
                                     .namespace_depth = core->has_own_pids,
                                     .tids = {tid},
                                     .inner_pid = inner_pid_of(core),
                                     .caught_signals = PRESUMED_HANDLERS};
    memcpy(status->name, stat.name, sizeof status->name);
    const struct core_thread *thread = core_thread_of(core, tid);
    if (thread && core->has_own_pids)
        status->tids[1] = thread->inner_tid;
    return true;
}

/* Times that never change show that a thread has not run. */
static bool thread_times(struct target *target, UNUSED pid_t pid, pid_t tid, struct sched_times *times)
{
    *times = (struct sched_times){.timeslices = 1};
    return is_known(core_of(target), tid);
}

static enum call_answer thread_call(struct target *target, UNUSED pid_t pid, pid_t tid,
                                    struct blocked_at *blocked)
{
    const struct core_thread *thread = core_thread_of(core_of(target), tid);
    return thread && core_thread_is_blocked(core_of(target), thread, blocked) ? CALL_BLOCKED
                                                                              : CALL_NOT_BLOCKED;
}

/* The rest is what only the kernel knew. */

static char *kernel_stack(UNUSED struct target *target, UNUSED pid_t pid, UNUSED pid_t tid)
{
    return NULL;
}

static bool is_frozen(UNUSED struct target *target, UNUSED const struct thread_status *process)
{
    return false;
}

static uint64_t namespace_of(UNUSED struct target *target, UNUSED pid_t tid, UNUSED enum namespace_kind kind)
{
    return 0;
}

static bool identify_descriptor(UNUSED struct target *target, UNUSED pid_t pid, UNUSED pid_t tid,
                                UNUSED int fd, UNUSED struct open_file *file)
{
    return false;
}

static bool descriptor_info(UNUSED struct target *target, UNUSED pid_t tid, UNUSED int fd,
                            struct descriptor_info *info)
{
    *info = (struct descriptor_info){0};
    return false;
}

static bool visit_descriptors(UNUSED struct target *target, UNUSED pid_t pid, UNUSED uint64_t deadline_ns,
                              UNUSED descriptor_visitor *visit, UNUSED void *context)
{
    return false;
}

static bool hides_descriptors(UNUSED struct target *target, UNUSED pid_t pid)
{
    return true;
}

static void visit_sockets(UNUSED struct target *target, UNUSED pid_t tid,
                          UNUSED enum socket_protocol protocol, UNUSED socket_visitor *visit,
                          UNUSED void *context)
{
}

static uint64_t mount_device(UNUSED struct target *target, UNUSED pid_t tid, UNUSED uint64_t mount_id)
{
    return 0;
}

static struct file_lock *list_file_locks(UNUSED struct target *target, size_t *count)
{
    *count = 0;
    return NULL;
}

/* No snapshot of a core brings maps, so there are none to decode. */
static const struct target operations = {
    .read_memory = read_memory,
    .read_pieces = read_pieces,
    .read_resident = read_memory,
    .read_resident_pieces = read_pieces,
    .memory_sharing = memory_sharing,
    .open_process = open_process,
    .close_process = close_process,
    .read_mappings = read_mappings,
    .query_mapping = query_mapping,
    .find_program = find_program,
    .has_executed = has_executed,
    .mapping_path_differs = mapping_path_differs,
    .open_mapped_file = open_mapped_file,
    .file_obstacle = file_obstacle,
    .open_vdso = open_vdso,
    .open_root = open_root,
    .list_processes = list_processes,
    .list_threads = list_threads,
    .thread_status = thread_status,
    .thread_stat = thread_stat,
    .thread_times = thread_times,
    .thread_call = thread_call,
    .kernel_stack = kernel_stack,
    .is_frozen = is_frozen,
    .namespace_of = namespace_of,
    .identify_descriptor = identify_descriptor,
    .descriptor_info = descriptor_info,
    .visit_descriptors = visit_descriptors,
    .hides_descriptors = hides_descriptors,
    .visit_sockets = visit_sockets,
    .mount_device = mount_device,
    .list_file_locks = list_file_locks,
};

static bool open_file(struct core *core, const char *path, struct error *err)
{
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "cannot open %s", path);
    core->facts.written_ns = timespec_to_ns(status.st_mtim);
    core->facts.is_piped = !S_ISREG(status.st_mode);
    core->facts.uid = status.st_uid;
    if ((core->fd = core_unpack(fd, path, err)) < 0)
        return false;
    if (fstat(core->fd, &status) < 0)
        return fail_errno(err, "cannot read %s", path);
    core->facts.size = (uint64_t)status.st_size;
    return true;
}

struct target *core_target_open(const char *path, struct core_file_search search, struct error *err)
{
    struct core *core = NEW(struct core);
    *core = (struct core){operations, .fd = -1, .search = search, .page_size = (uint64_t)getpagesize()};
    core->operations.core = &core->facts;
    if (!open_file(core, path, err) || !core_read_headers(core, path, err)) {
        core_target_close(&core->operations);
        return NULL;
    }
    core_list_mappings(core);
    core_examine_threads(core);
    core_examine_signal(core);
    return &core->operations;
}

void core_target_close(struct target *target)
{
    struct core *core = core_of(target);
    for (size_t i = 0; i < core->facts.file_count; i++) {
        free(core->facts.files[i].path);
        free(core->facts.files[i].build_id);
        free(core->facts.files[i].found_at);
        elf_file_close(core->sources[i].elf);
    }
    free(core->facts.files);
    free(core->facts.command_line);
    free(core->sources);
    mapping_table_clear(&core->mappings);
    free(core->file_note);
    free(core->ranges);
    intern_clear(&core->tids);
    free(core->threads);
    free(core->segments);
    close_fd(&core->fd);
    free(core);
}
