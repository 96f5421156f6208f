#include "runtime/python/code.h"

#include "base/memory.h"

enum { LARGEST_HEADER = 256, INSTRUCTION_BYTES = 2, MOST_BYTECODE_BYTES = 1 << 28 };
enum { CACHE_BITS = 14, MOST_CACHED_BYTES = 32 << 20 };
/* Of a name, a path or a table of lines. */
enum { COMPARED_BYTES = 256 };
enum { MOST_CONTENTS = CODE_PART_COUNT + 1 };

static size_t header_size(const struct python_layout *layout)
{
    return MIN(MAX(layout->code_bytecode, layout->code_lines + sizeof(uint64_t)), LARGEST_HEADER);
}

enum identity_word { TYPE, NAME, PATH, LINES, LOCAL_NAMES, FIRST_LINE, BYTECODE, VERSION };

static void identify(const struct python_layout *layout, struct bytes header, uint64_t *identity)
{
    identity[TYPE] = word_in(header, layout->object_type);
    identity[NAME] = word_in(header, layout->code_name);
    identity[PATH] = word_in(header, layout->code_file);
    identity[LINES] = word_in(header, layout->code_lines);
    identity[LOCAL_NAMES] = word_in(header, layout->code_local_names);
    identity[FIRST_LINE] = bytes_number_at(header, layout->code_first_line, sizeof(uint32_t));
    /* From 3.11 on it lies in the object, and this is its length. */
    identity[BYTECODE] = word_in(header, layout->minor >= 11 ? layout->object_size : layout->code_bytecode);
    identity[VERSION] =
        layout->code_version ? bytes_number_at(header, layout->code_version, sizeof(uint32_t)) : 0;
}

static struct python_code *read_parts(const struct python_reader *reader, uint64_t address,
                                      struct bytes header)
{
    const struct python_layout *layout = &reader->runtime->layout;
    SCOPED(unref_python_code) struct python_code *code = NEW(struct python_code);
    const uint64_t *identity = code->identity;
    code->references = 1;
    code->address = address;
    code->minor = layout->minor;
    identify(layout, header, code->identity);
    code->first_line = (uint32_t)identity[FIRST_LINE];
    code->local_names = identity[LOCAL_NAMES];
    if (!python_type_is(reader, address, "code"))
        return NULL;
    if (layout->minor >= 11) {
        code->size = identity[BYTECODE] * INSTRUCTION_BYTES;
        code->first_traceable =
            bytes_number_at(header, layout->code_first_traceable, sizeof(uint32_t)) * INSTRUCTION_BYTES;
    } else {
        code->size = python_read_word(reader, identity[BYTECODE], layout->object_size);
    }
    bool is_sound = code->size <= MOST_BYTECODE_BYTES && code->first_line <= INT32_MAX &&
                    python_string_data(reader, identity[NAME], &code->parts[CODE_NAME]) &&
                    python_string_data(reader, identity[PATH], &code->parts[CODE_FILE]) &&
                    python_bytes_data(reader, identity[LINES], &code->parts[CODE_LINES]);
    return is_sound ? TAKE(code) : NULL;
}

struct python_code *python_code_read(const struct python_reader *reader, uint64_t address)
{
    unsigned char buffer[LARGEST_HEADER];
    struct bytes header = {.at = buffer, .size = header_size(&reader->runtime->layout)};
    return python_read(reader, address, buffer, header.size) ? read_parts(reader, address, header) : NULL;
}

struct python_code *python_code_ref(struct python_code *code)
{
    code->references++;
    return code;
}

void python_code_unref(struct python_code *code)
{
    if (!code || --code->references > 0)
        return;
    for (size_t i = 0; i < CODE_PART_COUNT; i++)
        free(code->parts[i].bytes);
    free(code);
}

/* An address has two slots, so that the cache never has to grow or be swept while a thread is held. */
struct cache_slot {
    uint64_t owner;
    struct python_code *code;
};

struct code_cache {
    struct cache_slot slots[1 << CACHE_BITS][2]; /* the newer first */
    size_t bytes;
};

struct code_cache *code_cache_create(void)
{
    return NEW(struct code_cache);
}

void code_cache_destroy(struct code_cache *cache)
{
    for (size_t i = 0; cache && i < COUNT_OF(cache->slots); i++) {
        python_code_unref(cache->slots[i][0].code);
        python_code_unref(cache->slots[i][1].code);
    }
    free(cache);
}

static struct cache_slot *slots_for(struct code_cache *cache, uint64_t owner, uint64_t address)
{
    return cache->slots[(address + owner) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS)];
}

static bool slot_holds(const struct cache_slot *slot, uint64_t owner, uint64_t address)
{
    return slot->code && slot->owner == owner && slot->code->address == address;
}

static size_t size_of(const struct python_code *code)
{
    return code ? code->parts[CODE_NAME].size + code->parts[CODE_FILE].size + code->parts[CODE_LINES].size
                : 0;
}

