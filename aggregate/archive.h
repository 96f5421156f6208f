/* The machine code of sampled functions, and their source files, kept with a profile. */
#pragma once

#include "aggregate/profile.h"
#include "base/packed.h"

enum { ARCHIVE_CODE_LIMIT = 4 << 20 }; /* bytes; a larger function is not kept */

/* One unbroken piece of a function. */
struct archive_code {
    uint32_t module;
    uint64_t start;
    struct packed bytes;
    struct packed notes; /* its lines and the functions that it calls: see code_notes.h */
};

struct archive_source {
    const char *path; /* a text of the profile */
    struct packed text;
    bool changed; /* it was modified after its module was built */
};

/* What decides whether the source paths in a module may be followed, and whether they are still valid. */
struct module_origin {
    bool known;
    uid_t reader;      /* as root, we open them with this user's rights */
    uint64_t built_ns; /* the file's modification time, or 0 */
};

struct archive {
    bool with_source;
    struct archive_code *code;
    struct archive_source *sources;
    struct module_origin *origins; /* by module */
    uint32_t code_count, source_count, origin_count;
    struct intern_table code_ids, source_ids, paths_tried;
};

/* Gives the profile an empty archive, which naming then fills. */
void archive_attach(struct profile *profile, bool with_source);
void archive_destroy(struct archive *archive);

/* These take over the packed bytes. What is already there stays. */
void archive_add_code(struct archive *archive, struct archive_code code);
void archive_add_source(struct archive *archive, struct archive_source source);
void archive_set_origin(struct archive *archive, uint32_t module, struct module_origin origin);

/* These accept a null archive, and give NULL or an unknown origin for what is not there. */
const struct archive_code *archive_find_code(const struct archive *archive, uint32_t module, uint64_t start);
const struct archive_source *archive_find_source(const struct archive *archive, const char *path);
struct module_origin archive_origin(const struct archive *archive, uint32_t module);
