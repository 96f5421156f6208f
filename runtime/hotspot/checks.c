#include "runtime/hotspot/checks.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/timed_task.h"
#include "runtime/hotspot/objects.h"

/* A VM that has reused an address is expected to go on doing so. */
#define REPLACING_LASTS_NS (10 * NS_PER_S)
/* Code is freed by a collection or, before JDK 20, by a sweeper that must pass it at least twice. Some
 * versions of Shenandoah do not count their collections, and this stands in for that too. */
#define FASTEST_SWEEP_NS (100 * NS_PER_MS)

/* Copying this much costs less than a further piece. */
enum { MOST_GAP_BYTES = 512 };
/* A method that has been found unchanged after this many collections is not one that is being reloaded. */
enum { ENOUGH_SURVIVALS = 20 };

void hotspot_checks_begin(struct hotspot_checks *checks, uint64_t taken_ns, bool may_have_moved)
{
    /* Snapshots that were taken together share the pages that are read for them. */
    if (taken_ns >= checks->refreshed_ns || checks->is_outdated) {
        checks->refreshed_ns = monotonic_ns();
        hotspot_memory_refresh(checks->vm->memory);
    }
    checks->taken_ns = taken_ns;
    checks->failures = timed_task_failures();
    checks->may_have_moved = may_have_moved;
    checks->is_outdated = checks->met_newer = checks->met_young = false;
}

void hotspot_checks_clear(struct hotspot_checks *checks)
{
    free(TAKE(checks->due));
}

void hotspot_identity_add(struct hotspot_checks *checks, struct hotspot_identity *identity, uint64_t address,
                          size_t size)
{
    identity->read_ns = identity->read_ns ?: monotonic_ns();
    for (size_t done = 0; done < size; done += sizeof address) {
        size_t count = MIN(size - done, sizeof address);
        *APPEND(identity->words, identity->word_count) = (struct identity_word){
            address + done, hotspot_number(checks->vm->memory, address + done, count), count};
    }
    hotspot_identity_extend(checks, identity);
}

uint64_t hotspot_identity_get(struct hotspot_checks *checks, struct hotspot_identity *identity, uint64_t base,
                              enum hotspot_fact field)
{
    hotspot_identity_add(checks, identity, hotspot_address(checks->vm, base, field), hotspot_width(field));
    return identity->words[identity->word_count - 1].value;
}

void hotspot_identity_extend(struct hotspot_checks *checks, struct hotspot_identity *identity)
{
    identity->is_fresh = true;
    hotspot_identity_use(checks, identity);
}

void hotspot_identity_use(struct hotspot_checks *checks, struct hotspot_identity *identity)
{
    if (identity->is_due)
        return;
    identity->is_due = true;
    *APPEND(checks->due, checks->due_count) = identity;
}

void hotspot_identity_meet(struct hotspot_checks *checks, struct hotspot_identity *identity)
{
    checks->met_newer |= identity->read_ns > checks->taken_ns;
    checks->met_young |= identity->can_recur && identity->survivals < ENOUGH_SURVIVALS;
    if (identity->checked_ns <= checks->taken_ns)
        hotspot_identity_use(checks, identity);
}

void hotspot_identity_note_replaced(struct hotspot_checks *checks, const struct hotspot_identity *identity)
{
    checks->replaced_ns = monotonic_ns();
    checks->unloaded_ns = identity->can_recur ? checks->replaced_ns : checks->unloaded_ns;
    checks->is_outdated |= identity->is_due;
}

void hotspot_identity_clear(struct hotspot_checks *checks, struct hotspot_identity *identity)
{
    for (size_t i = checks->due_count; identity->is_due && i-- > 0;)
        if (checks->due[i] == identity) {
            checks->due[i] = checks->due[--checks->due_count];
            break;
        }
    free(identity->words);
    *identity = (struct hotspot_identity){0};
}

/* The words of all identities that are due, read together. */
struct reading {
    struct wanted_word {
        const struct identity_word *word;
        struct hotspot_identity *owner; /* or NULL */
        size_t piece;
    } * words;
    struct memory_piece *pieces;
    size_t word_count, piece_count;
    unsigned char *bytes;
};

static void reading_clear(struct reading *reading)
{
    free(reading->words);
    free(reading->pieces);
    free(reading->bytes);
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct wanted_word *)a)->word->address,
                   ((const struct wanted_word *)b)->word->address);
}

