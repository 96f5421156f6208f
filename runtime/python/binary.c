#include "runtime/python/binary.h"

#include "arch/instruction.h"
#include "base/memory.h"
#include "elf/dynamic_symbols.h"
#include "runtime/python/built_ins.h"
#include "unwind/fde_index.h"

/* A program that embeds the interpreter need not export it. Larger tables take too long to search. */
enum { MOST_SEARCHED_NAME_BYTES = 8 << 20 };

struct python_binary {
    const struct elf_file *file;
    struct python_runtime runtime;
    uint64_t evaluation; /* the address of the evaluation loop */
    struct fde_index *fdes;
    struct built_ins *built_ins; /* made at the first need */
};

/* Py_Version exists from 3.11 on. An earlier version is told by the newest function that it has. */
enum wanted_symbol { ANY_VERSION, RUNTIME, EVALUATION, VERSION, NEW_IN_8, NEW_IN_9, NEW_IN_10, WANTED_COUNT };

enum { RUNTIME_SIZE = WANTED_COUNT, FOUND_COUNT };

static const char *const wanted_names[WANTED_COUNT] = {
    "Py_GetVersion", "_PyRuntime", "_PyEval_EvalFrameDefault", "Py_Version", "PyConfig_Clear",
    "PyCMethod_New", "PyIter_Send"};

static bool find_symbols(struct symbol_arrays table, uint64_t addresses[FOUND_COUNT])
{
    const char *first = wanted_names[ANY_VERSION];
    if (table.names.size == 0 || !memmem(table.names.at, table.names.size, first, strlen(first) + 1))
        return false;
    for (Elf64_Sym symbol; table.symbols.size >= sizeof symbol;) {
        memcpy(&symbol, bytes_take(&table.symbols, sizeof symbol).at, sizeof symbol);
        const char *name = symbol.st_shndx == SHN_UNDEF ? NULL : bytes_string_at(table.names, symbol.st_name);
        for (size_t i = 0; name && i < WANTED_COUNT; i++)
            if (strcmp(name, wanted_names[i]) == 0)
                addresses[i] = symbol.st_value;
        if (name && strcmp(name, wanted_names[RUNTIME]) == 0)
            addresses[RUNTIME_SIZE] = symbol.st_size;
    }
    return addresses[ANY_VERSION] != 0;
}

static bool find_unexported_symbols(const struct elf_file *file, uint64_t addresses[FOUND_COUNT])
{
    const struct elf_section *section = elf_file_section_of_type(file, SHT_SYMTAB);
    struct bytes names = section ? elf_file_linked_bytes(file, section) : (struct bytes){0};
    return section && (names.size <= MOST_SEARCHED_NAME_BYTES || elf_file_section(file, ".PyRuntime")) &&
           find_symbols((struct symbol_arrays){.symbols = section->stored, .names = names}, addresses);
}

/* 0 for an alpha or a beta, whose structures may still differ from the release's. */
static unsigned find_minor(const struct elf_file *file, const uint64_t addresses[FOUND_COUNT])
{
    enum { CANDIDATE = 0xc };
    if (!addresses[VERSION])
        return addresses[NEW_IN_10] ? 10 : addresses[NEW_IN_9] ? 9 : addresses[NEW_IN_8] ? 8 : 0;
    uint64_t version = bytes_number_at(elf_file_bytes_at(file, addresses[VERSION]), 0, sizeof(uint32_t));
    return version >> 24 == 3 && (version >> 4 & 0xf) >= CANDIDATE ? version >> 16 & 0xff : 0;
}

struct python_binary *python_binary_open(const struct elf_file *file)
{
    uint64_t addresses[FOUND_COUNT] = {0};
    if (!find_symbols(dynamic_symbols(file), addresses) && !find_unexported_symbols(file, addresses))
        return NULL;
    struct python_binary *binary = NEW(struct python_binary);
    *binary = (struct python_binary){file,
                                     {.address = addresses[RUNTIME], .size = addresses[RUNTIME_SIZE]},
                                     addresses[EVALUATION],
                                     fde_index_create(file),
                                     NULL};
    if (addresses[RUNTIME] && addresses[EVALUATION])
        python_layout_find(find_minor(file, addresses), elf_file_bytes_at(file, addresses[RUNTIME]),
                           &binary->runtime.layout);
    return binary;
}

void python_binary_close(struct python_binary *binary)
{
    if (!binary)
        return;
    fde_index_destroy(binary->fdes);
    built_ins_destroy(binary->built_ins);
    free(binary);
}

struct python_file_facts python_binary_facts(const struct python_binary *binary)
{
    return (struct python_file_facts){true, binary->runtime};
}

static bool describe(struct python_binary *binary, uint64_t function, struct python_code_facts *facts)
{
    facts->is_evaluation = function == binary->evaluation;
    if (!facts->is_evaluation && !binary->built_ins)
        binary->built_ins = built_ins_create(binary->file, &binary->runtime.layout);
    return facts->is_evaluation ||
           built_ins_name(binary->built_ins, function, facts->built_in, sizeof facts->built_in);
}

/* The compiler moves a function's rare paths to a cold part, which has no symbol in a stripped file. It jumps
 * back into the middle of its function, which no other code does. */
static void describe_cold_part(struct python_binary *binary, const struct fde *part,
                               struct python_code_facts *facts)
{
    struct bytes code = bytes_slice(elf_file_bytes_at(binary->file, part->start), 0, part->end - part->start);
    struct fde other = {0};
    for (uint64_t at = 0; at < code.size;) {
        struct instruction instruction = arch_decode(bytes_from(code, at), part->start + at);
        uint64_t target = instruction.target;
        at += instruction.size;
        bool leaves = (instruction.effect == EFFECT_JUMP || instruction.effect == EFFECT_BRANCH) &&
                      target - part->start >= code.size && (target < other.start || target >= other.end);
        if (leaves && fde_index_find(binary->fdes, target, &other) && target != other.start &&
            describe(binary, other.start, facts))
            return;
    }
}

struct python_code_facts python_binary_code_at(struct python_binary *binary, uint64_t address)
{
    struct python_code_facts facts = {0};
    struct fde fde;
    if (fde_index_find(binary->fdes, address, &fde) && !describe(binary, fde.start, &facts))
        describe_cold_part(binary, &fde, &facts);
    return facts;
}
