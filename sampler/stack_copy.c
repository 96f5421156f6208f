#include "sampler/stack_copy.h"

#include "arch/registers.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "target/live/maps.h"
#include "target/live/memory.h"
#include "target/live/residency.h"

#include <assert.h>
#include <string.h>

enum {
    MOST_SIGNAL_STACKS = 4,
    MOST_FP_LINKS = 4096,
    BELOW_FP_BYTES = 2048,      /* the rest of the frame that a frame pointer points into */
    MOST_MAPS_BYTES = 96 << 10, /* about 1,000 mappings, and half a millisecond */
    LARGEST_EXTRA = 64 << 10,
};

/* What is known of a range beforehand. */
enum range_origin {
    RANGE_WALKED,  /* it is part of one stack */
    RANGE_GUESSED, /* the anchor is in a stack, whose end is unknown */
    RANGE_NEEDED,  /* a walk wants the anchor's page, so the program has touched that */
    RANGE_POSSIBLE /* the anchor may be any number */
};

struct stack_range {
    uint64_t anchor; /* an address in it, which selects the mapping */
    struct address_range range;
    enum range_origin origin;
};

/* What the worker gets. */
struct copy_job {
    struct stack_reader reader;
    struct stack_extent extent;
    struct stack_range wanted[1 + EXTRA_RANGES];
    size_t wanted_count;
    bool only_measures;
    size_t measured;
    struct snapshot snapshot;
};

static uint64_t page_of(uint64_t address)
{
    return address / (uint64_t)getpagesize();
}

static uint64_t page_address(uint64_t page)
{
    return page * (uint64_t)getpagesize();
}

static void narrow(struct address_range *range, uint64_t start, uint64_t end)
{
    *range = (struct address_range){MAX(range->start, start), MIN(range->end, end)};
}

static enum map_answer narrow_to_mapping(const struct stack_reader *reader, struct stack_range *stack,
                                         enum map_answer (*ask)(int, uint64_t, struct map_entry *))
{
    struct map_entry mapping;
    errno = 0;
    SCOPED(mm_file_release) int maps_fd = mm_file_get(reader->pid, reader->tid, MM_MAPS);
    enum map_answer answer = ask(maps_fd, stack->anchor, &mapping);
    if (answer == MAP_DATA || answer == MAP_CODE)
        narrow(&stack->range, mapping.start, mapping.end);
    return answer == MAP_UNANSWERED && errno == ESRCH ? MAP_ABSENT : answer;
}

/* Narrows the range, and gives a flag for each of its pages: whether it may be read. NULL if none may. */
static bool *find_readable_pages(const struct stack_reader *reader, struct stack_range *stack)
{
    struct address_range *range = &stack->range;
    enum map_answer answer =
        stack->origin == RANGE_WALKED ? MAP_DATA : narrow_to_mapping(reader, stack, maps_query);
    if (answer == MAP_ABSENT || stack->anchor < range->start || stack->anchor >= range->end ||
        timed_task_is_abandoned())
        return NULL;
    size_t count = page_of(range->end - 1) - page_of(range->start) + 1;
    SCOPED(free_memory) bool *resident = reallocate(NULL, count, sizeof *resident);
    /* Resident pages are harmless to read, so a kernel without queries is spared the search of the maps. */
    if (pages_resident(reader->pid, reader->tid, range->start, count, resident))
        return TAKE(resident);
    if (stack->origin == RANGE_NEEDED)
        narrow(range, 0, page_address(page_of(stack->anchor) + 1));
    bool is_bounded = stack->origin != RANGE_GUESSED || answer != MAP_UNANSWERED ||
                      narrow_to_mapping(reader, stack, maps_search) >= MAP_DATA;
    return is_bounded && stack->origin != RANGE_POSSIBLE ? TAKE(resident) : NULL;
}

/* Like find_readable_pages(). A missing anchor may only mean that our descriptors date from before an exec.
 */
static bool *find_pages_afresh(const struct stack_reader *reader, struct stack_range *stack)
{
    struct stack_range wanted = *stack;
    bool *readable = find_readable_pages(reader, stack);
    if (stack->origin == RANGE_POSSIBLE || timed_task_is_abandoned() ||
        (readable && readable[page_of(stack->anchor) - page_of(stack->range.start)]))
        return readable;
    free(readable);
    mm_files_close(reader->pid);
    *stack = wanted;
    return find_readable_pages(reader, stack);
}

