/* Python objects, by their addresses. Each function checks the object's type and bounds what it reads. It
 * gives 0, NULL or false for anything else, also for the address 0. */
#pragma once

#include "runtime/python/reader.h"

/* Bits of a type's flags. Subclasses have them too. */
enum python_type_flag {
    PYTHON_INT = 1 << 24,
    PYTHON_TUPLE = 1 << 26,
    PYTHON_BYTES = 1 << 27,
    PYTHON_STRING = 1 << 28,
    PYTHON_DICT = 1 << 29,
};

bool python_is(const struct python_reader *reader, uint64_t object, enum python_type_flag flag);
/* Whether its type has this name in C: "code", "_thread.lock", or a class's own name. */
bool python_type_is(const struct python_reader *reader, uint64_t object, const char *name);

/* The contents of a str or a bytes object, as they are stored. */
struct python_data {
    uint64_t address;
    unsigned char *bytes; /* with the zero character that ends them; the caller frees them */
    size_t size;          /* without that */
    unsigned width;       /* of a character */
};

bool python_string_data(const struct python_reader *reader, uint64_t string, struct python_data *data);
bool python_bytes_data(const struct python_reader *reader, uint64_t bytes, struct python_data *data);
/* These two give UTF-8, which is not yet printable. The caller frees it. */
char *python_data_text(const struct python_data *data);
char *python_string(const struct python_reader *reader, uint64_t string);
/* Whether it is this ASCII text. */
bool python_string_is(const struct python_reader *reader, uint64_t string, const char *text);

/* The caller frees these arrays. */
uint64_t *python_tuple_items(const struct python_reader *reader, uint64_t tuple, size_t *count);

struct python_item {
    uint64_t key, value;
    uint64_t hash; /* of the key; 0 in a dict whose keys are all strings. That of a small int is the int */
};

struct python_item *python_dict_items(const struct python_reader *reader, uint64_t dict, size_t *count);
/* The value for a key with this hash, in a dict whose keys are not all strings. Takes a few reads. */
uint64_t python_dict_find_hash(const struct python_reader *reader, uint64_t dict, uint64_t hash);
/* The value for an ASCII key. Reads each key before it. */
uint64_t python_dict_find(const struct python_reader *reader, uint64_t dict, const char *key);
/* From the object's own __dict__, as of an instance or a module. Neither slots nor its class are searched. */
uint64_t python_attribute(const struct python_reader *reader, uint64_t object, const char *name);
/* All of those. The caller frees them. */
struct python_item *python_attributes(const struct python_reader *reader, uint64_t object, size_t *count);

/* In order of address. The caller frees them. */
uint64_t *python_set_items(const struct python_reader *reader, uint64_t set, size_t *count);
/* An int that fits. */
uint64_t python_unsigned(const struct python_reader *reader, uint64_t object);

uint64_t python_type_of(const struct python_reader *reader, uint64_t object);
/* Not yet printable. The caller frees it. */
char *python_type_name(const struct python_reader *reader, uint64_t type);
/* Whether the type, or one that its layout extends, has this name in C. */
bool python_inherits(const struct python_reader *reader, uint64_t type, const char *name);
