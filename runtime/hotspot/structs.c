#include "runtime/hotspot/structs.h"

#include "base/intern.h"
#include "base/memory.h"

/* A table has about a thousand. */
enum { MOST_ENTRIES = 8192, NAME_SIZE = 160 };

struct named_values {
    struct intern_table names;
    uint64_t *values;
    size_t count;
};

struct hotspot_structs {
    struct named_values tables[TABLE_COUNT];
};

static void add(struct named_values *table, const char *name, uint64_t value)
{
    bool is_new;
    intern(&table->names, name, strlen(name), &is_new);
    if (is_new)
        *APPEND(table->values, table->count) = value;
}

/* `exported` has the values of the exported variables. Each table ends at an entry without a name. */
static void read_fields(struct named_values *table, struct hotspot_memory *memory, const uint64_t *exported)
{
    uint64_t entry = exported[EXPORT_FIELDS];
    for (size_t i = 0; i < MOST_ENTRIES; i++, entry += exported[EXPORT_FIELD_STRIDE]) {
        char name[2 * NAME_SIZE + 1];
        if (!hotspot_text(memory, hotspot_word(memory, entry + exported[EXPORT_FIELD_TYPE_NAME]), name,
                          NAME_SIZE))
            return;
        char *field = stpcpy(name + strlen(name), "::");
        hotspot_text(memory, hotspot_word(memory, entry + exported[EXPORT_FIELD_NAME]), field, NAME_SIZE);
        bool is_static = hotspot_number(memory, entry + exported[EXPORT_FIELD_IS_STATIC], sizeof(int32_t));
        add(table, name,
            hotspot_word(memory, entry + exported[is_static ? EXPORT_FIELD_ADDRESS : EXPORT_FIELD_OFFSET]));
    }
}

/* `exported` begins with the table's address, its stride, and the places of the name and the value. */
static void read_numbers(struct named_values *table, struct hotspot_memory *memory, const uint64_t *exported,
                         size_t size)
{
    enum { ADDRESS, STRIDE, NAME, VALUE };
    uint64_t entry = exported[ADDRESS];
    for (size_t i = 0; i < MOST_ENTRIES; i++, entry += exported[STRIDE]) {
        char name[NAME_SIZE];
        if (!hotspot_text(memory, hotspot_word(memory, entry + exported[NAME]), name, sizeof name))
            return;
        add(table, name,
            (uint64_t)sign_extend(hotspot_number(memory, entry + exported[VALUE], size), 8 * size));
    }
}

struct hotspot_structs *hotspot_structs_read(struct hotspot_memory *memory, const struct vm_exports *exports,
                                             uint64_t bias)
{
    uint64_t exported[EXPORT_COUNT];
    for (size_t i = 0; i < EXPORT_COUNT; i++)
        exported[i] = exports->addresses[i] ? hotspot_word(memory, exports->addresses[i] + bias) : 0;
    struct hotspot_structs *structs = NEW(struct hotspot_structs);
    read_fields(&structs->tables[TABLE_FIELDS], memory, exported);
    read_numbers(&structs->tables[TABLE_SIZES], memory, exported + EXPORT_TYPES, sizeof(uint64_t));
    read_numbers(&structs->tables[TABLE_CONSTANTS], memory, exported + EXPORT_INTS, sizeof(int32_t));
    read_numbers(&structs->tables[TABLE_CONSTANTS], memory, exported + EXPORT_LONGS, sizeof(uint64_t));
    return structs;
}

void hotspot_structs_destroy(struct hotspot_structs *structs)
{
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        intern_clear(&structs->tables[i].names);
        free(structs->tables[i].values);
    }
    free(structs);
}

bool hotspot_structs_find(const struct hotspot_structs *structs, enum hotspot_table table, const char *names,
                          uint64_t *value)
{
    for (size_t length; *names; names += length + (names[length] == '|')) {
        length = strcspn(names, "|");
        uint32_t id = intern_find(&structs->tables[table].names, names, length);
        if (id != NO_ID) {
            *value = structs->tables[table].values[id];
            return true;
        }
    }
    return false;
}
