#include "diagnose/context.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/java/machines.h"
#include "runtime/python/page_cache.h"

#include <stdarg.h>

#define SEARCH_NS (700 * NS_PER_MS)

void context_begin(struct dump_context *context, struct target *target, const struct session *session)
{
    *context = (struct dump_context){
        .target = target, .diagnosis = NEW(struct diagnosis), .deadline_ns = monotonic_ns() + SEARCH_NS};
    context->diagnosis->session = session;
    context->diagnosis->core = target->core;
}

void context_end(struct dump_context *context)
{
    cache_clear(context);
    for (size_t i = 0; i < context->process_count; i++) {
        java_machine_destroy(context->processes[i]->java);
        free(context->processes[i]->threads);
        free(context->processes[i]);
    }
    free(context->processes);
    intern_clear(&context->process_ids);
    intern_clear(&context->thread_ids);
}

const char *context_format(struct dump_context *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    SCOPED(free_memory) char *text = text_vformat(format, arguments);
    va_end(arguments);
    SCOPED(free_memory) char *printable = text_printable(text);
    return intern_text(&context->diagnosis->texts, printable);
}

const void *context_keep(struct dump_context *context, const void *bytes, size_t size)
{
    struct intern_table *texts = &context->diagnosis->texts;
    return intern_key(texts, intern(texts, size ? bytes : "", size, NULL));
}

bool context_read_memory(struct dump_context *context, const struct dump_thread *thread, uint64_t address,
                         void *buffer, size_t size)
{
    struct target *target = context->target;
    return target->read_resident(target, thread->pid, thread->tid, address, buffer, size) == size;
}

const void *cache_find(const struct dump_context *context, struct cache_key key)
{
    uint32_t id = intern_find(&context->cache_keys, &key, sizeof key);
    return id == NO_ID ? NULL : context->cache_values[id];
}

const void *cache_store(struct dump_context *context, struct cache_key key, const void *value, size_t size)
{
    bool added;
    uint32_t id = intern(&context->cache_keys, &key, sizeof key, &added);
    if (added)
        (void)APPEND(context->cache_values, context->cache_count);
    return context->cache_values[id] = context_keep(context, value, size);
}

void cache_clear(struct dump_context *context)
{
    intern_clear(&context->cache_keys);
    free(TAKE(context->cache_values));
    context->cache_count = 0;
    page_cache_destroy(TAKE(context->pages));
    context->deadline_ns = monotonic_ns() + SEARCH_NS;
}

struct process_list {
    const pid_t *pids;
    size_t count;
};

const pid_t *context_processes(struct dump_context *context, size_t *count)
{
    struct cache_key key = {.topic = "processes"};
    const struct process_list *known = cache_find(context, key);
    if (!known) {
        SCOPED(free_memory) pid_t *pids = context->target->list_processes(context->target, count);
        struct process_list list = {context_keep(context, pids, *count * sizeof *pids), *count};
        known = cache_store(context, key, &list, sizeof list);
    }
    *count = known->count;
    return known->pids;
}
