#include "sampler/sample_queue.h"

#include <stdlib.h>

static size_t size_of(const struct raw_sample *sample)
{
    return sizeof *sample + snapshot_size(&sample->snapshot) + sample->depth * sizeof *sample->frames;
}

void raw_sample_destroy(struct raw_sample *sample)
{
    snapshot_clear(&sample->snapshot);
    free(sample->visits);
    free(sample->frames);
    free(sample);
}

void sample_queue_add(struct sample_queue *queue, struct raw_sample *sample)
{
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
