#include "runtime/python/objects.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"

enum { MOST_CHARACTERS = 4096, MOST_BYTES = 1 << 20, MOST_ITEMS = 1 << 20, MOST_NAMES_SEARCHED = 1 << 14 };
enum { WORD = sizeof(uint64_t), LARGEST_HEADER = 64 };

uint64_t python_type_of(const struct python_reader *reader, uint64_t object)
{
    return python_read_word(reader, object, reader->runtime->layout.object_type);
}

static uint64_t flags_of(const struct python_reader *reader, uint64_t type)
{
    return python_read_word(reader, type, reader->runtime->layout.type_flags);
}

bool python_is(const struct python_reader *reader, uint64_t object, enum python_type_flag flag)
{
    return flags_of(reader, python_type_of(reader, object)) & flag;
}

static bool has_name(const struct python_reader *reader, uint64_t type, const char *name)
{
    size_t size = strlen(name) + 1;
    SCOPED(free_memory) char *found = allocate(size, 1);
    uint64_t address = python_read_word(reader, type, reader->runtime->layout.type_name);
    return python_read(reader, address, found, size) && memcmp(found, name, size) == 0;
}

bool python_type_is(const struct python_reader *reader, uint64_t object, const char *name)
{
    return has_name(reader, python_type_of(reader, object), name);
}

bool python_inherits(const struct python_reader *reader, uint64_t type, const char *name)
{
    enum { MOST_BASES = 16, BASE_AFTER_METHODS = 24 };
    for (int i = 0; type && i < MOST_BASES; i++) {
        if (has_name(reader, type, name))
            return true;
        type = python_read_word(reader, type, reader->runtime->layout.type_methods + BASE_AFTER_METHODS);
    }
    return false;
}

char *python_type_name(const struct python_reader *reader, uint64_t type)
{
    /* No piece crosses into another page. */
    enum { PIECE = 32, LONGEST = 256 };
    char name[LONGEST];
    uint64_t address = python_read_word(reader, type, reader->runtime->layout.type_name);
    for (size_t done = 0, size; done + PIECE <= sizeof name; done += size) {
        size = PIECE - (address + done) % PIECE;
        if (!python_read(reader, address + done, name + done, size))
            break;
        if (memchr(name + done, 0, size))
            return text_copy(name);
    }
    return NULL;
}

/* Fills in the bytes. The final zero is a check of the rest. */
static bool read_data(const struct python_reader *reader, struct python_data *data)
{
    size_t whole = data->size + data->width;
    SCOPED(free_memory) unsigned char *bytes = reallocate(NULL, whole, 1);
    if (!python_read(reader, data->address, bytes, whole) ||
        bytes_number_at((struct bytes){.at = bytes, .size = whole}, data->size, data->width) != 0)
        return false;
    data->bytes = TAKE(bytes);
    return true;
}

/* The first `size` bytes of an object, if it has that kind of type. Empty otherwise. */
static struct bytes read_header(const struct python_reader *reader, uint64_t object,
                                enum python_type_flag flag, unsigned char buffer[LARGEST_HEADER], size_t size)
{
    struct bytes header = {.at = buffer, .size = MIN(size, LARGEST_HEADER)};
    bool fits = python_read(reader, object, buffer, header.size) &&
                flags_of(reader, word_in(header, reader->runtime->layout.object_type)) & flag;
    return fits ? header : (struct bytes){0};
}

static bool locate_characters(const struct python_reader *reader, uint64_t string, struct python_data *data)
{
    enum { WIDTH_MASK = 7, COMPACT = 8, ASCII = 16 };
    const struct python_layout *layout = &reader->runtime->layout;
    unsigned char buffer[LARGEST_HEADER];
    struct bytes header = read_header(reader, string, PYTHON_STRING, buffer, layout->string_state + WORD);
    uint64_t state = word_in(header, layout->string_state) >> layout->string_kind_bit;
    uint64_t length = word_in(header, layout->object_size);
    unsigned width = state & WIDTH_MASK;
    if ((width != 1 && width != 2 && width != 4) || length > MOST_CHARACTERS)
        return false;
    *data = (struct python_data){.size = length * width, .width = width};
    data->address = !(state & COMPACT)
                        ? python_read_word(reader, string, layout->string_data)
                        : string + (state & ASCII ? layout->string_ascii_data : layout->string_data);
    return true;
}