/* The end of the run of pages that are as readable, or unreadable, as the one at `address`. */
static uint64_t run_end(struct address_range range, const bool *readable, uint64_t address)
{
    uint64_t first = page_of(range.start), page = page_of(address);
    while (page < page_of(range.end - 1) && readable[page + 1 - first] == readable[page - first])
        page++;
    return MIN(page_address(page + 1), range.end);
}

static void add_copy(struct copy_job *job, uint64_t start, uint64_t end)
{
    if (timed_task_is_abandoned())
        return;
    struct memory_copy copy = {.address = start, .bytes = reallocate(NULL, end - start, 1)};
    /* The other steps can wait only for the mmap lock, which blocks the whole process. This can wait for a
     * page of this thread's stack, and then the others can still be read. */
    timed_task_set_tid(job->reader.tid);
    copy.size = memory_read_blocking(job->reader.tid, start, copy.bytes, end - start);
    timed_task_set_tid(0);
    *APPEND(job->snapshot.copies, job->snapshot.copy_count) = copy;
}

static void copy_range(struct copy_job *job, struct stack_range stack)
{
    SCOPED(free_memory) bool *readable = find_pages_afresh(&job->reader, &stack);
    for (uint64_t start = stack.range.start, end; readable && start < stack.range.end; start = end) {
        end = run_end(stack.range, readable, start);
        if (readable[page_of(start) - page_of(stack.range.start)])
            add_copy(job, start, end);
    }
}

static void copy_from_sp(struct copy_job *job, uint64_t sp)
{
    struct address_range range = {excess(sp, arch_red_zone), stack_extent_end(&job->extent, sp)};
    enum range_origin origin = stack_extent_knows(&job->extent, sp) ? RANGE_WALKED : RANGE_GUESSED;
    copy_range(job, (struct stack_range){sp, range, origin});
}

static void copy_stack(struct copy_job *job)
{
    const struct snapshot *snapshot = &job->snapshot;
    uint64_t sp = snapshot->registers.sp;
    copy_from_sp(job, sp);
    if (stack_extent_knows(&job->extent, sp))
        return;
    for (size_t i = 0, found = 0; i < snapshot->copy_count && found < MOST_SIGNAL_STACKS; i++) {
        if (arch_find_interrupted_sp(&snapshot->copies[i], &sp) && !snapshot_find(snapshot, sp, 1, 0)) {
            copy_from_sp(job, sp);
            found++;
        }
    }
}

struct snapshot_job {
    struct copy_job copy;
    enum maps_choice maps;
    struct python_capture python;
    struct library_list libraries; /* last, since only its used part is handed over */
};

static_assert(sizeof(struct snapshot_job) <= TIMED_TASK_DATA_SIZE, "a timed task must hold all of it");

static void take_snapshot(void *data)
{
    struct snapshot_job *job = data;
    const struct stack_reader *reader = &job->copy.reader;
    struct snapshot *snapshot = &job->copy.snapshot;
    timed_task_set_tid(0);
    copy_stack(&job->copy);
    snapshot->heap_frames = (struct heap_frames *)python_capture_run(&job->python, snapshot);
    check_libraries(reader->pid, reader->tid, &job->libraries, snapshot);
    bool with_maps = job->maps == WITH_MAPS || (job->maps == WITH_MAPS_IF_CHANGED && snapshot->changed_end);
    if (with_maps && !timed_task_is_abandoned()) {
        SCOPED(close_fd) int fd = maps_open(reader->tid);
        snapshot->maps = maps_read(fd, MOST_MAPS_BYTES);
    }
}

static void copy_wanted(void *data)
{
    struct copy_job *job = data;
    timed_task_set_tid(0);
    for (size_t i = 0; i < job->wanted_count && !timed_task_is_abandoned(); i++)
        copy_range(job, job->wanted[i]);
}

static void read_wanted(void *data)
{
    struct copy_job *job = data;
    timed_task_set_tid(0);
    SCOPED(free_memory) bool *readable = find_pages_afresh(&job->reader, job->wanted);
    struct address_range range = job->wanted->range;
    if (!readable || !readable[0])
        return;
    job->measured = run_end(range, readable, range.start) - range.start;
    if (!job->only_measures)
        add_copy(job, range.start, range.start + job->measured);
}

static void discard_copies(void *data)
{
    snapshot_clear(&((struct copy_job *)data)->snapshot);
}

/* `size` is that of the data, which begins with the job. */
static bool run_job(void (*run)(void *data), struct copy_job *job, size_t size)
{
    struct timed_task task = {run, discard_copies, job->reader.pid, job->reader.tid, job->reader.timeout_ns};
    return timed_task_run(&task, job, size);
}

