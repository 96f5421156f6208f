#include "unwind/modules/address_space.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "unwind/vm_walker.h"

#include <stdlib.h>

/* Where the kernel answers no queries, a check takes a read of all mappings. Those reads are spaced so that
 * they use a thousandth of the time at most. */
#define LEAST_READ_PAUSE_NS NS_PER_S
enum { PAUSE_PER_READ_TIME = 1000 };

/* How long after a library has gone its place is still in doubt. */
#define UNSETTLED_FOR_NS NS_PER_S

enum { MISMATCHES_OF_PATCHED_CODE = 3, MAX_VACATED = 32 };

/* Where a library was until lately. */
struct vacated {
    uint64_t start, end, time_ns;
};

enum space_change {
    SPACE_UNCHANGED,
    SPACE_REREAD,   /* the mappings were read during this walk */
    SPACE_REPLACED, /* and one that this walk met had gone */
};

struct address_space {
    struct unwinder *unwinder;
    struct target *target;
    struct target_process *process;
    uint32_t process_id, generated_module, exec_count;
    struct generated_rules *generated_rules; /* made at the first need */
    struct vm_walker *vm;                    /* or NULL */
    struct mapping_list mappings;
    uint64_t listed_ns;
    struct intern_table announced_loads;
    uint64_t forgotten_count; /* of modules, when a load was last announced */
    uint64_t walk, walk_ns;
    uint64_t read_pause_end_ns;
    bool reread_found_nothing;           /* the last one, made for a return address in no known mapping */
    struct vacated vacated[MAX_VACATED]; /* the latest */
    size_t vacated_count;
    uint64_t vacated_ns; /* when the last was added */
    enum space_change change;
    /* Of this walk's read of the mappings. If it failed and was not blocked, the process has ended. */
    bool read_failed, blocked;
    /* This walk's snapshot, if the thread has moved on since; otherwise NULL. */
    const struct snapshot *snapshot;
    bool has_snapshots_maps; /* the mappings are those that it brought */
};

struct address_space *address_space_create(struct unwinder *unwinder, pid_t pid, uint32_t process)
{
    struct address_space *space = NEW(struct address_space);
    struct target *target = unwinder->host.target;
    *space = (struct address_space){.unwinder = unwinder,
                                    .target = target,
                                    .process = target->open_process(target, pid),
                                    .process_id = process,
                                    .generated_module = NO_ID};
    return space;
}

void address_space_destroy(struct address_space *space)
{
    if (!space)
        return;
    address_space_set_vm(space, NULL);
    mapping_list_clear(&space->mappings);
    module_table_remove_generated(&space->unwinder->modules, space->generated_module);
    generated_rules_destroy(space->generated_rules);
    intern_clear(&space->announced_loads);
    space->target->close_process(space->process);
    free(space);
}

struct unwinder *address_space_unwinder(const struct address_space *space)
{
    return space->unwinder;
}

struct target_process *address_space_process(const struct address_space *space)
{
    return space->process;
}

uint32_t address_space_generated_module(const struct address_space *space)
{
    return space->generated_module;
}

int address_space_module_file(const struct address_space *space, uint32_t module, struct module_load *load)
{
    for (size_t i = 0; i < space->mappings.count; i++) {
        const struct mapping *mapping = &space->mappings.items[i];
        if (mapping->module && mapping->module->id == module && mapping->module->file) {
            *load = module_load_at(mapping->module, mapping->region.bias);
            return mapping->module->file->fd;
        }
    }
    return -1;
}

void address_space_set_vm(struct address_space *space, struct vm_walker *walker)
{
    if (space->vm)
        space->vm->destroy(space->vm);
    space->vm = walker;
}

struct vm_walker *address_space_vm(const struct address_space *space)
{
    return space->vm;
}

uint32_t address_space_exec_count(const struct address_space *space)
{
    return space->exec_count;
}

struct generated_rules *address_space_generated_rules(struct address_space *space)
{
    if (!space->generated_rules)
        space->generated_rules = generated_rules_create(space->unwinder->cursor, address_space_read, space);
    return space->generated_rules;
}