bool python_string_data(const struct python_reader *reader, uint64_t string, struct python_data *data)
{
    return locate_characters(reader, string, data) && read_data(reader, data);
}

bool python_bytes_data(const struct python_reader *reader, uint64_t bytes, struct python_data *data)
{
    const struct python_layout *layout = &reader->runtime->layout;
    unsigned char buffer[LARGEST_HEADER];
    struct bytes header = read_header(reader, bytes, PYTHON_BYTES, buffer, layout->bytes_data);
    *data = (struct python_data){bytes + layout->bytes_data, NULL, word_in(header, layout->object_size), 1};
    return header.size > 0 && data->size <= MOST_BYTES && read_data(reader, data);
}

char *python_data_text(const struct python_data *data)
{
    /* How Python keeps the bytes of a file's name that are not UTF-8. */
    enum { FIRST_ESCAPE = 0xdc80, LAST_ESCAPE = 0xdcff };
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    for (struct bytes rest = {.at = data->bytes, .size = data->size}; rest.size > 0;) {
        uint64_t code = bytes_unsigned(&rest, data->width);
        if (code < 0x80 || (code >= FIRST_ESCAPE && code <= LAST_ESCAPE))
            putc_unlocked((unsigned char)code, out);
        else
            text_write_character(out, code);
    }
    return text_stream_close(&text);
}

char *python_string(const struct python_reader *reader, uint64_t string)
{
    struct python_data data;
    if (!python_string_data(reader, string, &data))
        return NULL;
    SCOPED(free_memory) unsigned char *bytes = data.bytes;
    return python_data_text(&data);
}

bool python_string_is(const struct python_reader *reader, uint64_t string, const char *text)
{
    struct python_data data;
    /* The length alone rules out most keys of a dict. */
    if (python_read_word(reader, string, reader->runtime->layout.object_size) != strlen(text) ||
        !python_string_data(reader, string, &data))
        return false;
    SCOPED(free_memory) unsigned char *bytes = data.bytes;
    return bytes_equal((struct bytes){.at = bytes, .size = data.size}, bytes_of_text(text));
}

static uint64_t *read_words(const struct python_reader *reader, uint64_t address, uint64_t count)
{
    if (count > MOST_ITEMS)
        return NULL;
    SCOPED(free_memory) uint64_t *words = allocate(count, WORD);
    return python_read(reader, address, words, count * WORD) ? TAKE(words) : NULL;
}

uint64_t *python_tuple_items(const struct python_reader *reader, uint64_t tuple, size_t *count)
{
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t size = python_read_word(reader, tuple, layout->object_size);
    uint64_t *items =
        python_is(reader, tuple, PYTHON_TUPLE) ? read_words(reader, tuple + layout->tuple_items, size) : NULL;
    *count = items ? size : 0;
    return items;
}

/* A dict's keys are a hash table of indexes, and then the entries in the order of their insertion. */
struct key_entries {
    uint64_t address, count;
    bool has_hashes;            /* each is a hash, a key and a value; otherwise the last two */
    uint64_t table, slot_count; /* the table ends where the entries begin */
};

static struct key_entries find_entries(const struct python_reader *reader, uint64_t keys)
{
    /* Up to 3.10 the structure is in no public header. */
    enum {
        OLD_SLOTS = 8,
        OLD_COUNT = 32,
        OLD_INDICES = 40,
        LOG2_SLOTS = 8,
        LOG2_INDEX_BYTES = 9,
        KIND = 10,
        GENERAL_KIND = 0
    };
    const struct python_layout *layout = &reader->runtime->layout;
    unsigned char buffer[OLD_INDICES];
    if (!python_read(reader, keys, buffer, sizeof buffer))
        return (struct key_entries){0};
    struct bytes header = BYTES_OF(buffer);
    if (layout->keys_indices)
        return (struct key_entries){keys + layout->keys_indices +
                                        (UINT64_C(1) << buffer[LOG2_INDEX_BYTES] % 64),
                                    word_in(header, layout->keys_count), buffer[KIND] == GENERAL_KIND,
                                    keys + layout->keys_indices, UINT64_C(1) << buffer[LOG2_SLOTS] % 64};
    uint64_t slots = word_in(header, OLD_SLOTS), width = slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4;
    return (struct key_entries){keys + OLD_INDICES + slots * width, word_in(header, OLD_COUNT), true,
                                keys + OLD_INDICES, slots};
}

