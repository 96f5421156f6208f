#include "symbols/symbol_table.h"

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"
#include "elf/dynamic_symbols.h"
#include "symbols/demangle.h"
#include "symbols/ranges.h"

#include <stdlib.h>

enum { MAX_SOURCES = 2, VERSION_HIDDEN = 0x8000, MAX_ALIASES_COMPARED = 256 };
/* A dump asks for few public names, and this many searches cost about as much as an index of them all. */
enum { MAX_ALIAS_SEARCHES = 16 };

/* A range's value is the number of its entry times MAX_SOURCES, plus the number of its source. */
struct symbol_source {
    const struct elf_file *file;
    struct symbol_arrays arrays;
};

struct symbol_table {
    struct symbol_source sources[MAX_SOURCES];
    size_t source_count;
    struct ranges functions, labels, variables;
    bool has_functions, has_variables, has_aliases, has_evidence;
    struct compiler_evidence evidence;
    struct intern_table private_names;
    const char **public_names; /* by the id of a private name */
    size_t public_name_count, alias_searches;
};

struct symbol_entry {
    Elf64_Sym symbol;
    const char *name; /* or NULL */
    const struct symbol_source *source;
    size_t number;
};

static size_t entry_count(const struct symbol_source *source)
{
    return MIN(source->arrays.symbols.size / sizeof(Elf64_Sym), UINT32_MAX / MAX_SOURCES);
}

static inline Elf64_Sym read_symbol(const struct symbol_source *source, size_t number)
{
    Elf64_Sym symbol;
    memcpy(&symbol, source->arrays.symbols.at + number * sizeof symbol, sizeof symbol);
    return symbol;
}

static inline struct symbol_entry read_entry(const struct symbol_source *source, size_t number)
{
    struct symbol_entry entry = {read_symbol(source, number), .source = source, .number = number};
    if (entry.symbol.st_name != 0 && entry.symbol.st_shndx != SHN_UNDEF && entry.symbol.st_shndx != SHN_ABS)
        entry.name = bytes_string_at(source->arrays.names, entry.symbol.st_name);
    return entry;
}

static struct symbol_entry entry_of(const struct symbol_table *table, const struct range *range)
{
    return read_entry(&table->sources[range->value % MAX_SOURCES], range->value / MAX_SOURCES);
}

static const Elf64_Shdr *section_of(const struct symbol_entry *entry)
{
    const struct elf_file *file = entry->source->file;
    size_t number = entry->symbol.st_shndx;
    return number < file->section_count ? &file->sections[number].header : NULL;
}

static inline bool is_function(const struct symbol_entry *entry)
{
    unsigned type = ELF64_ST_TYPE(entry->symbol.st_info);
    if (!entry->name || type != STT_NOTYPE)
        return entry->name && (type == STT_FUNC || type == STT_GNU_IFUNC);
    const Elf64_Shdr *section = section_of(entry);
    /* Annotations and assemblers' local labels begin with a dot. */
    return section && section->sh_flags & SHF_EXECINSTR && entry->name[0] != '.' && entry->name[0] != '$';
}

struct symbol_table *symbol_table_create(void)
{
    return NEW(struct symbol_table);
}

void symbol_table_destroy(struct symbol_table *table)
{
    if (!table)
        return;
    ranges_clear(&table->functions);
    ranges_clear(&table->labels);
    ranges_clear(&table->variables);
    evidence_clear(&table->evidence);
    intern_clear(&table->private_names);
    free(table->public_names);
    free(table);
}

static bool add_source(struct symbol_table *table, const struct elf_file *file, struct symbol_arrays arrays)
{
    struct symbol_source source = {file, arrays};
    for (size_t i = 0; i < entry_count(&source) && table->source_count < MAX_SOURCES; i++) {
        struct symbol_entry entry = read_entry(&source, i);
        if (is_function(&entry)) {
            table->sources[table->source_count++] = source;
            return true;
        }
    }
    return false;
}

bool symbol_table_add_all(struct symbol_table *table, const struct elf_file *file)
{
    const struct elf_section *section = elf_file_section_of_type(file, SHT_SYMTAB);
    return section && add_source(table, file,
                                 (struct symbol_arrays){.symbols = section->stored,
                                                        .names = elf_file_linked_bytes(file, section)});
}

void symbol_table_add_exported(struct symbol_table *table, const struct elf_file *file)
{
    if (table->source_count < MAX_SOURCES)
        table->sources[table->source_count++] = (struct symbol_source){file, dynamic_symbols(file)};
}

static void index_function(struct symbol_table *table, const struct symbol_entry *entry, uint32_t value)
{
    uint64_t start = entry->symbol.st_value, size = entry->symbol.st_size;
    if (is_function(entry))
        ranges_add(size ? &table->functions : &table->labels, start, start + MAX(size, 1), value);
}