bool address_space_met_new_code(const struct address_space *space, uint64_t since_ns)
{
    return space->generated_rules && generated_rules_replaced_ns(space->generated_rules) > since_ns;
}

void address_space_note_new_code(struct address_space *space)
{
    generated_rules_note_change(address_space_generated_rules(space));
}

bool address_space_was_replaced(const struct address_space *space)
{
    return space->change == SPACE_REPLACED;
}

bool address_space_changed_after_snapshot(const struct address_space *space)
{
    const struct snapshot *snapshot = space->snapshot;
    return snapshot && !snapshot->maps && snapshot->taken_ns && snapshot->taken_ns < space->vacated_ns;
}

bool address_space_has_ended(const struct address_space *space)
{
    return space->read_failed && !space->blocked;
}

bool address_space_lacks(const struct address_space *space, uint64_t address)
{
    enum map_answer answer = space->target->query_mapping(space->process, address, &(struct map_entry){0});
    if (answer != MAP_UNANSWERED && !space->process->may_share_memory)
        return answer == MAP_ABSENT;
    return !space->read_failed && !address_space_read(space, address, &(char){0}, 1);
}

size_t address_space_read(const void *space, uint64_t address, void *buffer, size_t size)
{
    return target_read_resident(address_space_process(space), address, buffer, size);
}

static bool same_code(const struct map_entry *a, const struct map_entry *b)
{
    return a->inode == b->inode &&
           (!a->inode || (a->device == b->device && a->start - a->file_offset == b->start - b->file_offset));
}

static bool is_permanent(const struct map_entry *entry)
{
    const char *name = path_base_name(entry->path);
    return strcmp(name, "[vdso]") == 0 || text_starts_with(name, "libc.so") || text_starts_with(name, "ld-");
}

static void note_vacated(struct address_space *space, const struct map_entry *entry)
{
    space->vacated_ns = monotonic_ns();
    space->vacated[space->vacated_count++ % MAX_VACATED] =
        (struct vacated){entry->start, entry->end, space->vacated_ns};
}

bool address_space_is_unsettled(const struct address_space *space, uint64_t address)
{
    for (size_t i = 0; i < MIN(space->vacated_count, MAX_VACATED); i++)
        if (address >= space->vacated[i].start && address < space->vacated[i].end &&
            space->walk_ns <= space->vacated[i].time_ns + UNSETTLED_FOR_NS)
            return true;
    return false;
}

/* The files around a copy are all that the maps show of its origin. */
static bool same_neighbours(const struct map_neighbours *a, const struct map_neighbours *b)
{
    return a && b && same_code(&a->below, &b->below) && same_code(&a->above, &b->above);
}

static bool has_files_code(const struct mapping *mapping)
{
    return mapping->entry.inode || mapping->moved;
}

/* Hands on what is known of the mapping. False if it has gone. */
static bool keep_if_still_mapped(struct address_space *space, struct mapping *old,
                                 const struct mapping_list *list)
{
    struct mapping *new = mapping_list_find(list, old->entry.start);
    if (!new || !same_code(&old->entry, &new->entry) ||
        (old->moved && !same_neighbours(old->neighbours, new->neighbours))) {
        /* Generated code is all in one module, so this walk has used a wrong one only if a file is involved.
         */
        if (old->met_in_walk == space->walk && (has_files_code(old) || (new &&new->entry.inode)))
            space->change = SPACE_REPLACED;
        return false;
    }
    if (old->entry.start == new->entry.start && old->entry.end == new->entry.end &&
        (old->entry.inode || strcmp(old->entry.path, new->entry.path) == 0)) {
        struct mapping fresh = *new;
        *new = *old;
        new->entry = fresh.entry;
        new->neighbours = fresh.neighbours;
        old->moved = NULL;
        module_ref(new->module);
    }
    return true;
}

