#include "sampler/sample_queue.h"

#include <stdlib.h>

static size_t size_of(const struct dispatch *dispatch)
{
    return sizeof *dispatch + snapshot_size(&dispatch->snapshot) + dispatch->depth * sizeof *dispatch->frames;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    snapshot_clear(&dispatch->snapshot);
    free(dispatch->visits);
    free(dispatch->frames);
    free(dispatch);
}

void dispatches_add(struct dispatches *dispatches, struct dispatch *dispatch)
{
    pthread_mutex_lock(&dispatches->lock);
    *(dispatches->first ? &dispatches->last->next : &dispatches->first) = dispatch;
    dispatches->last = dispatch;
    dispatches->bytes += size_of(dispatch);
    pthread_mutex_unlock(&dispatches->lock);
}

struct dispatch *dispatches_take(struct dispatches *dispatches)
{
    pthread_mutex_lock(&dispatches->lock);
    struct dispatch *dispatch = dispatches->first;
    if (dispatch) {
        dispatches->first = dispatch->next;
        dispatches->bytes -= size_of(dispatch);
    }
    pthread_mutex_unlock(&dispatches->lock);
    return dispatch;
}