/* Objects of one class share their keys, and each has its `values` apart. Otherwise that is 0. */
static struct python_item *read_items(const struct python_reader *reader, uint64_t keys, uint64_t values,
                                      size_t *count)
{
    const struct python_layout *layout = &reader->runtime->layout;
    struct key_entries entries = find_entries(reader, keys);
    size_t stride = entries.has_hashes ? 3 : 2;
    *count = 0;
    if (entries.count > MOST_ITEMS)
        return NULL;
    /* From 3.13 on, an object may have room for fewer values than its class has keys by now. */
    if (values && layout->values_items)
        entries.count = MIN(entries.count, python_read_word(reader, values, 0) & UINT8_MAX);
    SCOPED(free_memory) uint64_t *words = read_words(reader, entries.address, entries.count * stride);
    SCOPED(free_memory)
    uint64_t *apart = values ? read_words(reader, values + layout->values_items, entries.count) : NULL;
    struct python_item *items = NULL;
    for (size_t i = 0; words && (apart || !values) && i < entries.count; i++) {
        const uint64_t *end = words + (i + 1) * stride;
        struct python_item item = {end[-2], apart ? apart[i] : end[-1], entries.has_hashes ? end[-3] : 0};
        if (item.key && item.value)
            *APPEND(items, *count) = item;
    }
    return items;
}

struct python_item *python_dict_items(const struct python_reader *reader, uint64_t dict, size_t *count)
{
    const struct python_layout *layout = &reader->runtime->layout;
    unsigned char buffer[LARGEST_HEADER];
    struct bytes header = read_header(reader, dict, PYTHON_DICT, buffer, layout->dict_values + WORD);
    return read_items(reader, word_in(header, layout->dict_keys), word_in(header, layout->dict_values),
                      count);
}

/* Probes the table in the interpreter's own order. */
uint64_t python_dict_find_hash(const struct python_reader *reader, uint64_t dict, uint64_t hash)
{
    enum { EMPTY = -1, PERTURB_SHIFT = 5, MOST_PROBES = 128 };
    uint64_t keys = python_is(reader, dict, PYTHON_DICT)
                        ? python_read_word(reader, dict, reader->runtime->layout.dict_keys)
                        : 0;
    struct key_entries entries = find_entries(reader, keys);
    uint64_t width = entries.slot_count ? (entries.address - entries.table) / entries.slot_count : 0;
    if (!entries.has_hashes || width == 0 || width > WORD)
        return 0;
    for (uint64_t probes = 0, slot = hash, perturb = hash; probes < MOST_PROBES; probes++) {
        unsigned char stored[WORD];
        uint64_t entry[3];
        slot %= entries.slot_count;
        if (!python_read(reader, entries.table + slot * width, stored, width))
            return 0;
        int64_t index = bytes_signed(&(struct bytes){.at = stored, .size = width}, width);
        if (index == EMPTY)
            return 0;
        if (index >= 0 &&
            python_read(reader, entries.address + (uint64_t)index * sizeof entry, entry, sizeof entry) &&
            entry[0] == hash)
            return entry[2];
        perturb >>= PERTURB_SHIFT;
        slot = slot * 5 + perturb + 1;
    }
    return 0;
}

/* The length rules out most keys, so those of many are read together. */
static uint64_t find_item(const struct python_reader *reader, const struct python_item *items, size_t count,
                          const char *key)
{
    enum { KEYS_PER_READ = 32 };
    count = MIN(count, MOST_NAMES_SEARCHED);
    for (size_t first = 0; first < count; first += KEYS_PER_READ) {
        struct memory_piece pieces[KEYS_PER_READ];
        uint64_t lengths[KEYS_PER_READ];
        size_t piece_count = MIN(count - first, KEYS_PER_READ);
        for (size_t i = 0; i < piece_count; i++)
            pieces[i] = (struct memory_piece){items[first + i].key + reader->runtime->layout.object_size,
                                              &lengths[i], WORD, false};
        reader->read(reader, pieces, piece_count);
        for (size_t i = 0; i < piece_count; i++)
            if (pieces[i].is_read && lengths[i] == strlen(key) &&
                python_string_is(reader, items[first + i].key, key))
                return items[first + i].value;
    }
    return 0;
}

