#include "diagnose/go/stacks.h"

#include "base/clock.h"
#include "base/memory.h"

enum { BATCH_GOROUTINES = 200, BATCH_BYTES = 512 << 10, ATTEMPTS = 4, MOST_COPY_BYTES = 256 << 10 };
/* A goroutine can leave a system call and enter another with no change in its g, so it gets more copies. That
 * costs little: each such goroutine takes a thread. */
enum { COPIES_AT_REST = 2, COPIES_IN_SYSCALL = 8 };

struct stack_reader {
    const struct go_scheduler *scheduler;
    struct go_walker *walker;
    uint64_t deadline_ns;
    goroutine_visitor *visit;
    void *context;
    bool is_incomplete;

    struct goroutine pending[BATCH_GOROUTINES]; /* as last seen */
    size_t pending_count;
    struct memory_piece *pieces;
    size_t piece_count;
    unsigned char *bytes; /* of the pieces */
    size_t capacity;
};

static void add_piece(struct stack_reader *reader, uint64_t address, size_t size)
{
    *APPEND(reader->pieces, reader->piece_count) = (struct memory_piece){address, .size = size};
}

static void read_pieces(struct stack_reader *reader)
{
    const struct go_process *process = &reader->scheduler->process;
    size_t size = 0;
    for (size_t i = 0; i < reader->piece_count; i++)
        size += reader->pieces[i].size;
    if (size > reader->capacity)
        reader->bytes = reallocate(reader->bytes, reader->capacity = size, 1);
    for (size_t i = 0, used = 0; i < reader->piece_count; used += reader->pieces[i++].size)
        reader->pieces[i].buffer = reader->bytes + used;
    process->target->read_resident_pieces(process->target, process->pid, process->tid, reader->pieces,
                                          reader->piece_count);
}

static bool decode(const struct stack_reader *reader, const struct memory_piece *piece,
                   struct goroutine *goroutine)
{
    return piece->is_read &&
           goroutine_decode(&reader->scheduler->layout, piece->address, piece->buffer, goroutine);
}

static size_t copy_count(const struct goroutine *goroutine)
{
    return goroutine->status == GOROUTINE_IN_SYSCALL ? COPIES_IN_SYSCALL : COPIES_AT_REST;
}

/* 0 for a stack that is walked in place. */
static size_t copy_size(const struct goroutine *goroutine)
{
    uint64_t size = goroutine->stack_end - goroutine->sp;
    return size <= MOST_COPY_BYTES ? size : 0;
}

static bool is_same_walk(const struct walk *a, const struct walk *b)
{
    return a->end == b->end && a->depth == b->depth &&
           memcmp(a->frames, b->frames, a->depth * sizeof *a->frames) == 0;
}

static bool is_still_unmoved(const struct stack_reader *reader, const struct goroutine *goroutine)
{
    const struct go_process *process = &reader->scheduler->process;
    unsigned char g[MOST_G_BYTES];
    struct memory_piece piece = {goroutine->address, g, reader->scheduler->layout.size, false};
    struct goroutine now;
    process->target->read_resident_pieces(process->target, process->pid, process->tid, &piece, 1);
    return decode(reader, &piece, &now) && goroutine_is_unmoved(goroutine, &now);
}

/* For a stack that is large, is damaged, or goes on in C. It compares repeated walks instead of copies. */
static bool visit_in_place(struct stack_reader *reader, const struct goroutine *goroutine)
{
    struct walk first = go_walk_in_place(reader->walker, goroutine);
    SCOPED(free_memory) struct frame *frames = duplicate(first.frames, first.depth * sizeof *frames);
    first.frames = frames;
    for (size_t i = 1; i < copy_count(goroutine); i++) {
        if (!is_still_unmoved(reader, goroutine))
            return false;
        struct walk again = go_walk_in_place(reader->walker, goroutine);
        if (!is_same_walk(&first, &again))
            return false;
    }
    if (!is_still_unmoved(reader, goroutine))
        return false;
    reader->visit(reader->context, goroutine, &first);
    return true;
}