static void replace_mappings(struct address_space *space, struct mapping_list list)
{
    bool executed = false;
    space->listed_ns = monotonic_ns();
    for (size_t i = 0; i < list.count; i++)
        list.items[i].listed_ns = space->listed_ns;
    for (size_t i = 0; i < space->mappings.count; i++) {
        struct mapping *old = &space->mappings.items[i];
        if (keep_if_still_mapped(space, old, &list))
            continue;
        space->exec_count += strcmp(old->entry.path, "[vdso]") == 0;
        if (has_files_code(old)) {
            executed |= is_permanent(&old->entry);
            note_vacated(space, &old->entry);
        }
    }
    /* After an exec no range is unsettled: an older snapshot is recognised by its stack, which has gone. */
    if (executed)
        space->vacated_count = 0;
    /* A short-lived program would otherwise lose the samples that it got before its maps were read. */
    for (size_t i = 0; (executed || space->mappings.count == 0) && i < list.count; i++)
        list.items[i].listed_ns = 0;
    mapping_list_clear(&space->mappings);
    space->mappings = list;
}

/* At most once per walk. What is known of a process that has ended is kept. */
static void reread(struct address_space *space)
{
    if (space->change != SPACE_UNCHANGED)
        return;
    space->change = SPACE_REREAD;
    uint64_t start_ns = monotonic_ns();
    struct mapping_list list = {0};
    enum target_outcome outcome = space->target->read_mappings(space->process, mapping_list_append, &list);
    space->read_failed = outcome != TARGET_DONE;
    space->blocked = outcome == TARGET_BLOCKED;
    uint64_t end_ns = monotonic_ns();
    space->read_pause_end_ns = end_ns + MAX(PAUSE_PER_READ_TIME * (end_ns - start_ns), LEAST_READ_PAUSE_NS);
    space->reread_found_nothing = false;
    if (space->read_failed)
        return;
    replace_mappings(space, list);
    space->has_snapshots_maps = false;
}

void address_space_begin_walk(struct address_space *space, pid_t tid, const struct snapshot *snapshot)
{
    space->walk++;
    space->process->tid = tid;
    space->change = SPACE_UNCHANGED;
    space->read_failed = space->blocked = false;
    /* By the snapshot's time, since on a busy machine it may have waited long for this walk. */
    space->walk_ns = snapshot ? snapshot->taken_ns : space->vacated_count ? monotonic_ns() : 0;
    space->snapshot = snapshot;
    space->has_snapshots_maps = snapshot && snapshot->maps;
    if (space->has_snapshots_maps) {
        struct mapping_list list = {0};
        space->target->decode_mappings(snapshot->maps, mapping_list_append, &list);
        replace_mappings(space, list);
    }
}

static bool is_library(const struct address_space *space, const struct map_entry *entry)
{
    return entry->inode && !entry->shared && !is_permanent(entry) &&
           space->process->program_code - entry->start >= entry->end - entry->start;
}

void address_space_visit_libraries(const struct address_space *space,
                                   void (*visit)(void *context, const struct map_entry *entry), void *context)
{
    for (size_t i = 0; i < space->mappings.count; i++)
        if (is_library(space, &space->mappings.items[i].entry))
            visit(context, &space->mappings.items[i].entry);
}

uint64_t address_space_listed_ns(const struct address_space *space)
{
    return space->listed_ns;
}

bool address_space_snapshot_doubts(struct address_space *space, uint64_t address)
{
    const struct snapshot *snapshot = space->snapshot;
    if (!snapshot || !snapshot->libraries_listed_ns || space->has_snapshots_maps)
        return false;
    const struct mapping *mapping = mapping_list_find(&space->mappings, address);
    bool had_changed = address >= snapshot->changed_start && address < snapshot->changed_end;
    if (!mapping || !(had_changed || mapping->listed_ns > snapshot->libraries_listed_ns) ||
        !is_library(space, &mapping->entry))
        return false;
    /* The walk's own check passes a file that was only renamed, which each later stop would find changed. */
    if (had_changed && snapshot->libraries_listed_ns == space->listed_ns)
        reread(space);
    return true;
}

