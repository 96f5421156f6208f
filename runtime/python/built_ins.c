#include "runtime/python/built_ins.h"

#include "base/memory.h"
#include "elf/dynamic_symbols.h"

/* Of the stable ABI: PyMethodDef, PyModuleDef, PyType_Slot and PyType_Spec. */
enum { WORD = 8, METHOD_FUNCTION = 8, METHOD_FLAGS = 16, METHOD_BYTES = 32, ALL_METHOD_FLAGS = 0x2ff };
enum { MODULE_NAME_BEFORE_METHODS = 24 };
enum { SLOT_BYTES = 16, METHODS_SLOT = 64, LAST_SLOT = 127, SPEC_NAME_BEFORE_SLOTS = 24 };
enum { MOST_ENTRIES = 1024, MOST_ALIASES = 8, LONGEST_NAME = 48 };

struct pointer {
    uint64_t slot, value;
};

struct built_ins {
    const struct elf_file *file;
    const struct python_layout *layout;
    struct bytes relocations;
    struct pointer *pointers; /* all in its data that lead into the file */
    size_t count;
};

static Elf64_Rela relocation_at(const struct built_ins *built_ins, size_t index)
{
    Elf64_Rela relocation;
    memcpy(&relocation, built_ins->relocations.at + index * sizeof relocation, sizeof relocation);
    return relocation;
}

static void add_stored_pointers(struct built_ins *built_ins, const Elf64_Phdr *segment, uint64_t low,
                                uint64_t high)
{
    struct bytes data = bytes_slice(built_ins->file->contents, segment->p_offset, segment->p_filesz);
    for (size_t at = -segment->p_vaddr % WORD; at + WORD <= data.size; at += WORD) {
        uint64_t value;
        memcpy(&value, data.at + at, sizeof value);
        if (value > low && value < high)
            *APPEND(built_ins->pointers, built_ins->count) = (struct pointer){segment->p_vaddr + at, value};
    }
}

struct built_ins *built_ins_create(const struct elf_file *file, const struct python_layout *layout)
{
    struct built_ins *built_ins = NEW(struct built_ins);
    *built_ins = (struct built_ins){.file = file, .layout = layout};
    /* Those without a symbol come first, in order of address. Packed ones leave their values in the data. */
    struct bytes all = built_ins->relocations = dynamic_relocations(file);
    size_t count =
        COUNT_LEADING(i, all.size / sizeof(Elf64_Rela), ELF64_R_SYM(relocation_at(built_ins, i).r_info) == 0);
    built_ins->relocations.size = count * sizeof(Elf64_Rela);
    for (size_t i = 0; i < count; i++) {
        Elf64_Rela relocation = relocation_at(built_ins, i);
        *APPEND(built_ins->pointers, built_ins->count) =
            (struct pointer){relocation.r_offset, (uint64_t)relocation.r_addend};
    }
    const Elf64_Phdr *first = elf_file_segment(file, PT_LOAD), *end = file->segments + file->header.e_phnum;
    uint64_t high = 0;
    for (const Elf64_Phdr *segment = first; segment && segment < end; segment++)
        high = segment->p_type == PT_LOAD ? MAX(high, segment->p_vaddr + segment->p_filesz) : high;
    for (const Elf64_Phdr *segment = first; count == 0 && segment && segment < end; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            add_stored_pointers(built_ins, segment, first->p_vaddr + (uint64_t)getpagesize(), high);
    return built_ins;
}

void built_ins_destroy(struct built_ins *built_ins)
{
    if (built_ins)
        free(built_ins->pointers);
    free(built_ins);
}

static uint64_t word_at(const struct built_ins *built_ins, uint64_t slot)
{
    size_t count = built_ins->relocations.size / sizeof(Elf64_Rela);
    size_t index = COUNT_LEADING(i, count, relocation_at(built_ins, i).r_offset < slot);
    if (index < count && relocation_at(built_ins, index).r_offset == slot)
        return (uint64_t)relocation_at(built_ins, index).r_addend;
    return bytes_number_at(elf_file_bytes_at(built_ins->file, slot), 0, WORD);
}

/* The dotted name that the pointer in this slot leads to, or NULL. */
static const char *name_at(const struct built_ins *built_ins, uint64_t slot)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    uint64_t address = word_at(built_ins, slot);
    const char *name = address ? bytes_string_at(elf_file_bytes_at(built_ins->file, address), 0) : NULL;
    size_t length = name ? strspn(name, letters) : 0;
    return length > 1 && length <= LONGEST_NAME && !name[length] ? name : NULL;
}

static bool is_method(const struct built_ins *built_ins, uint64_t entry)
{
    uint64_t flags = word_at(built_ins, entry + METHOD_FLAGS);
    return flags && !(flags & ~(uint64_t)ALL_METHOD_FLAGS) && name_at(built_ins, entry);
}

/* The next slot, from pointer `*index` on, that holds this value; or 0. */
static uint64_t next_slot_with(const struct built_ins *built_ins, uint64_t value, size_t *index)
{
    while (*index < built_ins->count)
        if (built_ins->pointers[(*index)++].value == value)
            return built_ins->pointers[*index - 1].slot;
    return 0;
}

static const char *name_of_spec(const struct built_ins *built_ins, uint64_t methods_slot)
{
    uint64_t slots = methods_slot - WORD, user;
    for (int i = 0; i < LAST_SLOT && word_at(built_ins, slots) - 1 < LAST_SLOT; i++, slots -= SLOT_BYTES)
        if ((user = next_slot_with(built_ins, slots, &(size_t){0})))
            return name_at(built_ins, user - SPEC_NAME_BEFORE_SLOTS);
    return NULL;
}

/* The name of the module or the type that has this method, or NULL. */
static const char *owner_of(const struct built_ins *built_ins, uint64_t entry)
{
    const struct python_layout *layout = built_ins->layout;
    for (int i = 0; i < MOST_ENTRIES && is_method(built_ins, entry - METHOD_BYTES); i++)
        entry -= METHOD_BYTES;
    uint64_t slot = next_slot_with(built_ins, entry, &(size_t){0});
    if (!slot)
        return NULL;
    if (word_at(built_ins, slot - WORD) == METHODS_SLOT)
        return name_of_spec(built_ins, slot);
    return name_at(built_ins, slot - MODULE_NAME_BEFORE_METHODS)
               ?: name_at(built_ins, slot - layout->type_methods + layout->type_name);
}

bool built_ins_name(const struct built_ins *built_ins, uint64_t function, char *name, size_t size)
{
    const char *method = NULL, *owner = NULL;
    size_t index = 0;
    /* One function may be several methods, as acquire() and __enter__() are, and of several types. */
    for (uint64_t slot, found = 0;
         found < MOST_ALIASES && (slot = next_slot_with(built_ins, function, &index));) {
        uint64_t entry = slot - METHOD_FUNCTION;
        if (!is_method(built_ins, entry))
            continue;
        const char *its_owner = owner_of(built_ins, entry), *its_name = name_at(built_ins, entry);
        owner = found++ == 0 || its_owner == owner ? its_owner : NULL;
        method = !method || strlen(its_name) < strlen(method) ? its_name : method;
    }
    bool has_owner = owner && strcmp(owner, "builtins") != 0;
    if (method)
        snprintf(name, size, "%s%s%s", has_owner ? owner : "", has_owner ? "." : "", method);
    return method != NULL;
}
