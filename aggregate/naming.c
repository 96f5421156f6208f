#include "aggregate/naming.h"

#include "aggregate/annotate/code_notes.h"
#include "aggregate/annotate/source_file.h"
#include "arch/disassembler.h"
#include "arch/instruction.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/spin_code.h"
#include "symbols/read_error.h"

static void set_names(struct profile *profile, uint32_t id, const struct symbol_answer *answer)
{
    SCOPED(free_memory) struct place *places = allocate(answer->place_count, sizeof *places);
    for (size_t i = 0; i < answer->place_count; i++) {
        const struct symbol_place *place = &answer->places[i];
        struct profile_function function = {
            .module = profile->locations[id].module,
            .name = place->function.name,
            .full_name = place->function.full_name,
            .file = place->function.file,
            .line = place->function.line,
            .named = place->function.named,
        };
        places[i] = (struct place){profile_add_function(profile, function), place->line, place->file};
    }
    profile_set_places(profile, id, places, answer->place_count);
}

static void keep_code(struct archive *archive, const struct location *location, struct symbols *symbols)
{
    uint64_t size = location->end - location->start;
    if (size > ARCHIVE_CODE_LIMIT || archive_find_code(archive, location->module, location->start))
        return;
    SCOPED(free_memory) unsigned char *bytes = reallocate(NULL, size, 1);
    size = symbols_read_code(symbols, location->start, bytes, size);
    if (size == 0)
        return;
    archive_add_code(archive,
                     (struct archive_code){
                         .module = location->module,
                         .machine = ELF_MACHINE,
                         .start = location->start,
                         .bytes = packed_create(bytes, size),
                         .notes = code_notes_write(ELF_MACHINE, bytes, size, location->start, symbols, NULL),
                     });
}

static void keep_sources(struct profile *profile, const struct location *location, struct symbols *symbols)
{
    for (uint32_t i = 0; i < location->place_count; i++) {
        const char *path = location->places[i].file;
        if (!*path || archive_find_source(profile->archive, path))
            continue;
        archive_add_source(profile->archive, (struct archive_source){
                                                 .path = path, .stamp = symbols_source_stamp(symbols, path)});
        if (profile->archive->with_source)
            source_file_archive(profile, location->module, path, &profile->archive->search);
    }
}

static uint64_t *addresses_of(const struct profile *profile, const uint32_t *ids, size_t count)
{
    uint64_t *addresses = allocate(count, sizeof *addresses);
    for (size_t i = 0; i < count; i++)
        addresses[i] = profile->locations[ids[i]].address;
    return addresses;
}

struct function_leaf {
    uint64_t start;
    uint32_t location;
};

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct function_leaf *)left)->start, ((const struct function_leaf *)right)->start);
}

/* Reads each function's code once. */
static void mark_spins(struct profile *profile, const uint32_t *ids, size_t count, struct symbols *symbols)
{
    SCOPED(free_memory) struct function_leaf *leaves = NULL;
    size_t leaf_count = 0;
    for (size_t i = 0; i < count; i++)
        if (profile->locations[ids[i]].is_leaf)
            *APPEND(leaves, leaf_count) = (struct function_leaf){profile->locations[ids[i]].start, ids[i]};
    sort(leaves, leaf_count, sizeof *leaves, compare_starts);
    SCOPED(spin_code_clear) struct spin_code code = {0};
    for (size_t i = 0; i < leaf_count; i++) {
        struct location *location = &profile->locations[leaves[i].location];
        if (i == 0 || leaves[i].start != leaves[i - 1].start) {
            spin_code_clear(&code);
            code = spin_code_read(symbols, location->start, location->end);
        }
        location->spins = spin_code_has(&code, location->address);
    }
}

/* Names locations of one module from its symbols, and updates the module's advice. Where the profile has an
 * archive, it gains the code of their functions. */
