/* What attach/ takes from a thread and unwind/ walks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct registers {
    uint64_t pc, sp;
    uint64_t by_dwarf_number[33]; /* pc and sp are here too */
    uint64_t known;               /* a bit per DWARF number; a blocked thread shows only some */
    uint64_t pthread;             /* the C library's pthread_t, where a register tells it; or 0 */
    uint64_t signature_mask;      /* the bits of a return address that may hold a signature; or 0 */
};

struct memory_copy {
    uint64_t address; /* in the target */
    size_t size;
    unsigned char *bytes;
};

/* The frames that an interpreter keeps outside the stack: the first member of its own struct. */
struct heap_frames {
    void (*destroy)(struct heap_frames *frames);
    size_t size; /* about what they take */
};

struct snapshot {
    struct registers registers;
    /* The stack from sp's red zone up, without its untouched pages; and any stack that the thread has
     * switched from. */
    struct memory_copy *copies;
    size_t copy_count;
    struct heap_frames *heap_frames; /* or NULL */
    bool lacks_red_zone;             /* as a perf event's copy does */
    /* When the thread was in this state: by the monotonic clock, and by the clock of file timestamps. */
    uint64_t taken_ns, taken_file_time_ns;
    char *maps; /* the text of /proc/PID/maps at that moment, or NULL */
    /* The libraries on its stack were compared with the unwinder's list of that time; 0 if they were not. */
    uint64_t libraries_listed_ns;
    uint64_t changed_start, changed_end; /* span those that differed; zeros if none did */
};

/* The copy that has all those bytes, or NULL. The search starts at index `first`, and wraps around. */
const struct memory_copy *snapshot_find(const struct snapshot *snapshot, uint64_t address, size_t size,
                                        size_t first);
size_t snapshot_size(const struct snapshot *snapshot);
/* Frees the copies, the heap frames and the maps. */
void snapshot_clear(struct snapshot *snapshot);
