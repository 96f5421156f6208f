/* Reads /tmp/perf-PID.map, whose lines are "START SIZE NAME", as it appears, grows and is written anew. */
#pragma once

#include "runtime/perf_map/map_lines.h"
#include "symbols/symbols.h"

/* What the file held from one rewrite to the next. Number 0 is the time before there was a file. */
struct map_edition {
    uint64_t position; /* of its first byte; the same as the last one's if it began with its bytes */
    struct map_state first, last; /* in which we have read it */
};

struct map_file {
    char path[32];
    struct map_lines lines;
    struct map_edition *editions;
    size_t edition_count;
    uint64_t unread_from; /* the position at which it became too large, or UINT64_MAX */
    int open_error;       /* the errno of the last try to open it, or 0 */
    bool is_foreign;      /* the file at `path` belongs to another user */
    bool is_buffered;     /* it is written in blocks, not line by line */
    bool is_snapshot;     /* it is HotSpot's, which is written only on request */

    struct intern_table *texts;
    int root_fd, fd;
    uid_t uid;
    ino_t inode;
    size_t kept_bytes;
    off_t read_to;
    uint32_t checksum; /* of all bytes before `read_to` */
    char tail[128];    /* the bytes before `read_to`, which show whether the file only grew */
    size_t tail_size;
};

/* `texts` keeps the names. */
void map_file_open(struct map_file *file, const struct module_file *module, struct intern_table *texts);
/* Reads what is new. */
void map_file_refresh(struct map_file *file);
/* The edition that the file held in that state. NULL if it was written over before we could read it. */
const struct map_edition *map_file_edition(const struct map_file *file, struct map_state state);
void map_file_close(struct map_file *file);

static inline const struct map_edition *map_file_last_edition(const struct map_file *file)
{
    return &file->editions[file->edition_count - 1];
}

static inline uint64_t map_edition_end(const struct map_edition *edition)
{
    return edition->position + edition->last.size;
}
