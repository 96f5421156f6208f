#include "runtime/python/layout.h"

enum { FIRST_TO_PUBLISH = 13 };

/* The start of _Py_DebugOffsets is the same in all versions. */
static const char cookie[8] = {'x', 'd', 'e', 'b', 'u', 'g', 'p', 'y'};
enum { FREE_THREADED_AT = 16 };

bool python_layout_find(unsigned minor, struct bytes runtime, struct python_layout *layout)
{
    bool publishes = minor >= FIRST_TO_PUBLISH;
    if (minor < OLDEST_PYTHON_MINOR || minor > NEWEST_PYTHON_MINOR ||
        (publishes && !bytes_equal(bytes_slice(runtime, 0, sizeof cookie), BYTES_OF(cookie))))
        return false;
    *layout = (struct python_layout){
        .minor = (uint8_t)minor,
        .is_free_threaded = publishes && bytes_number_at(runtime, FREE_THREADED_AT, sizeof(uint64_t))};
    size_t later = publishes ? minor - FIRST_TO_PUBLISH : 0;
    size_t column = minor - OLDEST_PYTHON_MINOR + later + layout->is_free_threaded;
#define OFFSET(name, ...) layout->name = (const uint16_t[]){__VA_ARGS__}[column];
#define PUBLISHED(name, ...)                                                                                 \
    layout->name = publishes ? (uint32_t)bytes_number_at(runtime, (const uint16_t[]){__VA_ARGS__}[later], 4) \
                             : layout->name;
#include "runtime/python/offsets.def"
    return true;
}
