#include "sampler/sample_queue.h"

#include <stdlib.h>
#include <string.h>

static size_t size_of(const struct raw_sample *sample)
{
    return sizeof *sample + snapshot_size(&sample->snapshot) + sample->depth * sizeof *sample->frames;
}

bool raw_sample_read_kernel_stack(struct raw_sample *sample)
{
    const struct thread_files *files = &sample->thread->files;
    char *whole = proc_kernel_stack_text(files->pid, files->tid);
    char *text = whole ?: proc_wait_channel(files->pid, files->tid);
    sample->kernel = (struct kernel_stack){text, text ? strlen(text) + 1 : 0, .is_text = true};
    return whole;
}

bool raw_sample_has_moved(const struct raw_sample *sample)
{
    struct sched_times times;
    return !sample->is_from_core && (!thread_files_times(&sample->thread->files, &times) ||
                                     !sched_times_equal(&times, &sample->observation.times));
}

void raw_sample_clear(struct raw_sample *sample)
{
    snapshot_clear(&sample->snapshot);
    free(sample->kernel.bytes);
    free(sample->visits);
    free(sample->frames);
}

void raw_sample_destroy(struct raw_sample *sample)
{
    raw_sample_clear(sample);
    free(sample);
}

void sample_queue_add(struct sample_queue *queue, struct raw_sample *sample)
{
    sample->next = NULL;
    pthread_mutex_lock(&queue->lock);
    *(queue->first ? &queue->last->next : &queue->first) = sample;
    queue->last = sample;
    queue->bytes += size_of(sample);
    pthread_mutex_unlock(&queue->lock);
}

struct raw_sample *sample_queue_take(struct sample_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct raw_sample *sample = queue->first;
    if (sample) {
        queue->first = sample->next;
        queue->bytes -= size_of(sample);
    }
    pthread_mutex_unlock(&queue->lock);
    return sample;
}
