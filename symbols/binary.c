#include "symbols/binary.h"

#include "arch/code_patterns.h"
#include "arch/plt.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "elf/compression.h"
#include "symbols/advice.h"
#include "symbols/demangle.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/name_source.h"
#include "symbols/plt.h"
#include "symbols/pointer_map.h"
#include "symbols/read_error.h"
#include "symbols/worker/progress.h"
#include "unwind/code/code.h"
#include "unwind/fde_index.h"

#include <fcntl.h>

/* With the padding after it. */
enum { LONGEST_SIGNAL_RETURN_BYTES = 64 };

struct binary {
    struct intern_table *texts;
    struct debug_finder finder;
    struct elf_file *file, *debug_file, *mini_debug_file;
    enum file_obstacle obstacle; /* why `file` is only a copy from memory */
    struct fde_index *unwind_entries;

    struct symbol_table *symbols; /* NULL until a name is asked for */
    bool has_all_symbols;
    struct pointer_map demangled; /* of struct symbol_function, by the symbol's name */
    struct plt plt;
    struct name_source *runtime_names; /* or NULL */
    struct debug_info *debug_info;
    bool has_searched_debug_info;
    struct error read_error; /* see read_error.h */
};

/* The code at an address, as far as it is known without DWARF. */
struct named_range {
    struct symbol_function function;
    uint64_t start, end;
};

/* The unwinder skips a table that inflates too far, and has no way to report that. */
static void check_unwind_tables(struct binary *binary)
{
    static const char *const names[] = {".eh_frame", ".debug_frame", ".zdebug_frame"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct elf_section *section = elf_file_section(binary->file, names[i]);
        struct error err;
        if (!inflation_is_allowed(binary->file, &section, 1, &err))
            read_error_note(&binary->read_error, "unwind table", binary->file->path, err.message);
    }
}

struct binary *binary_create(const struct module_file *file, const char *found_at,
                             const struct symbol_search *search, struct intern_table *texts)
{
    struct binary *binary = NEW(struct binary);
    binary->texts = texts;
    binary->obstacle = file->obstacle;
    binary->finder = (struct debug_finder){search, fcntl(file->root_fd, F_DUPFD_CLOEXEC, 0),
                                           .module_path = text_copy(file->path)};
    binary->file = elf_file_load(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), found_at);
    if (!binary->file) {
        binary_destroy(binary);
        return NULL;
    }
    naming_note_file_size(binary->file->contents.size);
    check_unwind_tables(binary);
    binary->unwind_entries = fde_index_create(binary->file);
    binary->runtime_names = name_source_open(search, (struct name_source_input){file, binary->file, texts});
    return binary;
}

static void forget_symbols(struct binary *binary)
{
    pointer_map_clear(&binary->demangled, NULL);
    plt_clear(&binary->plt);
    symbol_table_destroy(TAKE(binary->symbols));
}

void binary_destroy(struct binary *binary)
{
    if (!binary)
        return;
    debug_info_destroy(binary->debug_info);
    if (binary->runtime_names)
        binary->runtime_names->destroy(binary->runtime_names);
    forget_symbols(binary);
    fde_index_destroy(binary->unwind_entries);
    elf_file_close(binary->mini_debug_file);
    elf_file_close(binary->debug_file);
    elf_file_close(binary->file);
    debug_finder_clear(&binary->finder);
    free(binary);
}

/* MiniDebugInfo: an ELF file, packed with xz, that has the function symbols that .dynsym lacks. */
static bool add_mini_debug_symbols(struct binary *binary)
{
    const struct elf_section *section = elf_file_section(binary->file, ".gnu_debugdata");
    if (section && !binary->mini_debug_file) {
        struct error err = {.message = "it is not 64-bit ELF"};
        binary->mini_debug_file = elf_file_load(inflate_xz(section->stored, &err), binary->file->path);
        if (binary->mini_debug_file)
            close_fd(&binary->mini_debug_file->fd);
        else
            read_error_note(&binary->read_error, "MiniDebugInfo", binary->file->path, err.message);
    }
    return binary->mini_debug_file && symbol_table_add_all(binary->symbols, binary->mini_debug_file);
}

static void read_symbols(struct binary *binary)
{
    binary->symbols = symbol_table_create();
    binary->has_all_symbols =
        (binary->debug_file && symbol_table_add_all(binary->symbols, binary->debug_file)) ||
        symbol_table_add_all(binary->symbols, binary->file) || add_mini_debug_symbols(binary);
    symbol_table_add_exported(binary->symbols, binary->file);
}

/* Also makes their file the one to blame for a crash or a hang. */
static void need_symbols(struct binary *binary)
{
    if (!binary->symbols && !has_debug_info(binary->file) && naming_begin_part(PART_DEBUG_FILE, ""))
        binary->debug_file = find_debug_file(&binary->finder, binary->file);
    if (binary->debug_file)
        naming_begin_part(PART_DEBUG_FILE, binary->debug_file->path);
    else
        naming_begin_part(PART_MODULE, "");
    if (!binary->symbols)
        read_symbols(binary);
}