static void name_locations(struct profile *profile, const uint32_t *ids, size_t count,
                           struct symbols *symbols)
{
    uint32_t module = profile->locations[*ids].module;
    if (profile->archive)
        archive_set_user(profile->archive, module, symbols_user(symbols));
    SCOPED(free_memory) uint64_t *addresses = addresses_of(profile, ids, count);
    SCOPED(destroy_symbol_batch)
    struct symbol_batch *batch = symbol_batch_create(symbols, QUERY_ALL, addresses, count);
    SCOPED(free_memory) uint32_t *versions = allocate(count, sizeof *versions);
    for (size_t i = 0; i < count; i++)
        versions[i] = profile->locations[ids[i]].version;
    symbol_batch_set_versions(batch, versions);
    for (size_t i = 0; i < count; i++) {
        struct location *location = &profile->locations[ids[i]];
        struct symbol_answer answer = symbol_batch_next(batch);
        /* A name that is merely no longer to be had, as from a new worker after the target's end, stays. */
        if (location->place_count > 0 && !answer.places->function.named && !answer.is_doubtful)
            continue;
        set_names(profile, ids[i], &answer);
        location->start = answer.start;
        location->end = answer.end;
        if (profile->archive)
            keep_sources(profile, location, symbols);
        if (profile->archive && profile->modules[module].kind != MODULE_ANONYMOUS)
            keep_code(profile->archive, location, symbols);
    }
    profile->modules[module].advice = profile_text(profile, symbols_advice(symbols));
    if (profile->modules[module].kind == MODULE_FILE || profile->modules[module].kind == MODULE_IMAGE)
        mark_spins(profile, ids, count, symbols);
}

static void name_without_symbols(struct profile *profile, uint32_t id)
{
    struct location *location = &profile->locations[id];
    struct profile_module module =
        location->module == NO_ID ? (struct profile_module){.name = ""} : profile->modules[location->module];
    SCOPED(free_memory) char *name = name_by_address(module.kind, module.name, location->address);
    set_names(profile, id,
              &(struct symbol_answer){&(struct symbol_place){.function.name = name}, .place_count = 1});
    location->start = location->address;
    location->end = location->address + 1;
}

static bool is_better(const struct profile *profile, const struct location *location,
                      const struct symbol_answer *answer)
{
    if (location->place_count == 0)
        return true;
    bool was_named = profile->functions[location->places[location->place_count - 1].function].named;
    bool is_named = answer->places[answer->place_count - 1].function.named;
    return is_named && (!was_named || (answer->places[0].file && !*location->places[0].file));
}

/* A debug file has no code, so the location keeps the range of its function that was recorded. */
static bool improve_location(struct profile *profile, uint32_t id, struct symbol_answer answer,
                             struct symbols *symbols)
{
    struct location *location = &profile->locations[id];
    if (!is_better(profile, location, &answer))
        return false;
    if (location->place_count == 0) {
        location->start = answer.start;
        location->end = answer.end;
    }
    set_names(profile, id, &answer);
    keep_sources(profile, location, symbols);
    keep_code(profile->archive, location, symbols);
    return true;
}

static void improve_notes(struct archive_code *code, struct symbols *symbols)
{
    SCOPED(free_memory) unsigned char *bytes = packed_expand(&code->bytes);
    if (!bytes || code->bytes.size == 0 || !disassembler_check(code->machine, &(struct error){0}))
        return;
    SCOPED(packed_clear) struct packed earlier = code->notes;
    code->notes = code_notes_write(code->machine, bytes, code->bytes.size, code->start, symbols, &earlier);
}

DEFINE_GUARD(destroy_symbols, struct symbols, symbols_destroy)

static void improve_module(struct profile *profile, uint32_t module_id, const uint32_t *ids, size_t count,
                           const struct symbol_search *search)
{
    struct profile_module *module = &profile->modules[module_id];
    SCOPED(destroy_symbols)
    struct symbols *symbols = symbols_create_by_build_id(module->build_id, module->path, search);
    if (!symbols)
        return;
    SCOPED(free_memory) uint64_t *addresses = addresses_of(profile, ids, count);
    SCOPED(destroy_symbol_batch)
    struct symbol_batch *batch = symbol_batch_create(symbols, QUERY_ALL, addresses, count);
    bool improved = false;
    for (size_t i = 0; i < count; i++)
        improved |= improve_location(profile, ids[i], symbol_batch_next(batch), symbols);
    for (uint32_t id = 0; improved && id < profile->archive->code_count; id++)
        if (profile->archive->code[id].module == module_id)
            improve_notes(&profile->archive->code[id], symbols);
    const char *advice = symbols_advice(symbols);
    if (improved || advice_is_read_error(advice))
        module->advice = profile_text(profile, advice);
}

struct location_list {
    uint32_t *ids;
    size_t count;
};