static void read_words(struct reading *reading, const struct target_process *process)
{
    size_t size = 0;
    sort(reading->words, reading->word_count, sizeof *reading->words, by_address);
    struct memory_piece *piece = NULL;
    for (struct wanted_word *wanted = reading->words; wanted < reading->words + reading->word_count;
         wanted++) {
        if (!piece || wanted->word->address - piece->address > piece->size + MOST_GAP_BYTES)
            *(piece = APPEND(reading->pieces, reading->piece_count)) =
                (struct memory_piece){.address = wanted->word->address};
        size_t growth = excess(wanted->word->address - piece->address + wanted->word->size, piece->size);
        piece->size += growth;
        size += growth;
        wanted->piece = reading->piece_count - 1;
    }
    unsigned char *next = reading->bytes = reallocate(NULL, size, 1);
    for (size_t i = 0; i < reading->piece_count; next += reading->pieces[i++].size)
        reading->pieces[i].buffer = next;
    process->target->read_pieces(process->target, process->pid, process->tid, reading->pieces,
                                 reading->piece_count);
}

static bool value_of(const struct reading *reading, const struct wanted_word *wanted, uint64_t *value)
{
    const struct memory_piece *piece = &reading->pieces[wanted->piece];
    *value = bytes_number_at((struct bytes){piece->buffer, piece->is_read ? piece->size : 0, false},
                             wanted->word->address - piece->address, wanted->word->size);
    return piece->is_read;
}

static void note_collections(struct hotspot_checks *checks, uint32_t collections)
{
    if (collections != checks->collections)
        checks->collections_ns = monotonic_ns();
    checks->collections = collections;
}

/* Sets `has_changed` where a word differs. False if the process does not answer. */
static bool compare_words(struct hotspot_checks *checks)
{
    const struct hotspot_vm *vm = checks->vm;
    struct identity_word collections = {hotspot_address(vm, vm->heap, VM_HEAP_COLLECTIONS),
                                        .size = hotspot_width(VM_HEAP_COLLECTIONS)};
    SCOPED(reading_clear) struct reading reading = {0};
    *APPEND(reading.words, reading.word_count) = (struct wanted_word){.word = &collections};
    for (size_t i = 0; i < checks->due_count; i++)
        for (size_t j = 0; j < checks->due[i]->word_count; j++)
            *APPEND(reading.words, reading.word_count) =
                (struct wanted_word){&checks->due[i]->words[j], .owner = checks->due[i]};
    read_words(&reading, vm->process);
    uint64_t value;
    for (const struct wanted_word *wanted = reading.words; wanted < reading.words + reading.word_count;
         wanted++)
        if (!wanted->owner && !value_of(&reading, wanted, &collections.value))
            return false;
    note_collections(checks, (uint32_t)collections.value);
    for (const struct wanted_word *wanted = reading.words; wanted < reading.words + reading.word_count;
         wanted++)
        if (wanted->owner && (!value_of(&reading, wanted, &value) || value != wanted->word->value)) {
            wanted->owner->has_changed = true;
            hotspot_identity_note_replaced(checks, wanted->owner);
        }
    return true;
}

static bool is_recent(uint64_t time_ns)
{
    return time_ns && monotonic_ns() - time_ns < REPLACING_LASTS_NS;
}

/* Nothing is freed while a thread has it on its stack, but the thread has gone on. If the VM may have freed
 * something since, a check proves nothing of what was first read after the snapshot, nor of a class that may
 * have been replaced and loaded again. */
static bool is_doubtful(const struct hotspot_checks *checks)
{
    bool may_have_freed =
        checks->collections_ns > checks->taken_ns ||
        (is_recent(checks->replaced_ns) && monotonic_ns() - checks->taken_ns > FASTEST_SWEEP_NS);
    return checks->may_have_moved && may_have_freed &&
           (checks->met_newer || (checks->met_young && is_recent(checks->unloaded_ns)));
}

enum vm_verdict hotspot_checks_end(struct hotspot_checks *checks)
{
    uint64_t start_ns = monotonic_ns();
    /* If the process does not answer, as when it has ended, what earlier walks have checked still holds. */
    bool is_checked =
        checks->due_count > 0 && compare_words(checks) && timed_task_failures() == checks->failures;
    for (size_t i = 0; !is_checked && i < checks->due_count; i++)
        checks->is_outdated |= checks->due[i]->is_fresh;
    for (size_t i = 0; i < checks->due_count; i++) {
        struct hotspot_identity *identity = checks->due[i];
        /* What this walk has read may have been built on what has changed. */
        identity->has_changed |= identity->is_fresh && checks->is_outdated;
        identity->checked_ns = is_checked ? start_ns : identity->checked_ns;
        identity->survivals += identity->collections != checks->collections;
        identity->collections = checks->collections;
        identity->is_due = identity->is_fresh = false;
    }
    checks->due_count = 0;
    return checks->is_outdated   ? VM_FRAMES_OUTDATED
           : is_doubtful(checks) ? VM_FRAMES_DOUBTFUL
                                 : VM_FRAMES_TRUE;
}