/* `pieces` are a g, then pairs of a stack and a g. False if it has moved; `goroutine` is then the latest. */
static bool visit_if_unmoved(struct stack_reader *reader, struct goroutine *goroutine,
                             const struct memory_piece *pieces)
{
    struct goroutine planned = *goroutine, first;
    bool is_unmoved = decode(reader, pieces, &first) && first.status == planned.status &&
                      first.sp == planned.sp && first.stack_end == planned.stack_end;
    bool has_copies = true, are_equal = true;
    for (size_t i = 0; i < copy_count(&planned); i++) {
        const struct memory_piece *stack = &pieces[1 + 2 * i];
        struct goroutine later;
        bool is_decoded = decode(reader, stack + 1, &later);
        *goroutine = is_decoded ? later : *goroutine;
        is_unmoved = is_unmoved && is_decoded && goroutine_is_unmoved(&first, &later);
        has_copies &= stack->is_read;
        are_equal = are_equal && has_copies && memcmp(stack->buffer, pieces[1].buffer, stack->size) == 0;
    }
    if (!is_unmoved)
        return false;
    struct walk walk = {.end = WALK_NO_RULE};
    if (are_equal)
        walk = go_walk_copy(reader->walker, &first, (struct bytes){pieces[1].buffer, .size = pieces[1].size});
    if (first.sp && walk.end != WALK_ROOT)
        return (!has_copies || are_equal) && visit_in_place(reader, &first);
    reader->visit(reader->context, &first, &walk);
    return true;
}

static void visit_as_running(struct stack_reader *reader, const struct goroutine *seen)
{
    struct goroutine running = {seen->address, seen->id, seen->creator_pc, seen->start_pc,
                                .status = GOROUTINE_RUNNING};
    reader->visit(reader->context, &running, &(struct walk){.end = WALK_NO_RULE});
}

static void keep_pending(struct stack_reader *reader, const struct goroutine *goroutine)
{
    if (goroutine->status == GOROUTINE_RUNNING)
        visit_as_running(reader, goroutine);
    else if (goroutine_is_alive(goroutine))
        reader->pending[reader->pending_count++] = *goroutine;
}

static bool has_time(struct stack_reader *reader)
{
    bool is_late = monotonic_ns() >= reader->deadline_ns;
    reader->is_incomplete |= is_late;
    return !is_late;
}

/* Plans the reads for as many of them as one batch has room for, and gives that number. */
static size_t add_stack_pieces(struct stack_reader *reader, const struct goroutine *goroutines, size_t count)
{
    size_t g_size = reader->scheduler->layout.size, taken = 0;
    reader->piece_count = 0;
    for (size_t bytes = 0; taken < count && bytes < BATCH_BYTES; taken++) {
        const struct goroutine *each = &goroutines[taken];
        add_piece(reader, each->address, g_size);
        for (size_t i = 0; i < copy_count(each); i++) {
            add_piece(reader, each->sp, copy_size(each));
            add_piece(reader, each->address, g_size);
            bytes += copy_size(each);
        }
    }
    return taken;
}

/* Those that have moved stay pending. */
static void try_pending(struct stack_reader *reader)
{
    size_t count = reader->pending_count;
    reader->pending_count = 0;
    for (size_t i = 0, read_end = 0, piece = 0; i < count && has_time(reader); i++) {
        if (i == read_end) {
            read_end += add_stack_pieces(reader, reader->pending + i, count - i);
            read_pieces(reader);
            piece = 0;
        }
        struct goroutine goroutine = reader->pending[i];
        const struct memory_piece *pieces = &reader->pieces[piece];
        piece += 1 + 2 * copy_count(&goroutine);
        if (!pieces->is_read)
            reader->is_incomplete = true;
        else if (!visit_if_unmoved(reader, &goroutine, pieces))
            keep_pending(reader, &goroutine);
    }
}

static void visit_batch(struct stack_reader *reader, const uint64_t *gs, size_t count)
{
    reader->piece_count = reader->pending_count = 0;
    /* The list is lengthened before its new entry is written. */
    for (size_t i = 0; i < count; i++)
        if (gs[i])
            add_piece(reader, gs[i], reader->scheduler->layout.size);
    read_pieces(reader);
    for (size_t i = 0; i < reader->piece_count; i++) {
        struct goroutine goroutine;
        if (decode(reader, &reader->pieces[i], &goroutine))
            keep_pending(reader, &goroutine);
        else
            reader->is_incomplete = true;
    }
    for (int attempt = 0; attempt < ATTEMPTS && reader->pending_count > 0; attempt++)
        try_pending(reader);
    for (size_t i = 0; i < reader->pending_count; i++)
        visit_as_running(reader, &reader->pending[i]);
}

bool visit_goroutines(const struct go_scheduler *scheduler, struct go_walker *walker, uint64_t deadline_ns,
                      goroutine_visitor *visit, void *context)
{
    struct stack_reader reader = {scheduler, walker, deadline_ns, visit, .context = context};
    size_t count;
    SCOPED(free_memory) uint64_t *gs = go_list_gs(scheduler, &count);
    for (size_t done = 0; done < count && has_time(&reader); done += BATCH_GOROUTINES)
        visit_batch(&reader, gs + done, MIN(count - done, BATCH_GOROUTINES));
    free(reader.pieces);
    free(reader.bytes);
    return gs && !reader.is_incomplete;
}
