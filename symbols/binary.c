#include "symbols/binary.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "elf/compression.h"
#include "symbols/demangle.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/memo.h"
#include "symbols/name_source.h"
#include "symbols/plt.h"
#include "symbols/problem.h"
#include "symbols/worker/progress.h"
#include "unwind/fde_index.h"

#include <fcntl.h>

struct binary {
    struct intern_table *texts;
    struct debug_finder finder;
    struct elf_file *image, *debug_file, *mini_debug_file;
    struct fde_index *unwind_entries;

    struct symbol_table *symbols; /* NULL until a name is asked for */
    bool has_all_symbols;
    struct memo demangled; /* of struct symbol_function, by the symbol's name */
    struct plt plt;
    struct name_source *runtime_names; /* or NULL */
    struct debug_info *debug_info;
    bool sought_debug_info;
    struct error problem; /* see problem.h */
};

/* The code at an address, as far as it is known without DWARF. */
struct piece {
    struct symbol_function function;
    uint64_t start, end;
};

/* The unwinder passes over such a table in silence: it has no one to tell. */
static void check_unwind_tables(struct binary *binary)
{
    static const char *const names[] = {".eh_frame", ".debug_frame", ".zdebug_frame"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct elf_section *section = elf_file_section(binary->image, names[i]);
        struct error err;
        if (!inflation_is_allowed(binary->image, &section, 1, &err))
            note_unreadable(&binary->problem, "unwind table", binary->image->path, err.message);
    }
}

struct binary *binary_create(const struct module_file *file, const char *found_at,
                             const struct symbol_search *search, struct intern_table *texts)
{
    struct binary *binary = NEW(struct binary);
    binary->texts = texts;
    binary->finder = (struct debug_finder){search, fcntl(file->root_fd, F_DUPFD_CLOEXEC, 0),
                                           .module_path = text_copy(file->path)};
    binary->image = elf_file_load(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), found_at);
    if (!binary->image) {
        binary_destroy(binary);
        return NULL;
    }
    progress_note_file_size(binary->image->contents.size);
    check_unwind_tables(binary);
    binary->unwind_entries = fde_index_create(binary->image);
    binary->runtime_names = name_source_open(search, (struct name_source_input){file, binary->image, texts});
    return binary;
}

static void forget_symbols(struct binary *binary)
{
    memo_clear(&binary->demangled, NULL);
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
    elf_file_close(binary->image);
    debug_finder_clear(&binary->finder);
    free(binary);
}

/* MiniDebugInfo: an ELF file, packed with xz, that has the function symbols that .dynsym lacks. */
static bool add_mini_debug_symbols(struct binary *binary)
{
    const struct elf_section *section = elf_file_section(binary->image, ".gnu_debugdata");
    if (section && !binary->mini_debug_file) {
        struct error err = {.message = "it is not 64-bit ELF"};
        binary->mini_debug_file = elf_file_load(inflate_xz(section->stored, &err), binary->image->path);
        if (binary->mini_debug_file)
            close_fd(&binary->mini_debug_file->fd);
        else
            note_unreadable(&binary->problem, "MiniDebugInfo", binary->image->path, err.message);
    }
    return binary->mini_debug_file && symbol_table_add_all(binary->symbols, binary->mini_debug_file);
}

static void gather_symbols(struct binary *binary)
{
    binary->symbols = symbol_table_create();
    binary->has_all_symbols =
        (binary->debug_file && symbol_table_add_all(binary->symbols, binary->debug_file)) ||
        symbol_table_add_all(binary->symbols, binary->image) || add_mini_debug_symbols(binary);
    symbol_table_add_exported(binary->symbols, binary->image);
}

/* Also declares that they are about to be read. */
static void need_symbols(struct binary *binary)
{
    if (!binary->symbols && !has_debug_info(binary->image) && progress_begin_part(PART_DEBUG_FILE, ""))
        binary->debug_file = find_debug_file(&binary->finder, binary->image);
    if (binary->debug_file)
        progress_begin_part(PART_DEBUG_FILE, binary->debug_file->path);
    else
        progress_begin_part(PART_MODULE, "");
    if (!binary->symbols)
        gather_symbols(binary);
}

static void download_debug_file(struct binary *binary)
{
    struct elf_file *downloaded =
        progress_begin_part(PART_DEBUG_FILE, "") ? find_debug_file(&binary->finder, binary->image) : NULL;
    if (!downloaded)
        return;
    forget_symbols(binary);
    elf_file_close(binary->debug_file);
    binary->debug_file = downloaded;
    need_symbols(binary);
}

static const struct elf_file *best_file(const struct binary *binary)
{
    return binary->debug_file ?: binary->image;
}

static void need_debug_info(struct binary *binary)
{
    if (binary->sought_debug_info)
        return;
    binary->sought_debug_info = true;
    need_symbols(binary);
    binary->finder.may_download = binary->finder.search->debuginfod;
    if (binary->finder.may_download && !has_debug_info(best_file(binary)))
        download_debug_file(binary);
    if (has_debug_info(best_file(binary)) && progress_begin_part(PART_DWARF, best_file(binary)->path))
        binary->debug_info = debug_info_create(best_file(binary), &binary->finder, binary->symbols,
                                               binary->texts, &binary->problem);
    if (binary->debug_file)
        close_fd(&binary->debug_file->fd);
}

static struct symbol_function function_of(struct binary *binary, const char *symbol)
{
    if (!is_mangled(symbol)) {
        /* A cold part or a clone has no aliases of its own. */
        bool is_part = strchr(symbol, '.') && !strchr(symbol, '@');
        return function_from_symbol(binary->texts,
                                    is_part ? symbol_table_public_name(binary->symbols, symbol) : symbol);
    }
    bool added;
    struct symbol_function *function = memo_record(&binary->demangled, symbol, sizeof *function, &added);
    if (added)
        *function = function_from_symbol(binary->texts, symbol);
    return *function;
}

