#include "diagnose/thread_sets.h"

#include "base/memory.h"
#include "base/text_stream.h"

#include <stdlib.h>

void thread_group_add(struct thread_group *group, struct dump_thread *thread)
{
    *APPEND(group->threads, group->count) = thread;
}

static int compare_threads(const void *left, const void *right)
{
    const struct dump_thread *const *a = left, *const *b = right;
    return COMPARE((*a)->tid, (*b)->tid);
}

void thread_group_sort(struct thread_group *group)
{
    sort(group->threads, group->count, sizeof *group->threads, compare_threads);
}

void thread_group_clear(struct thread_group *group)
{
    free(group->threads);
}

void grouping_add(struct grouping *grouping, const void *key, size_t size, struct dump_thread *thread)
{
    bool added;
    uint32_t id = intern(&grouping->keys, key, size, &added);
    if (added)
        *APPEND(grouping->groups, grouping->count) = (struct thread_group){0};
    thread_group_add(&grouping->groups[id], thread);
}

static int largest_first(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: COMPARE(a->threads[0]->tid, b->threads[0]->tid);
}

void grouping_sort_by_size(struct grouping *grouping)
{
    sort(grouping->groups, grouping->count, sizeof *grouping->groups, largest_first);
}

void grouping_clear(struct grouping *grouping)
{
    for (size_t i = 0; i < grouping->count; i++)
        thread_group_clear(&grouping->groups[i]);
    free(grouping->groups);
    intern_clear(&grouping->keys);
}

char *thread_id_ranges(struct dump_thread *const *threads, size_t count, size_t most_ranges)
{
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    size_t first = 0;
    for (size_t ranges = 0, last; first < count && ranges < most_ranges; ranges++, first = last + 1) {
        for (last = first; last + 1 < count && threads[last + 1]->tid == threads[last]->tid + 1;)
            last++;
        fprintf(out, "%s%d", first ? ", " : "", threads[first]->tid);
        if (last > first)
            fprintf(out, "%s%d", last == first + 1 ? ", " : "-", threads[last]->tid);
    }
    fputs(first < count ? ", ..." : "", out);
    return text_stream_close(&text);
}