void address_space_prepare(struct address_space *space, pid_t tid)
{
    address_space_begin_walk(space, tid, NULL);
    reread(space);
}

static void announce_load(struct address_space *space, const struct module *module, uint64_t bias)
{
    const struct unwind_host *host = &space->unwinder->host;
    if (space->forgotten_count != space->unwinder->modules.forgotten_count)
        intern_clear(&space->announced_loads);
    space->forgotten_count = space->unwinder->modules.forgotten_count;
    bool added;
    intern(&space->announced_loads, (uint64_t[]){module->id, bias}, 2 * sizeof(uint64_t), &added);
    if (added) {
        struct module_load load = module_load_at(module, bias);
        host->module_loaded(host->context, space->process_id, &load);
    }
}

static bool was_overwritten(const struct module *module)
{
    return module->may_be_overwritten && module_was_overwritten(module);
}

static bool was_just_written(const struct module *module)
{
    return module->may_be_overwritten &&
           clock_ns(CLOCK_REALTIME) - timespec_to_ns(module->status.st_mtim) < UNSETTLED_FOR_NS;
}

static struct region generated_region(struct address_space *space, uint64_t start, uint64_t end)
{
    if (space->generated_module == NO_ID)
        space->generated_module =
            module_table_add_fileless(&space->unwinder->modules, space->process, MODULE_ANONYMOUS, "[jit]");
    return (struct region){
        .start = start, .end = end, .module = space->generated_module, .is_generated = true};
}

static bool attach_module(struct address_space *space, struct mapping *mapping)
{
    struct module_table *modules = &space->unwinder->modules;
    const struct map_entry *entry = &mapping->entry;
    struct module *module;
    struct moved_code *moved = NULL;
    bool is_fresh = space->change != SPACE_UNCHANGED;
    mapping->entry.is_from_snapshot = space->has_snapshots_maps;
    enum module_lookup found =
        mapping->neighbours
            ? moved_code_find(modules, space->process, entry, mapping->neighbours, is_fresh, &module, &moved)
            : MODULE_GENERATED_CODE;
    if (found == MODULE_GENERATED_CODE)
        found = module_table_find(modules, space->process, entry, is_fresh, &module);
    if (found == MODULE_NEEDS_FRESH_MAPS)
        return false;
    module_unref(mapping->module);
    moved_code_destroy(mapping->moved);
    mapping->module = module;
    mapping->moved = moved;
    mapping->bound = true;
    mapping->permanent = is_permanent(entry);
    mapping->region = module ? (struct region){.start = entry->start,
                                               .end = entry->end,
                                               .bias = moved ? moved->bias : module_bias(module, entry),
                                               .module = module->id,
                                               .rules = module->rules}
                             : generated_region(space, entry->start, entry->end);
    if (module && module->file)
        announce_load(space, module, mapping->region.bias);
    /* A snapshot that is still queued may have been taken in the file's former contents. */
    if (module && was_just_written(module))
        note_vacated(space, entry);
    return true;
}

static bool kernel_agrees(const struct address_space *space, const struct mapping *mapping, uint64_t address)
{
    struct map_entry now;
    enum map_answer answer = space->target->query_mapping(space->process, address, &now);
    return (answer == MAP_CODE || answer == MAP_DATA) && same_code(&mapping->entry, &now);
}

/* Whether the queries made so far were about the address space that the process has. */
static bool queries_apply(const struct address_space *space)
{
    return !space->process->may_share_memory || !space->target->has_executed(space->process);
}

/* Whether the mapping still holds its module. A query is quickest; where there is none, or it cannot be
 * trusted, the module's first bytes are compared with memory. */
