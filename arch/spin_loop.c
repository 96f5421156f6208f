#include "arch/spin_loop.h"

#include "arch/instruction.h"
#include "arch/spin_hint.h"
#include "base/memory.h"
#include "base/scope.h"

/* A longer loop may do work between its pauses. Unoptimised code takes about 20 to test a flag. */
enum { LONGEST_LOOP = 32, MOST_STEPS = 256 };

struct search {
    struct bytes code;
    uint64_t address;
    struct spin_range *ranges;
    size_t count;
};

/* An instruction that the search has reached, and the step before it. */
struct step {
    uint64_t address;
    unsigned size, length;
    size_t previous;
};

static struct instruction decode_at(const struct search *search, uint64_t address)
{
    size_t offset = MIN(address - search->address, search->code.size);
    return arch_decode((struct bytes){.at = search->code.at + offset, .size = search->code.size - offset},
                       address);
}

static void add_range(struct search *search, uint64_t start, unsigned size)
{
    *APPEND(search->ranges, search->count) = (struct spin_range){start, start + size};
}

static bool has_step(const struct step *steps, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (steps[i].address == address)
            return true;
    return false;
}

static bool is_atomic(const struct search *search, const struct step *step)
{
    return arch_is_atomic(bytes_slice(search->code, step->address - search->address, step->size));
}

/* An atomic instruction is slow even where the lock is free, and no pause is ever reached. Its time is
 * sampled at it, or at the next one. */
static void add_loop(struct search *search, const struct step *steps, size_t last)
{
    for (size_t at = last; at > 0; at = steps[at].previous)
        if (!is_atomic(search, &steps[at]) && !is_atomic(search, &steps[steps[at].previous]))
            add_range(search, steps[at].address, steps[at].size);
}

/* Breadth first, so that a loop of work around the wait is not taken for it. */
static void add_shortest_loop(struct search *search, uint64_t pause)
{
    struct step steps[MOST_STEPS] = {{.address = pause, .length = 1}};
    for (size_t done = 0, count = 1; done < count && steps[done].length <= LONGEST_LOOP; done++) {
        struct instruction instruction = decode_at(search, steps[done].address);
        steps[done].size = instruction.size;
        bool jumps = instruction.effect == EFFECT_BRANCH || instruction.effect == EFFECT_JUMP;
        uint64_t next[2];
        size_t next_count = 0;
        if (jumps)
            next[next_count++] = instruction.target;
        if (!ends_flow(instruction.effect))
            next[next_count++] = steps[done].address + instruction.size;
        for (size_t i = 0; i < next_count; i++) {
            if (next[i] == pause) {
                add_loop(search, steps, done);
                return;
            }
            if (count < MOST_STEPS && !has_step(steps, count, next[i]))
                steps[count++] = (struct step){next[i], 0, steps[done].length + 1, done};
        }
    }
}

struct spin_range *arch_find_spin_code(struct bytes code, uint64_t address, size_t *count)
{
    struct search search = {code, address, NULL, 0};
    bool may_pause = arch_may_have_spin_hint(code);
    for (size_t offset = 0, size; may_pause && offset < code.size; offset += size) {
        size = decode_at(&search, address + offset).size;
        if (!arch_is_spin_hint(bytes_slice(code, offset, size)))
            continue;
        add_range(&search, address + offset, size + decode_at(&search, address + offset + size).size);
        add_shortest_loop(&search, address + offset);
    }
    *count = search.count;
    return search.ranges;
}
