#include "runtime/python/built_ins.h"

#include "base/memory.h"
#include "elf/dynamic_symbols.h"

#include <wchar.h>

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
    uint64_t code_start, code_end;
    struct pointer *to_code; /* those in its data */
    size_t to_code_count;
};

static Elf64_Rela relocation_at(const struct built_ins *built_ins, size_t index)
{
    Elf64_Rela relocation;
    memcpy(&relocation, built_ins->relocations.at + index * sizeof relocation, sizeof relocation);
    return relocation;
}

static inline void add_pointer(struct built_ins *built_ins, uint64_t slot, uint64_t value)
{
    if (value >= built_ins->code_start && value < built_ins->code_end)
        *APPEND(built_ins->to_code, built_ins->to_code_count) = (struct pointer){slot, value};
}

/* Empty unless the segment has pointers with their values. */
static struct bytes stored_data(const struct built_ins *built_ins, const Elf64_Phdr *segment)
{
    bool has_values =
        built_ins->relocations.size == 0 && segment->p_type == PT_LOAD && segment->p_flags & PF_W;
    return bytes_slice(built_ins->file->contents, segment->p_offset, has_values ? segment->p_filesz : 0);
}

static void add_stored_pointers(struct built_ins *built_ins, const Elf64_Phdr *segment)
{
    struct bytes data = stored_data(built_ins, segment);
    for (size_t at = -segment->p_vaddr % WORD; at + WORD <= data.size; at += WORD) {
        uint64_t value;
        memcpy(&value, data.at + at, sizeof value);
        add_pointer(built_ins, segment->p_vaddr + at, value);
    }
}

static void span_code(const struct elf_file *file, uint64_t *start, uint64_t *end)
{
    *start = UINT64_MAX;
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->header.e_phnum;
         segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            *start = MIN(*start, MAX(segment->p_vaddr, 1));
            *end = MAX(*end, segment->p_vaddr + segment->p_filesz);
        }
}

struct built_ins *built_ins_create(const struct elf_file *file, const struct python_layout *layout)
{
    struct built_ins *built_ins = NEW(struct built_ins);
    *built_ins = (struct built_ins){.file = file, .layout = layout, .relocations = dynamic_relocations(file)};
    span_code(file, &built_ins->code_start, &built_ins->code_end);
    /* Those without a symbol come first, in order of address. Packed ones leave their values in the data. */
    size_t count = COUNT_LEADING(i, built_ins->relocations.size / sizeof(Elf64_Rela),
                                 ELF64_R_SYM(relocation_at(built_ins, i).r_info) == 0);
    built_ins->relocations.size = count * sizeof(Elf64_Rela);
    for (size_t i = 0; i < count; i++)
        add_pointer(built_ins, relocation_at(built_ins, i).r_offset,
                    (uint64_t)relocation_at(built_ins, i).r_addend);
    for (size_t i = 0; i < file->header.e_phnum; i++)
        add_stored_pointers(built_ins, &file->segments[i]);
    return built_ins;
}

void built_ins_destroy(struct built_ins *built_ins)
{
    if (!built_ins)
        return;
    free(built_ins->to_code);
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

/* The first of the offsets `first`, `first` + `stride`, ... that has this word, or SIZE_MAX. No call of the C
 * library looks for a whole word, and wmemchr() is several times as fast as a loop. */
static size_t find_word(struct bytes bytes, size_t first, size_t stride, uint64_t word)
{
    wchar_t start;
    memcpy(&start, &word, sizeof start);
    for (size_t at = first; at + WORD <= bytes.size && (uintptr_t)(bytes.at + at) % sizeof start == 0;
         at += sizeof start) {
        const wchar_t *found =
            wmemchr((const void *)(bytes.at + at), start, (bytes.size - at) / sizeof start);
        if (!found)
            break;
        at = (size_t)((const unsigned char *)found - bytes.at);
        if ((at - first) % stride == 0 && bytes_number_at(bytes, at, WORD) == word)
            return at;
    }
    return SIZE_MAX;
}

/* The first slot that points to this data, or 0. Listing all such pointers takes longer than a dump's
 * searches. */
static uint64_t slot_with(const struct built_ins *built_ins, uint64_t address)
{
    const struct elf_file *file = built_ins->file;
    size_t at =
        find_word(built_ins->relocations, offsetof(Elf64_Rela, r_addend), sizeof(Elf64_Rela), address);
    if (at != SIZE_MAX)
        return relocation_at(built_ins, at / sizeof(Elf64_Rela)).r_offset;
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->header.e_phnum;
         segment++)
        if ((at = find_word(stored_data(built_ins, segment), -segment->p_vaddr % WORD, WORD, address)) !=
            SIZE_MAX)
            return segment->p_vaddr + at;
    return 0;
}

static const char *name_of_spec(const struct built_ins *built_ins, uint64_t methods_slot)
{
    uint64_t slots = methods_slot - WORD, user;
    for (int i = 0; i < LAST_SLOT && word_at(built_ins, slots) - 1 < LAST_SLOT; i++, slots -= SLOT_BYTES)
        if ((user = slot_with(built_ins, slots)))
            return name_at(built_ins, user - SPEC_NAME_BEFORE_SLOTS);
    return NULL;
}

/* The name of the module or the type that has this method, or NULL. */
static const char *owner_of(const struct built_ins *built_ins, uint64_t entry)
{
    const struct python_layout *layout = built_ins->layout;
    for (int i = 0; i < MOST_ENTRIES && is_method(built_ins, entry - METHOD_BYTES); i++)
        entry -= METHOD_BYTES;
    uint64_t slot = slot_with(built_ins, entry);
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
    /* One function may be several methods, as acquire() and __enter__() are, and of several types. */
    for (size_t i = 0, found = 0; found < MOST_ALIASES && i < built_ins->to_code_count; i++) {
        uint64_t entry = built_ins->to_code[i].slot - METHOD_FUNCTION;
        if (built_ins->to_code[i].value != function || !is_method(built_ins, entry))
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