static bool is_current(const struct address_space *space, const struct mapping *mapping, uint64_t address)
{
    const struct module *module = mapping->module;
    bool can_ask = space->process->answers_queries;
    if (can_ask && !kernel_agrees(space, mapping, address))
        return false;
    if (!module)
        return can_ask || monotonic_ns() < space->read_pause_end_ns;
    /* A query tells nothing of whose code a copy holds. */
    can_ask &= !mapping->moved;
    const struct map_entry *file = mapping->moved ? &mapping->moved->origin : &mapping->entry;
    if (!can_ask && !module->has_build_id && space->target->mapping_path_differs(space->process, file))
        return false;
    if (was_overwritten(module))
        return false;
    return (can_ask && !module->rebuilt && queries_apply(space)) || !file->header_address ||
           mapping->patched || module_match_at(module, space->process, file->header_address) == MATCH_SAME;
}

/* For mappings that were just read. If the module still does not match, its file was overwritten, or replaced
 * this very moment; or, if that keeps happening, the process has patched its first page. */
static void rebind_if_changed(struct address_space *space, struct mapping *mapping, uint64_t address)
{
    if (mapping->bound && (space->read_failed || is_current(space, mapping, address)))
        return;
    const struct module *before = mapping->module;
    space->blocked = !attach_module(space, mapping);
    space->read_failed |= space->blocked;
    if (!before || space->blocked)
        return;
    space->change = SPACE_REPLACED;
    note_vacated(space, &mapping->entry);
    if (mapping->module == before && ++mapping->mismatches == MISMATCHES_OF_PATCHED_CODE)
        mapping->patched = true;
}

static struct mapping *mark_checked(const struct address_space *space, struct mapping *mapping)
{
    if (mapping)
        mapping->met_in_walk = mapping->checked_in_walk = space->walk;
    return mapping;
}

static struct mapping *find_after_reread(struct address_space *space, uint64_t address)
{
    reread(space);
    struct mapping *mapping = space->blocked ? NULL : mapping_list_find(&space->mappings, address);
    if (mapping)
        rebind_if_changed(space, mapping, address);
    return space->blocked ? NULL : mark_checked(space, mapping);
}

/* Spares a read of all mappings: a JIT maps new code often, and a process may have very many. */
static struct mapping *insert_generated(struct address_space *space, struct map_entry entry, uint64_t address)
{
    struct mapping *mapping = mapping_list_insert(&space->mappings, entry, address);
    attach_module(space, mapping);
    return mark_checked(space, mapping);
}

/* Only the whole of the maps would show whether such a mapping is a copy of that file's code. */
static bool touches_file(const struct address_space *space, const struct map_entry *entry)
{
    struct map_entry below = {0}, above = {0};
    space->target->query_mapping(space->process, entry->start - 1, &below);
    space->target->query_mapping(space->process, entry->end, &above);
    return below.inode || above.inode;
}

static struct mapping *find_unknown(struct address_space *space, uint64_t address, bool is_leaf)
{
    struct map_entry entry;
    enum map_answer answer = space->target->query_mapping(space->process, address, &entry);
    if (answer == MAP_CODE && !entry.inode && !touches_file(space, &entry))
        return insert_generated(space, entry, address);
    /* The leaf must be in code. A query that denies it was about the address space from before an exec. */
    if (is_leaf || answer == MAP_CODE)
        return find_after_reread(space, address);
    if (answer != MAP_UNANSWERED || !address_space_read(space, address, &(char){0}, 1) ||
        (space->reread_found_nothing && monotonic_ns() < space->read_pause_end_ns))
        return NULL;
    struct mapping *mapping = find_after_reread(space, address);
    space->reread_found_nothing = !mapping && !space->blocked;
    return mapping;
}

/* Whether the snapshot's own maps show this mapping, and its file has not been written since. A later write
 * gets a ctime that is no earlier than the snapshot's. */
static bool snapshot_shows(const struct address_space *space, const struct mapping *mapping)
{
    const struct module *module = mapping->module;
    if (!space->has_snapshots_maps || !module)
        return space->has_snapshots_maps;
    return !module->may_be_overwritten ||
           timespec_to_ns(module->status.st_ctim) < space->snapshot->taken_file_time_ns;
}