void profile_improve_names(struct profile *profile, const struct symbol_search *search)
{
    bool asked = search->debug_dir_count > 0 || search->debuginfod;
    SCOPED(free_memory) struct location_list *by_module = allocate(profile->module_count, sizeof *by_module);
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        bool could_improve = location->place_count == 0 || (asked && !*location->places[0].file);
        if (could_improve && location->module != NO_ID)
            *APPEND(by_module[location->module].ids, by_module[location->module].count) = id;
    }
    for (uint32_t module = 0; module < profile->module_count; module++) {
        if (by_module[module].count > 0)
            improve_module(profile, module, by_module[module].ids, by_module[module].count, search);
        free(by_module[module].ids);
    }
    for (uint32_t id = 0; id < profile->location_count; id++)
        if (profile->locations[id].place_count == 0)
            name_without_symbols(profile, id);
}

/* The deadline is checked after this many locations at most. */
enum { WINDOW = 256 };
/* Naming all of a JIT's code again may take a twentieth of the time. */
enum { PAUSE_PER_RETRY_TIME = 20 };

static void name_in_module(struct naming_queue *queue, uint32_t module, const uint32_t *ids, size_t count)
{
    struct symbols *symbols = count > 0 ? queue->symbols_of(queue->context, module) : NULL;
    if (symbols)
        name_locations(queue->profile, ids, count, symbols);
    for (size_t i = 0; i < count && !symbols; i++)
        if (queue->profile->locations[ids[i]].place_count == 0)
            name_without_symbols(queue->profile, ids[i]);
}

/* Names the next location, together with those of its module that follow closely. */
static void name_next_locations(struct naming_queue *queue)
{
    struct profile *profile = queue->profile;
    uint32_t ids[WINDOW], first = queue->named_count, module = profile->locations[first].module;
    size_t count = 0;
    for (uint32_t id = first; id < MIN(profile->location_count, first + WINDOW); id++)
        if (profile->locations[id].module == module && profile->locations[id].place_count == 0)
            ids[count++] = id;
    name_in_module(queue, module, ids, count);
}

void naming_queue_run(struct naming_queue *queue, uint64_t deadline_ns)
{
    const struct profile *profile = queue->profile;
    for (; queue->named_count < profile->location_count && monotonic_ns() < deadline_ns; queue->named_count++)
        if (profile->locations[queue->named_count].place_count == 0)
            name_next_locations(queue);
}

static void list_new_locations(struct naming_queue *queue)
{
    const struct profile *profile = queue->profile;
    while (queue->module_count < profile->module_count)
        *APPEND(queue->latest_location, queue->module_count) = NO_ID;
    while (queue->listed_count < profile->location_count) {
        uint32_t id = queue->listed_count, module = profile->locations[id].module;
        *APPEND(queue->earlier_location, queue->listed_count) =
            module == NO_ID ? NO_ID : queue->latest_location[module];
        if (module != NO_ID)
            queue->latest_location[module] = id;
    }
}

/* A JIT's code is named again: what its perf map has gained since can give a name, or put one in doubt. */
static void name_module(struct naming_queue *queue, uint32_t module)
{
    struct profile *profile = queue->profile;
    SCOPED(free_memory) uint32_t *ids = NULL;
    size_t count = 0;
    list_new_locations(queue);
    for (uint32_t id = queue->latest_location[module]; id != NO_ID; id = queue->earlier_location[id])
        if (profile->locations[id].place_count == 0 || profile->modules[module].kind == MODULE_ANONYMOUS)
            *APPEND(ids, count) = id;
    name_in_module(queue, module, ids, count);
}

void naming_queue_finish_module(struct naming_queue *queue, uint32_t module)
{
    name_module(queue, module);
    queue->latest_location[module] = NO_ID;
}

void naming_queue_retry_jit(struct naming_queue *queue, bool run_ended)
{
    uint64_t start_ns = monotonic_ns();
    if (!run_ended && start_ns < queue->next_retry_ns)
        return;
    for (uint32_t module = 0; module < queue->profile->module_count; module++)
        if (queue->profile->modules[module].kind == MODULE_ANONYMOUS)
            name_module(queue, module);
    queue->next_retry_ns = start_ns + PAUSE_PER_RETRY_TIME * (monotonic_ns() - start_ns);
}

void naming_queue_clear(struct naming_queue *queue)
{
    free(queue->latest_location);
    free(queue->earlier_location);
    *queue = (struct naming_queue){queue->profile, queue->symbols_of, .context = queue->context};
}