static void download_debug_file(struct binary *binary)
{
    struct elf_file *downloaded =
        naming_begin_part(PART_DEBUG_FILE, "") ? find_debug_file(&binary->finder, binary->file) : NULL;
    if (!downloaded)
        return;
    forget_symbols(binary);
    elf_file_close(binary->debug_file);
    binary->debug_file = downloaded;
    need_symbols(binary);
}

static const struct elf_file *best_file(const struct binary *binary)
{
    return binary->debug_file ?: binary->file;
}

static void need_debug_info(struct binary *binary)
{
    if (binary->has_searched_debug_info)
        return;
    binary->has_searched_debug_info = true;
    need_symbols(binary);
    binary->finder.may_download = binary->finder.search->debuginfod;
    if (binary->finder.may_download && !has_debug_info(best_file(binary)))
        download_debug_file(binary);
    if (has_debug_info(best_file(binary)) && naming_begin_part(PART_DWARF, best_file(binary)->path))
        binary->debug_info = debug_info_create(best_file(binary), &binary->finder, binary->symbols,
                                               binary->texts, &binary->read_error);
    if (binary->debug_file)
        close_fd(&binary->debug_file->fd);
}

/* `has_entry` is as for function_from_module_symbol(). */
static struct symbol_function function_of(struct binary *binary, const char *symbol, bool has_entry)
{
    struct symbol_table *symbols = binary->symbols;
    if (!is_mangled(symbol)) {
        /* A cold part or a clone has no aliases of its own. */
        bool is_part = strchr(symbol, '.') && !strchr(symbol, '@');
        return function_from_module_symbol(binary->texts,
                                           is_part ? symbol_table_public_name(symbols, symbol) : symbol,
                                           symbol_table_evidence(symbols), has_entry);
    }
    bool added;
    struct symbol_function *function = pointer_map_get(&binary->demangled, symbol, sizeof *function, &added);
    if (added)
        *function = function_from_symbol(binary->texts, symbol);
    return *function;
}

static struct named_range range_from_symbol(struct binary *binary, struct symbol symbol, bool has_entry)
{
    return symbol.name
               ? (struct named_range){function_of(binary, symbol.name, has_entry), symbol.start, symbol.end}
               : (struct named_range){0};
}

static const char *stub_name(struct binary *binary, const char *target)
{
    SCOPED(free_memory) char *name = text_format("%s@plt", target);
    return intern_text(binary->texts, name);
}

static struct named_range range_in_plt(struct binary *binary, uint64_t address)
{
    struct named_range range =
        range_from_symbol(binary, plt_find(&binary->plt, binary->file, binary->symbols, address), false);
    if (range.function.named) {
        range.function.name = stub_name(binary, range.function.name);
        range.function.full_name = stub_name(binary, range.function.full_name);
    }
    return range;
}

/* A symbol without a size names the code after it only where that cannot be another function's. */
static struct named_range range_without_sized_symbol(struct binary *binary, uint64_t address)
{
    struct fde_index *entries = binary->unwind_entries;
    struct fde entry;
    if (fde_index_find(entries, address, &entry)) {
        /* A signal trampoline's entry begins a byte early, since 1 is subtracted from return addresses. */
        uint64_t first = entry.start + entry.signal_frame;
        struct symbol label = symbol_table_label(binary->symbols, first);
        struct named_range range =
            range_from_symbol(binary, label.start == first ? label : (struct symbol){0}, false);
        return (struct named_range){range.function, entry.start, entry.end};
    }
    struct symbol label = symbol_table_label(binary->symbols, address);
    uint64_t gap_start = label.start;
    if (label.name)
        fde_index_gap(entries, address, &gap_start, &label.end);
    bool is_sure = label.start == address || (binary->has_all_symbols && label.start == gap_start);
    return is_sure ? range_from_symbol(binary, label, false) : (struct named_range){0};
}

/* `preferred` is the name that debug information has for the function, or NULL. */
static struct named_range range_at(struct binary *binary, uint64_t address, const char *preferred)
{
    need_symbols(binary);
    struct named_range range = range_in_plt(binary, address);
    if (!range.function.named)
        range = range_from_symbol(binary, symbol_table_function(binary->symbols, address, preferred),
                                  preferred != NULL);
    return range.function.named ? range : range_without_sized_symbol(binary, address);
}

static void look_up_all(struct binary *binary, uint64_t address, struct place_list *places)
{
    if (binary->runtime_names && binary->runtime_names->lookup(binary->runtime_names, address, places))
        return;
    need_debug_info(binary);
    if (binary->debug_info && naming_begin_part(PART_DWARF, best_file(binary)->path) &&
        debug_info_lookup(binary->debug_info, address, places))
        return;
    if (places->count == 0)
        *APPEND(places->items, places->count) = (struct symbol_place){0};
    struct symbol_function *real = &places->items[places->count - 1].function;
    struct named_range range = range_at(binary, address, real->name);
    if (range.function.named) {
        real->name = range.function.name;
        real->full_name = range.function.full_name;
        real->named = true;
    }
    if (places->start == places->end) {
        places->start = range.start;
        places->end = range.end;
    }
}

