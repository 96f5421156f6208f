#include "sampler/library_check.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/timed_task.h"
#include "sampler/stack_copy_size.h"
#include "target/live/maps.h"
#include "target/live/residency.h"
#include "unwind/unwind.h"

#include <libdeflate.h>
#include <limits.h>
#include <string.h>

enum {
    MOST_CHECKS_PER_STOP = 32, /* before Linux 6.11, each takes about 5 us */
    SMALLEST_PAGE_BYTES = 4096,
    REMEMBERED_PAGES = 128,
};

static uint32_t hash_of(const char *path)
{
    return libdeflate_crc32(0, path, strlen(path));
}

size_t library_list_size(const struct library_list *list)
{
    return offsetof(struct library_list, items) + list->count * sizeof *list->items;
}

static void add_library(void *context, const struct map_entry *entry)
{
    struct library_list *list = context;
    if (list->count < MOST_LISTED_LIBRARIES)
        list->items[list->count++] = (struct known_library){entry->start, entry->end, entry->inode,
                                                            (uint32_t)entry->device, hash_of(entry->path)};
}

void known_libraries_update(struct known_libraries *known, const struct address_space *space)
{
    uint64_t listed_ns = address_space_listed_ns(space);
    if (known->list && known->list->listed_ns == listed_ns)
        return;
    struct library_list list = {.listed_ns = listed_ns};
    address_space_visit_libraries(space, add_library, &list);
    SCOPED(free_memory) struct library_list *old = known->list;
    struct library_list *new = duplicate(&list, library_list_size(&list));
    pthread_rwlock_wrlock(&known->lock);
    known->list = new;
    pthread_rwlock_unlock(&known->lock);
}

void known_libraries_clear(struct known_libraries *known)
{
    free(TAKE(known->list));
}

bool known_libraries_copy(struct known_libraries *known, struct library_list *copy)
{
    copy->listed_ns = copy->count = 0;
    if (pthread_rwlock_tryrdlock(&known->lock) != 0)
        return false;
    if (known->list)
        memcpy(copy, known->list, library_list_size(known->list));
    pthread_rwlock_unlock(&known->lock);
    return true;
}

/* Those that one stop checks. */
struct chosen_libraries {
    size_t count;
    struct known_library items[MOST_CHECKS_PER_STOP];
};

static void choose_library_at(const struct library_list *list, uint64_t address,
                              struct chosen_libraries *chosen)
{
    size_t at = COUNT_LEADING(i, list->count, list->items[i].end <= address);
    if (at == list->count || address < list->items[at].start || chosen->count == MOST_CHECKS_PER_STOP)
        return;
    for (size_t i = 0; i < chosen->count; i++)
        if (chosen->items[i].start == list->items[at].start)
            return;
    chosen->items[chosen->count++] = list->items[at];
}

/* A deep stack points into the same few pages again and again, so those are searched for only once. */
static void choose_by_words(const struct library_list *list, const struct memory_copy *copy,
                            struct chosen_libraries *chosen)
{
    uint64_t low = list->items[0].start, span = list->items[list->count - 1].end - low, word;
    uint64_t seen_pages[REMEMBERED_PAGES] = {0};
    for (size_t at = -copy->address % sizeof word; at + sizeof word <= copy->size; at += sizeof word) {
        memcpy(&word, copy->bytes + at, sizeof word);
        uint64_t page = word / SMALLEST_PAGE_BYTES;
        if (word - low >= span || seen_pages[page % REMEMBERED_PAGES] == page)
            continue;
        seen_pages[page % REMEMBERED_PAGES] = page;
        choose_library_at(list, word, chosen);
    }
}

static bool differs(pid_t pid, pid_t tid, const struct known_library *library)
{
    struct map_entry now;
    SCOPED(mm_file_release) int maps_fd = mm_file_get(pid, tid, MM_MAPS);
    enum map_answer answer = maps_query(maps_fd, library->start, &now);
    if (answer != MAP_UNANSWERED)
        return answer != MAP_CODE || now.start != library->start || now.inode != library->inode ||
               (uint32_t)now.device != library->device;
    char path[PATH_MAX];
    answer = maps_path_of_range(tid, library->start, library->end, path);
    return answer == MAP_ABSENT || (answer != MAP_UNANSWERED && hash_of(path) != library->path_hash);
}

/* The range that spans all that have changed; zeros if none has. */
static struct address_range find_changes(pid_t pid, pid_t tid, const struct chosen_libraries *chosen)
{
    struct address_range changed = {0};
    for (size_t i = 0; i < chosen->count && !timed_task_is_abandoned(); i++) {
        const struct known_library *library = &chosen->items[i];
        if (differs(pid, tid, library))
            changed = (struct address_range){MIN(changed.start ?: UINT64_MAX, library->start),
                                             MAX(changed.end, library->end)};
    }
    return changed;
}

void check_libraries(pid_t pid, pid_t tid, const struct library_list *list, struct snapshot *snapshot)
{
    struct chosen_libraries chosen = {0};
    choose_library_at(list, snapshot->registers.pc, &chosen);
    for (size_t i = 0; list->count > 0 && i < snapshot->copy_count; i++)
        choose_by_words(list, &snapshot->copies[i], &chosen);
    struct address_range changed = find_changes(pid, tid, &chosen);
    snapshot->libraries_listed_ns = list->listed_ns;
    snapshot->changed_start = changed.start;
    snapshot->changed_end = changed.end;
}

struct visit_job {
    pid_t pid, tid;
    struct chosen_libraries chosen;
    bool has_changed;
};

static void check_visited(void *data)
{
    struct visit_job *job = data;
    job->has_changed = find_changes(job->pid, job->tid, &job->chosen).end != 0;
}

bool visited_library_has_changed(pid_t pid, pid_t tid, uint64_t timeout_ns, struct known_libraries *known,
                                 const struct code_visit *visits, size_t visit_count)
{
    struct library_list list;
    if (!known_libraries_copy(known, &list))
        return true;
    struct visit_job job = {.pid = pid, .tid = tid};
    for (size_t i = 0; i < visit_count; i++)
        choose_library_at(&list, visits[i].address, &job.chosen);
    struct timed_task task = {.run = check_visited, .pid = pid, .timeout_ns = timeout_ns};
    return job.chosen.count > 0 && (!timed_task_run(&task, &job, sizeof job) || job.has_changed);
}
