/* Tells whether a source file is still the one that was compiled. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MD5_BYTES = 16 };

/* What a binary knows of one source file. A recording can keep it. */
struct source_stamp {
    bool has_md5; /* clang and rustc write one in DWARF 5 */
    unsigned char md5[MD5_BYTES];
    int64_t built_s; /* the binary's modification time, or 0 */
};

enum source_state {
    SOURCE_UNKNOWN, /* there is no checksum, and no sign of a change */
    SOURCE_SAME,
    SOURCE_CHANGED,
    SOURCE_NEWER, /* there is no checksum, and the file was written after the binary: it may have changed */
};

/* `modified_s` is the modification time of the file that holds `text`. */
enum source_state source_stamp_compare(const struct source_stamp *stamp, const void *text, size_t size,
                                       int64_t modified_s);
