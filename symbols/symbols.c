#include "symbols/symbols.h"

#include "base/file_as.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/binary.h"
#include "symbols/debug_files.h"
#include "symbols/perf_map.h"

#include <inttypes.h>

/* A module has a binary, a perf map, or neither. */
struct symbols {
    const char *name, *build_id;
    const char *trouble; /* why there is no binary */
    uid_t user;
    struct binary *binary;
    struct perf_map *perf_map;
    struct intern_table texts;
    struct places places;
};

struct symbols *symbols_create(const struct module_file *file, const struct symbol_search *search)
{
    static const struct symbol_search usual_places = {0};
    struct symbols *symbols = NEW(struct symbols);
    symbols->name = intern_text(&symbols->texts, path_base_name(file->path));
    symbols->user = file_user_outside(file->root_fd, file->uid);
    if (file->kind == MODULE_ANONYMOUS)
        symbols->perf_map = perf_map_create(file, &symbols->texts);
    else if (file->kind != MODULE_UNREADABLE)
        symbols->binary = binary_create(file, search ?: &usual_places, &symbols->texts);
    symbols->build_id = symbols->binary ? binary_build_id(symbols->binary) : "";
    symbols->trouble = "its file could not be read as 64-bit ELF";
    return symbols;
}

struct symbols *symbols_create_without_file(const char *path, const char *advice)
{
    struct symbols *symbols =
        symbols_create(&(struct module_file){MODULE_UNREADABLE, path, .fd = -1, .root_fd = -1}, NULL);
    symbols->trouble = advice;
    return symbols;
}

struct symbols *symbols_create_by_build_id(const char *build_id, const char *path,
                                           const struct symbol_search *search)
{
    unsigned char id[MAX_BUILD_ID_BYTES];
    struct bytes wanted = {.at = id, .size = build_id_from_hex(build_id, id)};
    if (wanted.size == 0)
        return NULL;
    SCOPED(debug_finder_clear)
    struct debug_finder finder = {search, -1, text_copy(path), .may_download = search->debuginfod};
    SCOPED(close_fd) int fd = find_binary(&finder, wanted);
    struct module_file file = {.kind = MODULE_FILE, .path = path, .fd = fd, .root_fd = -1};
    return fd >= 0 ? symbols_create(&file, search) : NULL;
}

void symbols_destroy(struct symbols *symbols)
{
    if (!symbols)
        return;
    binary_destroy(symbols->binary);
    perf_map_destroy(symbols->perf_map);
    intern_clear(&symbols->texts);
    places_clear(&symbols->places);
    free(symbols);
}

static bool has_binary(struct symbols *symbols)
{
    if (symbols->binary && binary_was_overwritten(symbols->binary)) {
        binary_destroy(TAKE(symbols->binary));
        symbols->trouble = "its file was overwritten during the run";
    }
    return symbols->binary != NULL;
}

static void name_by_address(struct symbols *symbols, struct symbol_function *function, uint64_t start)
{
    /* Nothing bounds a JIT's functions, and a frame for each address would shred the profile. */
    SCOPED(free_memory)
    char *name =
        symbols->perf_map ? text_copy(symbols->name) : text_format("%s+0x%" PRIx64, symbols->name, start);
    function->name = function->full_name = intern_text(&symbols->texts, name);
}

struct symbol_answer symbols_lookup(struct symbols *symbols, uint64_t address)
{
    struct places *places = &symbols->places;
    *places = (struct places){.items = places->items};
    if (has_binary(symbols))
        binary_lookup(symbols->binary, address, places);
    else if (symbols->perf_map)
        perf_map_lookup(symbols->perf_map, address, places);
    if (places->count == 0)
        *APPEND(places->items, places->count) = (struct symbol_place){0};
    if (places->start == places->end) {
        places->start = address;
        places->end = address + 1;
    }
    struct symbol_function *real = &places->items[places->count - 1].function;
    if (!real->named)
        name_by_address(symbols, real, places->start);
    return (struct symbol_answer){places->items, places->count, places->start, places->end};
}

const char *symbols_function_name(struct symbols *symbols, uint64_t address)
{
    if (!symbols->perf_map)
        return has_binary(symbols) ? binary_function_name(symbols->binary, address) : NULL;
    /* Apart from the last lookup's answer, which the caller may still hold. */
    SCOPED(places_clear) struct places places = {0};
    perf_map_lookup(symbols->perf_map, address, &places);
    return places.count > 0 ? places.items->function.name : NULL;
}

const char *symbols_variable_name(struct symbols *symbols, uint64_t address, uint64_t *offset)
{
    return has_binary(symbols) ? binary_variable_name(symbols->binary, address, offset) : NULL;
}

size_t symbols_read_code(struct symbols *symbols, uint64_t address, void *buffer, size_t size)
{
    return has_binary(symbols) ? binary_read_code(symbols->binary, address, buffer, size) : 0;
}

const char *symbols_build_id(struct symbols *symbols)
{
    return symbols->build_id;
}

uid_t symbols_user(const struct symbols *symbols)
{
    return symbols->user;
}

const char *symbols_advice(struct symbols *symbols)
{
    if (symbols->perf_map)
        return perf_map_advice(symbols->perf_map);
    return has_binary(symbols) ? binary_advice(symbols->binary) : symbols->trouble;
}

struct source_stamp symbols_source_stamp(struct symbols *symbols, const char *path)
{
    return has_binary(symbols) ? binary_source_stamp(symbols->binary, path) : (struct source_stamp){0};
}