bool stack_copy(const struct stack_reader *reader, const struct stack_extent *extent,
                struct known_libraries *libraries, enum maps_choice maps, const struct python_capture *python,
                struct snapshot *snapshot)
{
    struct snapshot_job job;
    job.copy = (struct copy_job){.reader = *reader, .extent = *extent, .snapshot = *snapshot};
    job.python = *python;
    job.maps = known_libraries_copy(libraries, &job.libraries) || maps == WITHOUT_MAPS ? maps : WITH_MAPS;
    if (!run_job(take_snapshot, &job.copy,
                 offsetof(struct snapshot_job, libraries) + library_list_size(&job.libraries)))
        return false;
    *snapshot = job.copy.snapshot;
    return true;
}

struct batch_job {
    pid_t pid;
    size_t count;
    struct batched_stack stacks[MOST_BATCHED_STACKS];
};

static void copy_batch(void *data)
{
    struct batch_job *batch = data;
    for (size_t i = 0; i < batch->count && !timed_task_is_abandoned(); i++) {
        struct batched_stack *stack = &batch->stacks[i];
        struct copy_job job = {.reader = {.pid = batch->pid, .tid = stack->tid},
                               .snapshot.registers.sp = stack->sp};
        timed_task_set_tid(0);
        copy_stack(&job);
        stack->copies = job.snapshot.copies;
        stack->copy_count = job.snapshot.copy_count;
    }
}

static void discard_batch(void *data)
{
    const struct batch_job *batch = data;
    for (const struct batched_stack *stack = batch->stacks; stack < batch->stacks + batch->count; stack++)
        snapshot_clear(&(struct snapshot){.copies = stack->copies, .copy_count = stack->copy_count});
}

bool stack_copy_batch(pid_t pid, uint64_t timeout_ns, struct batched_stack *stacks, size_t count)
{
    struct batch_job batch = {.pid = pid, .count = count};
    memcpy(batch.stacks, stacks, count * sizeof *stacks);
    struct timed_task task = {copy_batch, discard_batch, pid, stacks->tid, timeout_ns};
    if (!timed_task_run(&task, &batch, sizeof batch))
        return false;
    memcpy(stacks, batch.stacks, count * sizeof *stacks);
    return true;
}

/* The first frame pointer that leads out of the snapshot, as from Go's system stack to the goroutine's; or 0.
 */
static uint64_t follow_frame_pointers(const struct snapshot *snapshot)
{
    uint64_t fp = arch_frame_pointer(&snapshot->registers);
    for (int links = 0; links < MOST_FP_LINKS; links++) {
        const struct memory_copy *copy = snapshot_find(snapshot, fp, sizeof fp, 0);
        if (!copy)
            return fp;
        memcpy(&fp, copy->bytes + (fp - copy->address), sizeof fp);
    }
    return 0;
}

bool stack_copy_others(const struct stack_reader *reader, const struct stack_extent *extent,
                       struct snapshot *snapshot)
{
    struct copy_job job = {.reader = *reader};
    uint64_t fp = follow_frame_pointers(snapshot);
    if (fp)
        job.wanted[job.wanted_count++] = (struct stack_range){
            fp, {excess(fp, BELOW_FP_BYTES), stack_extent_end(extent, fp)}, RANGE_POSSIBLE};
    for (size_t i = 0; i < EXTRA_RANGES; i++) {
        struct address_range range = {extent->extra[i][0], extent->extra[i][1]};
        uint64_t size = range.end - range.start;
        if (size > 0 && size <= LARGEST_EXTRA && !snapshot_find(snapshot, range.start, size, 0))
            job.wanted[job.wanted_count++] = (struct stack_range){range.start, range, RANGE_NEEDED};
    }
    if (job.wanted_count > 0 && !run_job(copy_wanted, &job, sizeof job))
        return false;
    for (size_t i = 0; i < job.snapshot.copy_count; i++)
        *APPEND(snapshot->copies, snapshot->copy_count) = job.snapshot.copies[i];
    free(job.snapshot.copies);
    return true;
}

size_t stack_read(const struct stack_reader *reader, uint64_t address, void *buffer, size_t size)
{
    struct copy_job job = {
        .reader = *reader,
        .wanted = {{address, {address, address + size}, RANGE_NEEDED}},
        .only_measures = !buffer,
    };
    if (!run_job(read_wanted, &job, sizeof job))
        return 0;
    if (job.snapshot.copy_count > 0) {
        job.measured = job.snapshot.copies->size;
        memcpy(buffer, job.snapshot.copies->bytes, job.measured);
    }
    snapshot_clear(&job.snapshot);
    return job.measured;
}
