/* Where the fields of the runtime's `g` are. They move between versions, so they are taken by name from the
 * description of that type, which every program has for its garbage collector and for reflection. */
#pragma once

#include "base/bytes.h"
#include "runtime/go/process.h"

enum g_field {
    G_STACK_LOW,
    G_STACK_HIGH,
    G_SAVED_SP,
    G_SAVED_PC,
    G_SAVED_LINK,
    G_SELF,
    G_SYSCALL_SP,
    G_SYSCALL_PC,
    G_STATUS,
    G_ID,
    G_WAIT_SINCE,
    G_WAIT_REASON,
    G_SWITCHES, /* counts the times that it has stopped running, in one byte */
    G_CREATOR_PC,
    G_START_PC,
    G_FIELD_COUNT,
};

enum { MOST_G_BYTES = 1024 };

struct g_layout {
    size_t offsets[G_FIELD_COUNT];
    size_t size; /* up to the end of the last of them */
};

/* False unless each field is there, with the size that we know. */
bool g_layout_find(const struct go_process *process, struct g_layout *layout);
/* `g` has layout->size bytes. */
uint64_t g_field_of(const struct g_layout *layout, const unsigned char *g, enum g_field field);