static struct named_range function_at(struct binary *binary, uint64_t address)
{
    SCOPED(place_list_clear) struct place_list places = {0};
    if (binary->runtime_names && binary->runtime_names->lookup(binary->runtime_names, address, &places))
        return (struct named_range){places.items[places.count - 1].function, places.start, places.end};
    return range_at(binary, address, NULL);
}

static struct named_range variable_at(struct binary *binary, uint64_t address)
{
    need_symbols(binary);
    return range_from_symbol(binary, symbol_table_variable(binary->symbols, address), false);
}

static const char *callee_symbol(struct binary *binary, uint64_t return_address)
{
    unsigned char code[LONGEST_LINKED_CALL_BYTES] = {0};
    elf_file_read(binary->file, return_address - sizeof code, code, sizeof code);
    struct call_destination call = arch_call_destination(code, return_address);
    if (call.is_slot)
        return plt_slot_target(&binary->plt, binary->file, binary->symbols, call.address);
    struct symbol symbol = plt_find(&binary->plt, binary->file, binary->symbols, call.address);
    if (!symbol.name)
        symbol = symbol_table_function(binary->symbols, call.address, NULL);
    return call.address && symbol.start == call.address ? symbol.name : NULL;
}

static struct named_range callee_at(struct binary *binary, uint64_t address)
{
    need_symbols(binary);
    const char *symbol = callee_symbol(binary, address + 1);
    return (struct named_range){.function = {symbol, symbol, .named = symbol != NULL}};
}

/* The unwinder knows this code by the same pattern. It has no symbol in a stripped libc, and any name in a
 * runtime that brings its own. A debug file has only the name. */
static bool is_signal_return(struct binary *binary, uint64_t address, const struct place_list *places)
{
    const struct symbol_function *real = &places->items[places->count - 1].function;
    if (real->named && strcmp(real->name, "__restore_rt") == 0)
        return true;
    /* Spares other addresses the read of their code. */
    if (real->named && places->end - places->start > LONGEST_SIGNAL_RETURN_BYTES)
        return false;
    struct code code = {.read = code_read_file, .source = binary->file};
    struct nearby_code around = code_read_nearby(&code, address);
    return arch_code_pattern(&around, false) == PATTERN_SIGNAL_RETURN;
}

void binary_lookup(struct binary *binary, enum symbol_query query, uint64_t address,
                   struct place_list *places)
{
    if (query == QUERY_ALL) {
        look_up_all(binary, address, places);
    } else {
        struct named_range range = query == QUERY_FUNCTION   ? function_at(binary, address)
                                   : query == QUERY_VARIABLE ? variable_at(binary, address)
                                                             : callee_at(binary, address);
        *APPEND(places->items, places->count) = (struct symbol_place){.function = range.function};
        places->start = range.start;
        places->end = range.end;
    }
    if ((query == QUERY_ALL || query == QUERY_FUNCTION) && is_signal_return(binary, address, places)) {
        places->count = 1;
        places->items[0] =
            (struct symbol_place){.function = {SIGNAL_FRAME_NAME, SIGNAL_FRAME_NAME, .named = true}};
    }
}

uint64_t binary_function_address(struct binary *binary, const char *name)
{
    struct name_source *names = binary->runtime_names;
    uint64_t address = names && names->function_address ? names->function_address(names, name) : 0;
    if (address)
        return address;
    need_symbols(binary);
    return symbol_table_function_address(binary->symbols, name);
}

size_t binary_read_code(struct binary *binary, uint64_t address, void *buffer, size_t size)
{
    return elf_file_read(binary->file, address, buffer, size);
}

char *binary_build_id(struct binary *binary)
{
    return build_id_to_hex(binary->file->build_id);
}

const char *binary_advice(struct binary *binary)
{
    need_symbols(binary);
    if (*binary->read_error.message)
        return binary->read_error.message;
    const char *advice = binary->runtime_names ? binary->runtime_names->advice(binary->runtime_names) : NULL;
    /* A runtime's table has no names for the C code beside it. The vDSO exports all that is to be had. */
    if (advice || (binary->runtime_names && !binary->has_searched_debug_info) || binary->debug_info ||
        strcmp(binary->finder.module_path, "[vdso]") == 0)
        return advice;
    SCOPED(free_memory)
    char *text =
        missing_names_advice(binary->file, binary->obstacle, binary->has_all_symbols, &binary->finder);
    return text ? intern_text(binary->texts, text) : NULL;
}

const unsigned char *binary_source_md5(struct binary *binary, const char *path)
{
    return binary->debug_info ? debug_info_source_md5(binary->debug_info, path) : NULL;
}