static void keep(struct code_cache *cache, uint64_t owner, struct python_code *code)
{
    struct cache_slot *slots = slots_for(cache, owner, code->address);
    size_t dropped = slot_holds(slots, owner, code->address) ? 0 : 1;
    cache->bytes -= size_of(slots[dropped].code);
    python_code_unref(slots[dropped].code);
    if (dropped == 1)
        slots[1] = slots[0];
    bool fits = cache->bytes + size_of(code) <= MOST_CACHED_BYTES;
    slots[0] = (struct cache_slot){owner, fits ? python_code_ref(code) : NULL};
    cache->bytes += size_of(slots[0].code);
}

static struct python_code *find_alike(struct code_cache *cache, uint64_t owner, uint64_t address,
                                      const uint64_t *identity)
{
    const struct cache_slot *slots = slots_for(cache, owner, address);
    for (size_t i = 0; i < 2; i++)
        if (slot_holds(&slots[i], owner, address) &&
            memcmp(slots[i].code->identity, identity, sizeof slots[i].code->identity) == 0)
            return python_code_ref(slots[i].code);
    return NULL;
}

/* The end of a path, and of a qualified name, is where they differ. */
static struct memory_piece compared_piece(const struct python_data *data)
{
    size_t whole = data->size + data->width, size = MIN(whole, COMPARED_BYTES);
    return (struct memory_piece){data->address + whole - size, data->bytes + whole - size, size, false};
}

/* What must still be in the target for a cached code object to be the one that is there. Each piece has that
 * in its buffer. */
static size_t list_contents(const struct python_layout *layout, struct python_code *code,
                            struct memory_piece contents[MOST_CONTENTS])
{
    size_t count = 0;
    if (!code || code->identity[VERSION])
        return 0;
    for (; count < CODE_PART_COUNT; count++)
        contents[count] = compared_piece(&code->parts[count]);
    /* Before 3.10, the table of lines does not tell the length of the bytecode. */
    if (layout->minor < 10)
        contents[count++] = (struct memory_piece){code->identity[BYTECODE] + layout->object_size, &code->size,
                                                  sizeof code->size, false};
    return count;
}

/* From 3.12 on each code object has its own number. Before, one that is compiled after another was freed
 * often gets all of that one's addresses, and only the contents tell them apart. */
static void drop_replaced(const struct python_reader *reader, struct code_request *requests, size_t count)
{
    const struct python_layout *layout = &reader->runtime->layout;
    SCOPED(free_memory) struct memory_piece *pieces = reallocate(NULL, count * MOST_CONTENTS, sizeof *pieces);
    struct memory_piece contents[MOST_CONTENTS];
    size_t piece_count = 0, size = 0;
    for (const struct code_request *request = requests; request < requests + count; request++)
        piece_count += list_contents(layout, request->code, pieces + piece_count);
    for (size_t i = 0; i < piece_count; i++)
        size += pieces[i].size;
    if (piece_count == 0)
        return;
    SCOPED(free_memory) unsigned char *bytes = reallocate(NULL, size, 1);
    for (size_t i = 0, used = 0; i < piece_count; used += pieces[i++].size)
        pieces[i].buffer = bytes + used;
    reader->read(reader, pieces, piece_count);
    const struct memory_piece *piece = pieces;
    for (struct code_request *request = requests; request < requests + count; request++) {
        bool is_same = true;
        for (size_t i = 0, end = list_contents(layout, request->code, contents); i < end; i++, piece++)
            is_same &= piece->is_read && memcmp(piece->buffer, contents[i].buffer, piece->size) == 0;
        if (!is_same)
            python_code_unref(TAKE(request->code));
    }
}

bool code_cache_find(struct code_cache *cache, const struct python_reader *reader, uint64_t owner,
                     struct code_request *requests, size_t count, size_t most_new)
{
    const struct python_layout *layout = &reader->runtime->layout;
    size_t size = header_size(layout), new_count = 0;
    SCOPED(free_memory) unsigned char *headers = allocate(count, size);
    SCOPED(free_memory) struct memory_piece *pieces = allocate(count, sizeof *pieces);
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct memory_piece){requests[i].address, headers + i * size, size, false};
    reader->read(reader, pieces, count);
    for (size_t i = 0; i < count; i++) {
        struct bytes header = {.at = pieces[i].buffer, .size = pieces[i].is_read ? size : 0};
        uint64_t identity[CODE_IDENTITY_WORDS];
        identify(layout, header, identity);
        requests[i].code = find_alike(cache, owner, requests[i].address, identity);
        requests[i].bytecode_copies =
            layout->code_bytecode_copies ? word_in(header, layout->code_bytecode_copies) : 0;
    }
    drop_replaced(reader, requests, count);
    for (size_t i = 0; i < count; i++) {
        if (requests[i].code || !pieces[i].is_read || ++new_count > most_new)
            continue;
        requests[i].code =
            read_parts(reader, requests[i].address, (struct bytes){.at = pieces[i].buffer, .size = size});
        if (requests[i].code)
            keep(cache, owner, requests[i].code);
    }
    return new_count <= most_new;
}
