#include "runtime/go/g_layout.h"

#include "base/memory.h"
#include "base/text.h"

enum { KIND_MASK = 31, KIND_STRUCT = 25, MOST_FIELDS = 128, MOST_NAME_BYTES = 30 };

static const struct wanted_field {
    const char *name, *member; /* `member` is NULL unless the field is a struct */
    size_t size;
} wanted[G_FIELD_COUNT] = {
    [G_STACK_LOW] = {"stack", "lo", 8},      [G_STACK_HIGH] = {"stack", "hi", 8},
    [G_SAVED_SP] = {"sched", "sp", 8},       [G_SAVED_PC] = {"sched", "pc", 8},
    [G_SAVED_LINK] = {"sched", "lr", 8},     [G_SELF] = {"sched", "g", 8},
    [G_SYSCALL_SP] = {"syscallsp", NULL, 8}, [G_SYSCALL_PC] = {"syscallpc", NULL, 8},
    [G_STATUS] = {"atomicstatus", NULL, 4},  [G_ID] = {"goid", NULL, 8},
    [G_WAIT_SINCE] = {"waitsince", NULL, 8}, [G_WAIT_REASON] = {"waitreason", NULL, 1},
    [G_SWITCHES] = {"trackingSeq", NULL, 1}, [G_CREATOR_PC] = {"gopc", NULL, 8},
    [G_START_PC] = {"startpc", NULL, 8},
};

/* The runtime's structtype, structfield and name. */
struct stored_type {
    uint64_t size, pointer_bytes;
    uint32_t hash;
    uint8_t flags, alignment, field_alignment, kind;
    uint64_t equal, gc_data;
    uint32_t name, pointer_type;
    uint64_t package, fields, field_count, field_capacity;
};

struct stored_field {
    uint64_t name, type, offset;
};

struct stored_name {
    uint8_t flags, length;
    char text[MOST_NAME_BYTES];
};

struct struct_type {
    uint64_t size;
    size_t count;
    struct stored_field fields[MOST_FIELDS];
    struct stored_name names[MOST_FIELDS];
};

static uint64_t size_of_type(const struct go_process *process, uint64_t type)
{
    uint64_t size;
    return go_read_static(process, type + offsetof(struct stored_type, size), &size, sizeof size) ? size : 0;
}

static bool read_struct_type(const struct go_process *process, uint64_t address, struct struct_type *type)
{
    struct stored_type stored;
    if (!go_read_static(process, address, &stored, sizeof stored) ||
        (stored.kind & KIND_MASK) != KIND_STRUCT || stored.field_count < 2 ||
        stored.field_count > MOST_FIELDS ||
        !go_read_static(process, stored.fields, type->fields, stored.field_count * sizeof *type->fields))
        return false;
    type->size = stored.size;
    type->count = stored.field_count;
    /* Go 1.18 doubles each offset, to make room for a flag. The first field of our structs has no padding. */
    uint64_t first_size = size_of_type(process, type->fields[0].type), second = type->fields[1].offset;
    if (first_size == 0 || first_size > MOST_G_BYTES || (second != first_size && second != 2 * first_size))
        return false;
    for (size_t i = 0; i < type->count; i++) {
        type->fields[i].offset /= second / first_size;
        if (!go_read_static(process, type->fields[i].name, &type->names[i], sizeof *type->names))
            return false;
    }
    return true;
}

static const struct stored_field *field_named(const struct struct_type *type, const char *name)
{
    for (size_t i = 0; i < type->count; i++)
        if (type->names[i].length <= MOST_NAME_BYTES && type->fields[i].offset < type->size &&
            text_span_is(type->names[i].text, type->names[i].length, name))
            return &type->fields[i];
    return NULL;
}

static bool find_field(const struct go_process *process, const struct struct_type *g,
                       const struct wanted_field *want, size_t *offset)
{
    struct struct_type inner;
    const struct stored_field *field = field_named(g, want->name);
    if (!field)
        return false;
    *offset = field->offset;
    if (want->member) {
        field = read_struct_type(process, field->type, &inner) ? field_named(&inner, want->member) : NULL;
        if (!field)
            return false;
        *offset += field->offset;
    }
    return size_of_type(process, field->type) == want->size && *offset <= MOST_G_BYTES - want->size;
}

static bool read_layout(const struct go_process *process, uint64_t type_address, struct g_layout *layout)
{
    struct struct_type g;
    if (!read_struct_type(process, type_address, &g))
        return false;
    layout->size = 0;
    for (size_t i = 0; i < G_FIELD_COUNT; i++) {
        if (!find_field(process, &g, &wanted[i], &layout->offsets[i]))
            return false;
        layout->size = MAX(layout->size, layout->offsets[i] + wanted[i].size);
    }
    return layout->size <= g.size;
}

bool g_layout_find(const struct go_process *process, struct g_layout *layout)
{
    /* malg allocates a g, and so refers to its type. */
    struct go_references references = go_references_of(process, "runtime.malg");
    for (size_t i = 0; i < references.count; i++)
        if (read_layout(process, references.addresses[i], layout))
            return true;
    return false;
}

uint64_t g_field_of(const struct g_layout *layout, const unsigned char *g, enum g_field field)
{
    const unsigned char *at = g + layout->offsets[field];
    uint64_t word;
    if (wanted[field].size < sizeof word)
        return bytes_unsigned(&(struct bytes){.at = at, .size = sizeof word}, wanted[field].size);
    memcpy(&word, at, sizeof word);
    return word;
}
