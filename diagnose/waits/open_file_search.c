#include "diagnose/waits/open_file_search.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

struct index_row {
    struct file_key key;
    pid_t pid, tid;
    int fd;
};

/* The descriptors of all processes. */
struct descriptor_index {
    const struct index_row *rows; /* by key, then by pid */
    size_t count;
    bool complete;
};

struct index_builder {
    struct dump_context *context;
    struct index_row *rows;
    size_t count;
    pid_t pid;
};

struct file_key file_key_of(struct dump_context *context, const struct open_file *file)
{
    if (file->kind == OPEN_FILE_PIPE || file->kind == OPEN_FILE_SOCKET)
        return (struct file_key){.inode = file->inode, .is_socket = file->kind == OPEN_FILE_SOCKET};
    const char *name = path_base_name(file->name);
    return (struct file_key){.name = context_keep(context, name, strlen(name))};
}

static int compare_keys(struct file_key a, struct file_key b)
{
    return COMPARE(a.inode, b.inode) ?: COMPARE(a.is_socket, b.is_socket) ?: COMPARE((uintptr_t)a.name, (uintptr_t)b.name);
}

static int compare_rows(const void *left, const void *right)
{
    const struct index_row *a = left, *b = right;
    return compare_keys(a->key, b->key) ?: COMPARE(a->pid, b->pid);
}

static void add_row(void *data, pid_t tid, int fd, const struct open_file *file)
{
    struct index_builder *builder = data;
    struct index_row row = {file_key_of(builder->context, file), builder->pid, tid, fd};
    *APPEND(builder->rows, builder->count) = row;
}

/* The newest processes come first: should time run out, the ends of a hung pipe are likelier among them. */
static const struct descriptor_index *get_index(struct dump_context *context)
{
    struct cache_key key = {.topic = "descriptor index"};
    const struct descriptor_index *known = cache_find(context, key);
    if (known)
        return known;
    struct target *target = context->target;
    size_t count;
    const pid_t *pids = context_processes(context, &count);
    struct index_builder builder = {.context = context};
    bool complete = true;
    while (count-- > 0 && complete) {
        builder.pid = pids[count];
        complete = target->visit_descriptors(target, builder.pid, context->deadline_ns, add_row, &builder);
    }
    SCOPED(free_memory) struct index_row *rows = builder.rows;
    sort(rows, builder.count, sizeof *rows, compare_rows);
    struct descriptor_index index = {context_keep(context, rows, builder.count * sizeof *rows), builder.count,
                                     complete};
    return cache_store(context, key, &index, sizeof index);
}

static size_t first_row_with(const struct descriptor_index *index, struct file_key key)
{
    return COUNT_LEADING(i, index->count, compare_keys(index->rows[i].key, key) < 0);
}

static bool passes(struct target *target, const struct index_row *row, descriptor_filter *filter,
                   const void *wanted)
{
    SCOPED(descriptor_info_clear) struct descriptor_info info;
    return target->descriptor_info(target, row->tid, row->fd, &info) && filter(&info, wanted);
}

const pid_t *processes_with_open(struct dump_context *context, struct file_key key, descriptor_filter *filter,
                                 const void *wanted, bool *complete)
{
    const struct descriptor_index *index = get_index(context);
    SCOPED(free_memory) pid_t *pids = NULL;
    size_t count = 0;
    for (size_t i = first_row_with(index, key);
         i < index->count && compare_keys(index->rows[i].key, key) == 0; i++) {
        const struct index_row *row = &index->rows[i];
        bool is_listed = count > 0 && pids[count - 1] == row->pid;
        if (!is_listed && (!filter || passes(context->target, row, filter, wanted)))
            *APPEND(pids, count) = row->pid;
    }
    *APPEND(pids, count) = 0;
    *complete = index->complete;
    return context_keep(context, pids, count * sizeof *pids);
}