static void index_variable(struct symbol_table *table, const struct symbol_entry *entry, uint32_t value)
{
    uint64_t start = entry->symbol.st_value;
    if (entry->name && ELF64_ST_TYPE(entry->symbol.st_info) == STT_OBJECT)
        ranges_add(&table->variables, start, start + entry->symbol.st_size, value);
}

static inline void index_entries(struct symbol_table *table,
                                 void (*index)(struct symbol_table *, const struct symbol_entry *, uint32_t))
{
    for (size_t source = 0; source < table->source_count; source++) {
        for (size_t i = 0, count = entry_count(&table->sources[source]); i < count; i++) {
            struct symbol_entry entry = read_entry(&table->sources[source], i);
            index(table, &entry, i * MAX_SOURCES + source);
        }
    }
}

static void need_functions(struct symbol_table *table)
{
    if (table->has_functions)
        return;
    table->has_functions = true;
    index_entries(table, index_function);
    ranges_sort(&table->functions);
    ranges_sort(&table->labels);
}

/* Whether only programs that were linked long ago can reach the symbol, as `cfree`. */
static bool is_old_version(const struct symbol_entry *entry)
{
    const char *version = strchr(entry->name, '@');
    if (version)
        return version[1] != '@';
    return bytes_number_at(entry->source->arrays.versions, 2 * entry->number, 2) & VERSION_HIDDEN;
}

/* glibc gives this prefix to the aliases through which it calls itself. */
static const char *without_internal_prefix(const char *name)
{
    return text_starts_with(name, "__GI_") && name[strlen("__GI_")] ? name + strlen("__GI_") : name;
}

/* Lower for the alias that a programmer would have written. */
static uint64_t alias_rank(const struct symbol_entry *entry, const char *preferred)
{
    unsigned binding = ELF64_ST_BIND(entry->symbol.st_info);
    size_t length = strcspn(entry->name, "@");
    const uint64_t criteria[] = {
        without_internal_prefix(entry->name) != entry->name,
        /* The vDSO's other alias is also the name of its caller in libc, which would look like recursion. */
        !text_starts_with(entry->name, "__vdso_"),
        MIN(strspn(entry->name, "_"), 3),
        binding == STB_LOCAL,
        is_old_version(entry),
        binding == STB_WEAK,
        !preferred || strncmp(entry->name, preferred, length) != 0 || preferred[length],
    };
    uint64_t rank = 0;
    for (size_t i = 0; i < COUNT_OF(criteria); i++)
        rank = rank << 2 | criteria[i];
    return rank << 32 | (uint32_t)length;
}

static bool is_more_public(const struct symbol_entry *a, const struct symbol_entry *b, const char *preferred)
{
    if (!a->name || !b->name)
        return a->name != NULL;
    uint64_t first = alias_rank(a, preferred), second = alias_rank(b, preferred);
    if (first != second)
        return first < second;
    /* Crystal's symbols have an '@', at which the linker cuts those that it exports. */
    return text_starts_with(a->name, b->name) ||
           (!text_starts_with(b->name, a->name) && strcmp(a->name, b->name) < 0);
}

/* The most public of the symbols that begin where `found` does and cover `address`. */
static struct symbol best_alias(const struct symbol_table *table, const struct range *found, uint64_t address,
                                const char *preferred)
{
    if (!found)
        return (struct symbol){0};
    const struct range *best = found, *other = found;
    struct symbol_entry best_entry = entry_of(table, best);
    for (int i = 0; i < MAX_ALIASES_COMPARED; i++) {
        other = ranges_find_next(other, address);
        if (!other || other->start != found->start)
            break;
        struct symbol_entry entry = entry_of(table, other);
        if (is_more_public(&entry, &best_entry, preferred)) {
            best = other;
            best_entry = entry;
        }
    }
    if (!best_entry.name || !*best_entry.name)
        return (struct symbol){0};
    return (struct symbol){without_internal_prefix(best_entry.name), best->start, best->end};
}

struct symbol symbol_table_function(struct symbol_table *table, uint64_t address, const char *preferred)
{
    need_functions(table);
    return best_alias(table, ranges_find(&table->functions, address), address, preferred);
}

struct symbol symbol_table_variable(struct symbol_table *table, uint64_t address)
{
    if (!table->has_variables) {
        table->has_variables = true;
        index_entries(table, index_variable);
        ranges_sort(&table->variables);
    }
    return best_alias(table, ranges_find(&table->variables, address), address, NULL);
}

