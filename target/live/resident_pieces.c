#include "target/live/resident_pieces.h"

#include "base/memory.h"
#include "base/scope.h"
#include "target/live/memory.h"
#include "target/live/residency.h"

#include <string.h>
#include <sys/mman.h>

enum { BATCH_PIECES = 1024, BATCH_BYTES = 1 << 20, PAGES_PER_RUN = 64, KEPT_RUNS = 64 };

struct shared_batch {
    pid_t pid, tid;
    size_t count;
    struct memory_piece pieces[BATCH_PIECES]; /* whose buffers are in `bytes` */
    unsigned char bytes[BATCH_BYTES];
};

/* Asking about one page costs nearly as much as asking about its neighbours too. */
struct page_run {
    bool is_known;
    uint64_t number;
    bool resident[PAGES_PER_RUN];
};

static bool is_resident(const struct shared_batch *batch, struct page_run *runs,
                        const struct memory_piece *piece)
{
    uint64_t page_size = (uint64_t)getpagesize(), end = piece->address + piece->size;
    if (end <= piece->address)
        return false;
    for (uint64_t page = piece->address / page_size; page <= (end - 1) / page_size; page++) {
        uint64_t number = page / PAGES_PER_RUN;
        struct page_run *run = &runs[number % KEPT_RUNS];
        if (!run->is_known || run->number != number)
            pages_resident(batch->pid, batch->tid, number * PAGES_PER_RUN * page_size, PAGES_PER_RUN,
                           run->resident);
        run->is_known = true;
        run->number = number;
        if (!run->resident[page % PAGES_PER_RUN])
            return false;
    }
    return true;
}

static void read_batch(void *data)
{
    struct shared_batch *batch = *(struct shared_batch **)data;
    struct page_run runs[KEPT_RUNS] = {0};
    struct memory_piece *resident[BATCH_PIECES];
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++)
        if (is_resident(batch, runs, &batch->pieces[i]))
            resident[count++] = &batch->pieces[i];
    for (size_t done = 0; done < count; done += MOST_PIECES)
        memory_read_pieces(batch->tid, resident + done, MIN(count - done, MOST_PIECES));
}

/* A piece that is larger than any batch is taken as an empty one, which is not read. */
static void fill_batch(struct shared_batch *batch, const struct memory_piece *pieces, size_t count)
{
    size_t used = 0;
    for (batch->count = 0; batch->count < MIN(count, BATCH_PIECES); batch->count++) {
        const struct memory_piece *piece = &pieces[batch->count];
        size_t size = piece->size <= BATCH_BYTES ? piece->size : 0;
        if (size > BATCH_BYTES - used)
            break;
        batch->pieces[batch->count] = (struct memory_piece){piece->address, batch->bytes + used, size, false};
        used += size;
    }
}

static bool need_batch(struct piece_reader *reader)
{
    void *batch =
        reader->batch
            ?: mmap(NULL, sizeof *reader->batch, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    reader->batch = batch == MAP_FAILED ? NULL : batch;
    return reader->batch;
}

void piece_reader_read(struct piece_reader *reader, uint64_t timeout_ns, pid_t pid, pid_t tid,
                       struct memory_piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pieces[i].is_read = false;
    struct timed_task task = {.run = read_batch, .pid = pid, .timeout_ns = timeout_ns};
    for (size_t done = 0; done < count && need_batch(reader);) {
        struct shared_batch *batch = reader->batch;
        batch->pid = pid;
        batch->tid = tid;
        fill_batch(batch, pieces + done, count - done);
        /* A worker that was given up may yet write into its batch. */
        if (!timed_task_run_in(&reader->worker, &task, (void *)&batch, sizeof(void *)))
            return piece_reader_clear(reader);
        for (const struct memory_piece *copy = batch->pieces; copy < batch->pieces + batch->count;
             copy++, done++) {
            pieces[done].is_read = copy->is_read;
            if (copy->is_read)
                memcpy(pieces[done].buffer, copy->buffer, copy->size);
        }
    }
}

void piece_reader_clear(struct piece_reader *reader)
{
    worker_process_end(&reader->worker);
    if (reader->batch)
        munmap(TAKE(reader->batch), sizeof(struct shared_batch));
}
