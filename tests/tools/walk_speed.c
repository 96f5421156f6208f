/* walk_speed cached|unw_step PID SECONDS
 *
 * Walks one copy of a thread's stack over and over, and prints the frames and the CPU time per frame.
 * unw_step gets the same copy, and libunwind's cache. */
#include "base/clock.h"
#include "base/memory.h"
#include "tests/tools/held_thread.h"
#include "unwind/unwind.h"

#include <libunwind-ptrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { COPY_BYTES = 1 << 20, WALKS_PER_LOOK = 100 };

/* libunwind-ptrace hands its own argument on to the accessors, so they cannot be given another. */
static struct snapshot copy;

struct walkers {
    pid_t tid;
    struct address_space *ours;
    unw_addr_space_t theirs;
    void *in_place;
};

static int read_copy(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write, void *argument)
{
    if (address - copy.copies->address > copy.copies->size - sizeof *value)
        return _UPT_access_mem(space, address, value, write, argument);
    memcpy(value, copy.copies->bytes + (address - copy.copies->address), sizeof *value);
    return 0;
}

static int read_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                         void *argument)
{
    (void)space, (void)write, (void)argument;
    *value = copy.registers.by_dwarf_number[number];
    return 0;
}

static size_t walk_with_unw_step(const struct walkers *walkers)
{
    unw_cursor_t cursor;
    unw_word_t pc;
    size_t depth = 0;
    unw_init_remote(&cursor, walkers->theirs, walkers->in_place);
    do
        depth += unw_get_reg(&cursor, UNW_REG_IP, &pc) == 0;
    while (unw_step(&cursor) > 0);
    return depth;
}

static size_t walk_cached(const struct walkers *walkers)
{
    return unwind_stack(walkers->ours, walkers->tid, &copy, WALK_SNAPSHOT).depth;
}

static void measure(size_t (*walk)(const struct walkers *), const struct walkers *walkers, double seconds)
{
    size_t depth = walk(walkers), frames = 0;
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), spent_ns = 0;
    for (; ns_to_seconds(spent_ns) < seconds; spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns)
        for (int i = 0; i < WALKS_PER_LOOK; i++)
            frames += walk(walkers);
    printf("frames=%zu ns_per_frame=%.1f\n", depth, (double)spent_ns / (double)frames);
}

static void ignore_module(void *context, uint32_t module, const struct module_file *file)
{
    (void)context, (void)module, (void)file;
}

static void ignore_load(void *context, uint32_t process, const struct module_load *load)
{
    (void)context, (void)process, (void)load;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: walk_speed cached|unw_step PID SECONDS");
    pid_t tid = (pid_t)strtol(argv[2], NULL, 10);
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0 || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) < 0 ||
        waitpid(tid, NULL, __WALL) < 0)
        err(1, "cannot stop %d", tid);
    copy = take_snapshot(tid, allocate(COPY_BYTES, 1), COPY_BYTES);

    unw_accessors_t accessors = _UPT_accessors;
    accessors.access_mem = read_copy;
    accessors.access_reg = read_register;
    struct unwinder *unwinder =
        unwinder_create(&(struct unwind_host){held_target(), ignore_module, ignore_load, .context = NULL});
    struct walkers walkers = {tid, address_space_create(unwinder, tid, 0),
                              unw_create_addr_space(&accessors, 0), _UPT_create(tid)};
    unw_set_caching_policy(walkers.theirs, UNW_CACHE_GLOBAL);
    measure(strcmp(argv[1], "cached") == 0 ? walk_cached : walk_with_unw_step, &walkers,
            strtod(argv[3], NULL));

    _UPT_destroy(walkers.in_place);
    unw_destroy_addr_space(walkers.theirs);
    address_space_destroy(walkers.ours);
    unwinder_destroy(unwinder);
    return 0;
}