/* Whether equal maps are not enough to show that the module is still the mapping's. */
static bool may_have_changed(const struct module *module)
{
    return module && (module->rebuilt || was_overwritten(module));
}

/* A copy may have been met before it was filled. So what lies beside a file is examined again, ever more
 * rarely. */
static bool is_due_for_examination(struct mapping *mapping)
{
    const struct map_neighbours *neighbours = mapping->neighbours;
    if (mapping->module || !neighbours || !(neighbours->below.inode || neighbours->above.inode))
        return false;
    mapping->checks++;
    return powerof2(mapping->checks);
}

static struct mapping *check(struct address_space *space, struct mapping *mapping, uint64_t address)
{
    mapping->met_in_walk = space->walk;
    mapping->bound &= !is_due_for_examination(mapping);
    /* An overwritten file is opened again. A module that was rebuilt from memory is compared with that below.
     */
    if (space->has_snapshots_maps && mapping->bound && may_have_changed(mapping->module))
        mapping->bound = mapping->module->rebuilt;
    if (space->change != SPACE_UNCHANGED || !(mapping->bound || attach_module(space, mapping)))
        return find_after_reread(space, address);
    if (space->has_snapshots_maps && !may_have_changed(mapping->module))
        return mark_checked(space, mapping);
    /* A check that was made after the snapshot was taken holds for it too. */
    if (space->snapshot && space->snapshot->taken_ns && mapping->confirmed_ns > space->snapshot->taken_ns)
        return mark_checked(space, mapping);
    uint64_t now_ns = monotonic_ns();
    if (!is_current(space, mapping, address))
        return find_after_reread(space, address);
    mapping->mismatches = 0;
    mapping->confirmed_ns = now_ns;
    return mark_checked(space, mapping);
}

bool address_space_snapshot_shows(const struct address_space *space, uint64_t address)
{
    const struct mapping *mapping = mapping_list_find(&space->mappings, address);
    return mapping && snapshot_shows(space, mapping);
}

/* A copy may hold generated code too, so its regions are single addresses. */
static struct region region_at(const struct mapping *mapping, uint64_t address)
{
    struct region region = mapping->region;
    if (mapping->moved) {
        region.start = address;
        region.end = address + 1;
    }
    return region;
}

bool address_space_find_cached(const struct address_space *space, uint64_t address, struct region *region)
{
    const struct mapping *mapping = mapping_list_find(&space->mappings, address);
    if (!mapping || !mapping->bound || address_space_is_unsettled(space, address) ||
        (mapping->moved && !moved_code_is_known(mapping->moved, mapping->module, address)))
        return false;
    *region = region_at(mapping, address);
    return true;
}

bool address_space_find(struct address_space *space, uint64_t address, bool is_leaf, struct region *region)
{
    struct mapping *mapping = mapping_list_find(&space->mappings, address);
    if (!mapping)
        mapping = find_unknown(space, address, is_leaf);
    else if (mapping->permanent)
        mapping->met_in_walk = space->walk;
    else if (mapping->checked_in_walk != space->walk)
        mapping = check(space, mapping, address);
    if (!mapping)
        return false;
    bool is_foreign =
        mapping->moved && !moved_code_holds(mapping->moved, mapping->module, space->process, address);
    *region = is_foreign ? generated_region(space, address, address + 1) : region_at(mapping, address);
    return true;
}

uint32_t address_space_module_at(struct address_space *space, pid_t tid, uint64_t address)
{
    struct region region;
    address_space_begin_walk(space, tid, NULL);
    return address_space_find(space, address, false, &region) ? region.module : NO_ID;
}

void address_space_recheck(struct address_space *space, uint64_t address)
{
    struct mapping *mapping = mapping_list_find(&space->mappings, address);
    if (mapping && mapping->checked_in_walk != space->walk)
        check(space, mapping, address);
    else if (mapping && mapping->module && was_overwritten(mapping->module))
        space->change = SPACE_REPLACED; /* after its check, and perhaps before its tables were read */
}