static struct piece piece_from_symbol(struct binary *binary, struct symbol symbol)
{
    return symbol.name ? (struct piece){function_of(binary, symbol.name), symbol.start, symbol.end}
                       : (struct piece){0};
}

static const char *stub_name(struct binary *binary, const char *target)
{
    SCOPED(free_memory) char *name = text_format("%s@plt", target);
    return intern_text(binary->texts, name);
}

static struct piece piece_in_plt(struct binary *binary, uint64_t address)
{
    struct piece piece =
        piece_from_symbol(binary, plt_find(&binary->plt, binary->image, binary->symbols, address));
    if (piece.function.named) {
        piece.function.name = stub_name(binary, piece.function.name);
        piece.function.full_name = stub_name(binary, piece.function.full_name);
    }
    return piece;
}

/* A symbol without a size names the code after it only where that cannot be another function's. */
static struct piece piece_without_sized_symbol(struct binary *binary, uint64_t address)
{
    struct fde_index *entries = binary->unwind_entries;
    struct fde entry;
    if (fde_index_find(entries, address, &entry)) {
        /* A signal trampoline's entry begins a byte early, for the sake of the return address's minus one. */
        uint64_t first = entry.start + entry.signal_frame;
        struct symbol label = symbol_table_label(binary->symbols, first);
        struct piece piece = piece_from_symbol(binary, label.start == first ? label : (struct symbol){0});
        return (struct piece){piece.function, entry.start, entry.end};
    }
    struct symbol label = symbol_table_label(binary->symbols, address);
    uint64_t gap_start = label.start;
    if (label.name)
        fde_index_gap(entries, address, &gap_start, &label.end);
    bool is_sure = label.start == address || (binary->has_all_symbols && label.start == gap_start);
    return is_sure ? piece_from_symbol(binary, label) : (struct piece){0};
}

static struct piece piece_at(struct binary *binary, uint64_t address, const char *preferred)
{
    need_symbols(binary);
    struct piece piece = piece_in_plt(binary, address);
    if (!piece.function.named)
        piece = piece_from_symbol(binary, symbol_table_function(binary->symbols, address, preferred));
    return piece.function.named ? piece : piece_without_sized_symbol(binary, address);
}

static void look_up_all(struct binary *binary, uint64_t address, struct places *places)
{
    if (binary->runtime_names && binary->runtime_names->lookup(binary->runtime_names, address, places))
        return;
    need_debug_info(binary);
    if (binary->debug_info && progress_begin_part(PART_DWARF, best_file(binary)->path) &&
        debug_info_lookup(binary->debug_info, address, places))
        return;
    if (places->count == 0)
        *APPEND(places->items, places->count) = (struct symbol_place){0};
    struct symbol_function *real = &places->items[places->count - 1].function;
    struct piece piece = piece_at(binary, address, real->name);
    if (piece.function.named) {
        real->name = piece.function.name;
        real->full_name = piece.function.full_name;
        real->named = true;
    }
    if (places->start == places->end) {
        places->start = piece.start;
        places->end = piece.end;
    }
}

static struct piece function_at(struct binary *binary, uint64_t address)
{
    SCOPED(places_clear) struct places places = {0};
    if (binary->runtime_names && binary->runtime_names->lookup(binary->runtime_names, address, &places))
        return (struct piece){places.items[places.count - 1].function, places.start, places.end};
    return piece_at(binary, address, NULL);
}

static struct piece variable_at(struct binary *binary, uint64_t address)
{
    need_symbols(binary);
    struct symbol symbol = symbol_table_variable(binary->symbols, address);
    return symbol.name
               ? (struct piece){function_from_symbol(binary->texts, symbol.name), symbol.start, symbol.end}
               : (struct piece){0};
}

void binary_lookup(struct binary *binary, enum symbol_query query, uint64_t address, struct places *places)
{
    if (query == QUERY_ALL) {
        look_up_all(binary, address, places);
        return;
    }
    struct piece piece =
        query == QUERY_FUNCTION ? function_at(binary, address) : variable_at(binary, address);
    *APPEND(places->items, places->count) = (struct symbol_place){.function = piece.function};
    places->start = piece.start;
    places->end = piece.end;
}

size_t binary_read_code(struct binary *binary, uint64_t address, void *buffer, size_t size)
{
    return elf_file_read(binary->image, address, buffer, size);
}

char *binary_build_id(struct binary *binary)
{
    return build_id_to_hex(binary->image->build_id);
}

const char *binary_advice(struct binary *binary)
{
    need_symbols(binary);
    if (*binary->problem.message)
        return binary->problem.message;
    if (binary->runtime_names)
        return binary->runtime_names->advice(binary->runtime_names);
    /* The kernel's vDSO exports what matters, and there is no more to be had. */
    if (binary->has_all_symbols || binary->debug_info || strcmp(binary->finder.module_path, "[vdso]") == 0)
        return NULL;
    if (binary->image->build_id.size == 0 && !elf_file_section(binary->image, ".gnu_debuglink"))
        return "stripped, and without a build-id to find its symbols by; run an unstripped build";
    return binary->finder.search->debuginfod
               ? "stripped, and no debuginfod server has its symbols; install its debug package or use "
                 "--debug-dir"
               : "stripped; install its debug package, or use --debug-dir or --debuginfod";
}

const unsigned char *binary_source_md5(struct binary *binary, const char *path)
{
    return binary->debug_info ? debug_info_source_md5(binary->debug_info, path) : NULL;
}
