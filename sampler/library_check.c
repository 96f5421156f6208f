#include "sampler/library_check.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/timed_task.h"
#include "target/live/maps.h"
#include "target/live/residency.h"
#include "unwind/unwind.h"

#include <libdeflate.h>
#include <limits.h>
#include <string.h>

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
    if (list->count < MOST_CHECKED_LIBRARIES)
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

static void mark_library_at(const struct library_list *list, uint64_t address, bool *marks)
{
    size_t last = list->count - 1;
    if (address < list->items[0].start || address >= list->items[last].end)
        return;
    size_t found = COUNT_LEADING(i, last, list->items[i].end <= address);
    marks[found] |= address >= list->items[found].start;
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

static bool any_differs(pid_t pid, pid_t tid, const struct library_list *list, const bool *marks)
{
    for (size_t i = 0; i < list->count && !timed_task_is_abandoned(); i++)
        if (marks[i] && differs(pid, tid, &list->items[i]))
            return true;
    return false;
}

bool library_has_changed(pid_t pid, pid_t tid, const struct library_list *list,
                         const struct snapshot *snapshot)
{
    if (list->count == 0)
        return false;
    bool is_on_stack[MOST_CHECKED_LIBRARIES] = {0};
    mark_library_at(list, snapshot->registers.pc, is_on_stack);
    for (const struct memory_copy *copy = snapshot->copies; copy < snapshot->copies + snapshot->copy_count;
         copy++) {
        uint64_t word;
        for (size_t at = -copy->address % sizeof word; at + sizeof word <= copy->size; at += sizeof word) {
            memcpy(&word, copy->bytes + at, sizeof word);
            mark_library_at(list, word, is_on_stack);
        }
    }
    return any_differs(pid, tid, list, is_on_stack);
}

struct visit_job {
    pid_t pid, tid;
    bool is_visited[MOST_CHECKED_LIBRARIES], has_changed;
    struct library_list list; /* last, since only its used part is handed over */
};

static void check_visited(void *data)
{
    struct visit_job *job = data;
    job->has_changed = any_differs(job->pid, job->tid, &job->list, job->is_visited);
}

bool visited_library_has_changed(pid_t pid, pid_t tid, uint64_t timeout_ns, struct known_libraries *known,
                                 const struct code_visit *visits, size_t visit_count)
{
    struct visit_job job = {.pid = pid, .tid = tid};
    if (!known_libraries_copy(known, &job.list))
        return true;
    for (size_t i = 0; job.list.count > 0 && i < visit_count; i++)
        mark_library_at(&job.list, visits[i].address, job.is_visited);
    if (!memchr(job.is_visited, true, job.list.count))
        return false;
    struct timed_task task = {.run = check_visited, .pid = pid, .timeout_ns = timeout_ns};
    return !timed_task_run(&task, &job, offsetof(struct visit_job, list) + library_list_size(&job.list)) ||
           job.has_changed;
}