uint64_t python_dict_find(const struct python_reader *reader, uint64_t dict, const char *key)
{
    size_t count;
    SCOPED(free_memory) struct python_item *items = python_dict_items(reader, dict, &count);
    return find_item(reader, items, count, key);
}

/* From 3.11 on, an instance has only its values until its dict is asked for. One of the two is 0. */
struct attributes {
    uint64_t dict, values;
};

static struct attributes find_attributes(const struct python_reader *reader, uint64_t object, uint64_t type)
{
    enum { INLINE_VALUES = 1 << 2, MANAGED_DICT = 1 << 4 };
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t flags = flags_of(reader, type);
    if (!layout->managed_dict_before || !(flags & MANAGED_DICT)) {
        int64_t offset = (int64_t)python_read_word(reader, type, layout->type_dict_offset);
        return (struct attributes){.dict = offset > 0 ? python_read_word(reader, object, offset) : 0};
    }
    int64_t slot = -(int64_t)layout->managed_dict_before;
    uint64_t word = python_read_word(reader, object, slot);
    if (layout->minor == 12 && word % 2 == 1)
        return (struct attributes){.values = word + 1};
    if (word == 0 && layout->minor == 11)
        return (struct attributes){.values = python_read_word(reader, object, slot - WORD)};
    if (word == 0 && layout->minor >= 13 && flags & INLINE_VALUES)
        return (struct attributes){.values =
                                       object + python_read_word(reader, type, layout->type_basic_size)};
    return (struct attributes){.dict = word};
}

struct python_item *python_attributes(const struct python_reader *reader, uint64_t object, size_t *count)
{
    uint64_t type = python_type_of(reader, object);
    struct attributes attributes = find_attributes(reader, object, type);
    if (!attributes.values)
        return python_dict_items(reader, attributes.dict, count);
    uint64_t keys = python_read_word(reader, type, reader->runtime->layout.type_shared_keys);
    return read_items(reader, keys, attributes.values, count);
}

uint64_t python_attribute(const struct python_reader *reader, uint64_t object, const char *name)
{
    size_t count;
    SCOPED(free_memory) struct python_item *items = python_attributes(reader, object, &count);
    return find_item(reader, items, count, name);
}

static int compare_words(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

uint64_t *python_set_items(const struct python_reader *reader, uint64_t set, size_t *count)
{
    enum { MOST_SLOTS = 1 << 23, SLOTS_PER_READ = 512, DELETED_HASH = -1 };
    struct {
        uint64_t fill, used, mask, table;
    } fields;
    struct {
        uint64_t key;
        int64_t hash;
    } slots[SLOTS_PER_READ];
    uint64_t *items = NULL;
    *count = 0;
    if (!python_type_is(reader, set, "set") ||
        !python_read(reader, set + reader->runtime->layout.object_size, &fields, sizeof fields) ||
        fields.mask >= MOST_SLOTS)
        return NULL;
    for (size_t done = 0; done <= fields.mask; done += SLOTS_PER_READ) {
        size_t slot_count = MIN(fields.mask + 1 - done, SLOTS_PER_READ);
        if (!python_read(reader, fields.table + done * sizeof *slots, slots, slot_count * sizeof *slots))
            continue;
        for (size_t i = 0; i < slot_count; i++)
            if (slots[i].key && slots[i].hash != DELETED_HASH)
                *APPEND(items, *count) = slots[i].key;
    }
    sort(items, *count, sizeof *items, compare_words);
    return items;
}

uint64_t python_unsigned(const struct python_reader *reader, uint64_t object)
{
    /* From 3.12 on, the count of digits has the sign in its lowest bits. */
    enum { DIGIT_BITS = 30, MOST_DIGITS = 3, FLAG_BITS = 3, SIGN_MASK = 3 };
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t count = python_read_word(reader, object, layout->object_size), value = 0;
    if (layout->minor >= 12)
        count = count & SIGN_MASK ? 0 : count >> FLAG_BITS;
    uint32_t digits[MOST_DIGITS];
    if (count > MOST_DIGITS || !python_is(reader, object, PYTHON_INT) ||
        !python_read(reader, object + layout->object_size + WORD, digits, count * sizeof *digits))
        return 0;
    for (; count > 0; count--) {
        if (value >> (64 - DIGIT_BITS))
            return 0;
        value = value << DIGIT_BITS | digits[count - 1];
    }
    return value;
}
