#include "unwind/go_frames.h"

#include "base/memory.h"
#include "unwind/go_layout.h"

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2, MAX_SIZE_TABLE_BYTES = 8192 };

struct function_entry {
    uint32_t start, record;
};

struct function_record {
    uint32_t start, name, arguments, defer_return, frame_sizes, unused[4];
    uint8_t tail[8]; /* the flags are the second byte; since 1.20, the sixth */
};

struct go_frames {
    const struct elf_file *file;
    uint64_t address;
    struct go_header header;
};

static bool read_part(const struct go_frames *table, uint64_t offset, void *buffer, size_t size)
{
    return elf_file_read(table->file, table->address + offset, buffer, size) == size;
}

struct go_frames *go_frames_create(struct elf_file *file)
{
    struct go_location location;
    if (!go_locate(file, &location))
        return NULL;
    return duplicate(&(struct go_frames){file, location.address, location.header}, sizeof(struct go_frames));
}

static bool read_entry(const struct go_frames *table, uint64_t position, struct function_entry *entry)
{
    return read_part(table, table->header.functions + position * sizeof *entry, entry, sizeof *entry);
}

/* One more entry than there are functions marks the end of the last. */
static bool find_record(const struct go_frames *table, uint64_t offset, struct function_record *record)
{
    struct function_entry entry, found = {0};
    uint64_t low = 0, high = table->header.function_count + 1;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (!read_entry(table, middle, &entry))
            return false;
        if (entry.start <= offset) {
            found = entry;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && low <= table->header.function_count &&
           read_part(table, table->header.functions + found.record, record, sizeof *record) &&
           record->start == found.start;
}

static int64_t frame_size_at(const struct go_frames *table, uint32_t sizes, uint64_t into_function)
{
    unsigned char buffer[MAX_SIZE_TABLE_BYTES];
    uint64_t address = table->address + table->header.pc_tables + sizes;
    struct bytes pairs = {.at = buffer, .size = elf_file_read(table->file, address, buffer, sizeof buffer)};
    return go_value_at(pairs, into_function);
}

static enum go_role role_of(const struct go_frames *table, const struct function_record *record)
{
    static const struct {
        const char *name;
        enum go_role role;
    } special[] = {
        {"runtime.mcall", GO_LEAVES_STACK},
        {"runtime.morestack", GO_LEAVES_STACK},
        {"runtime.gogo", GO_LEAVES_STACK},
        {"gogo", GO_LEAVES_STACK},
        {"runtime.clone", GO_LEAVES_STACK},
        {"_rt0_amd64_linux", GO_ROOT},
        {"_rt0_amd64", GO_ROOT},
        {"runtime.asyncPreempt", GO_INJECTED},
        {"runtime.sigpanic", GO_INJECTED},
        /* Go's own traceback ends there; ours goes on through the signal. */
        {"runtime.sigtramp", GO_ORDINARY},
    };
    char name[32] = "";
    elf_file_read(table->file, table->address + table->header.names + record->name, name, sizeof name - 1);
    for (size_t i = 0; i < COUNT_OF(special); i++)
        if (strcmp(name, special[i].name) == 0)
            return special[i].role;
    unsigned flags = record->tail[table->header.magic == GO_MAGIC_1_18 ? 1 : 5];
    return flags & FLAG_TOP_FRAME ? GO_ROOT : flags & FLAG_WRITES_SP ? GO_SWITCHES_STACK : GO_ORDINARY;
}

bool go_frames_find(const struct go_frames *table, uint64_t address, struct go_frame *frame)
{
    struct function_record record;
    uint64_t offset = address - table->header.text_address;
    if (!find_record(table, offset, &record) || !record.frame_sizes)
        return false;
    *frame = (struct go_frame){.function_start = table->header.text_address + record.start,
                               .size = frame_size_at(table, record.frame_sizes, offset - record.start),
                               .role = role_of(table, &record)};
    return frame->size >= 0;
}
