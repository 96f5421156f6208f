/* The machine code of sampled functions, and their source files, kept with a profile. */
#pragma once

#include "aggregate/profile.h"
#include "base/compression.h"
#include "symbols/source_stamp.h"

/* In bytes. A larger function, or source file, is not kept. */
enum { ARCHIVE_CODE_LIMIT = 4 << 20, ARCHIVE_TEXT_LIMIT = 64 << 20 };

/* One unbroken piece of a function. */
struct archive_code {
    uint32_t module;
    uint16_t machine; /* the processor's number in an ELF header */
    uint64_t start;
    struct packed bytes;
    struct packed notes; /* its lines and the functions that it calls: see code_notes.h */
};

/* A source file that was hit. Its text is kept only with --archive-source. */
struct archive_source {
    const char *path; /* a text of the profile */
    struct source_stamp stamp;
    struct packed text; /* of size 0 where it is not kept */
    int64_t modified_s; /* of the file that the text came from */
};

/* Where source files that have moved are looked for: --source-dir. */
struct source_search {
    const char *const *dirs;
    size_t dir_count;
};

struct archive {
    bool with_source;
    struct source_search search; /* where to find the sources to keep; the profile's owner may set it */
    struct archive_code *code;
    struct archive_source *sources;
    uid_t *users; /* by module, or NO_ID */
    uint32_t code_count, source_count, user_count;
    struct intern_table code_ids, source_ids;
};

/* Gives the profile an empty archive, which naming then fills. */
void archive_attach(struct profile *profile, bool with_source);
void archive_destroy(struct archive *archive);

/* These take ownership of the packed bytes. An entry that exists is kept, except that a source without text
 * gets the new text. */
void archive_add_code(struct archive *archive, struct archive_code code);
void archive_add_source(struct archive *archive, struct archive_source source);
/* The user who ran the module, and so controls the paths in its debug information. Root opens those paths
 * with that user's rights only. */
void archive_set_user(struct archive *archive, uint32_t module, uid_t user);

/* These accept a null archive, and give NULL or NO_ID for what is not there. */
const struct archive_code *archive_find_code(const struct archive *archive, uint32_t module, uint64_t start);
const struct archive_source *archive_find_source(const struct archive *archive, const char *path);
uid_t archive_user(const struct archive *archive, uint32_t module);