/* The start of the range after `before`, which may be NULL. */
static uint64_t next_start(const struct ranges *ranges, const struct range *before)
{
    size_t next = before ? (size_t)(before - ranges->items) + 1 : 0;
    return next < ranges->count ? ranges->items[next].start : UINT64_MAX;
}

struct symbol symbol_table_label(struct symbol_table *table, uint64_t address)
{
    need_functions(table);
    const struct range *label = ranges_last_before(&table->labels, address);
    const struct range *function = ranges_last_before(&table->functions, address);
    if (!label || (function && function->end > label->start))
        return (struct symbol){0};
    struct symbol_entry entry = entry_of(table, label);
    const Elf64_Shdr *section = section_of(&entry);
    struct symbol symbol = best_alias(table, label, label->start, NULL);
    symbol.end = MIN(next_start(&table->labels, label), next_start(&table->functions, function));
    if (section)
        symbol.end = MIN(symbol.end, section->sh_addr + section->sh_size);
    return address < symbol.end ? symbol : (struct symbol){0};
}

/* Linkers also give one address to unrelated functions with equal code, so the names must be alike too. */
static void note_alias(struct symbol_table *table, const struct range *range)
{
    const char *name = entry_of(table, range).name;
    if (!name || name[0] != '_' || is_mangled(name))
        return;
    const char *public = symbol_table_function(table, range->start, NULL).name;
    size_t length = symbol_stem_length(name);
    bool added = false;
    if (public && public != name) {
        const char *core = public + strspn(public, "_");
        if (memmem(name, length, core, symbol_stem_length(core)))
            intern(&table->private_names, name, length, &added);
    }
    if (added)
        *APPEND(table->public_names, table->public_name_count) = public;
}

/* For the functions whose names begin with the first `length` bytes of `prefix`. */
static void note_aliases(struct symbol_table *table, const char *prefix, size_t length)
{
    need_functions(table);
    const struct range *items = table->functions.items;
    for (size_t i = 0, count = table->functions.count; i < count; i++) {
        bool has_alias = (i > 0 && items[i - 1].start == items[i].start) ||
                         (i + 1 < count && items[i + 1].start == items[i].start);
        if (has_alias && strncmp(entry_of(table, &items[i]).name ?: "", prefix, length) == 0)
            note_alias(table, &items[i]);
    }
}

void symbol_table_prepare(struct symbol_table *table)
{
    if (!table->has_aliases)
        note_aliases(table, "", 0);
    table->has_aliases = true;
}

const char *symbol_table_public_name(struct symbol_table *table, const char *name)
{
    if (name[0] != '_' || is_mangled(name))
        return name;
    size_t length = symbol_stem_length(name);
    if (!table->has_aliases && table->alias_searches++ < MAX_ALIAS_SEARCHES)
        note_aliases(table, name, length);
    else
        symbol_table_prepare(table);
    uint32_t id = intern_find(&table->private_names, name, length);
    return without_internal_prefix(id != NO_ID ? table->public_names[id] : name);
}

/* Gives whether the source has undefined symbols. */
static bool note_evidence(struct compiler_evidence *evidence, const struct symbol_source *source)
{
    bool has_undefined = false;
    for (size_t i = 1, count = entry_count(source); i < count; i++) {
        Elf64_Sym symbol = read_symbol(source, i);
        has_undefined |= symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL;
        /* Reading a name is the cost, and weak symbols are nearly all C++'s templates. */
        if (ELF64_ST_BIND(symbol.st_info) == STB_WEAK)
            continue;
        const char *name = bytes_string_at(source->arrays.names, symbol.st_name) ?: "";
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE)
            evidence_note_file(evidence, name);
        else
            evidence_note_symbol(evidence, name, symbol.st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC));
    }
    return has_undefined;
}

const struct compiler_evidence *symbol_table_evidence(struct symbol_table *table)
{
    /* A table with the undefined symbols has the exported ones too. MiniDebugInfo has neither. */
    for (size_t number = 0; !table->has_evidence && number < table->source_count; number++)
        table->has_evidence = note_evidence(&table->evidence, &table->sources[number]);
    table->has_evidence = true;
    return &table->evidence;
}

uint64_t symbol_table_function_address(struct symbol_table *table, const char *name)
{
    need_functions(table);
    size_t length = strcspn(name, "@");
    for (size_t i = 0; i < table->functions.count; i++) {
        struct symbol_entry entry = entry_of(table, &table->functions.items[i]);
        if (entry.name && strncmp(entry.name, name, length) == 0 && strchr("@", entry.name[length]) &&
            !is_old_version(&entry) && ELF64_ST_TYPE(entry.symbol.st_info) == STT_FUNC)
            return entry.symbol.st_value;
    }
    return 0;
}
