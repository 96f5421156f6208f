/* Source files by the paths that debug information gives, which are untrusted. */
#pragma once

#include "aggregate/archive.h"

struct source_file {
    char *text; /* as source_decode() gives it; or NULL */
    size_t size;
    int64_t modified_s;
    enum source_state state;
    char *found_at;    /* NULL for a text from the archive */
    int missing_errno; /* why there is no text */
};

/* Tries the archive's copy, then the longest ending of `path` under each folder of `search`, then `path`
 * itself. `module` is the one whose debug information has that path. */
struct source_file source_file_read(const struct profile *profile, uint32_t module, const char *path,
                                    const struct source_search *search);
void source_file_clear(struct source_file *file);
/* Why the text may not be what was compiled, to follow the name: "has changed since the build". Or NULL. */
const char *source_file_warning(const struct source_file *file);
/* Where a folder of `search` has it, or NULL. The caller frees it. */
char *source_file_locate(const struct profile *profile, uint32_t module, const char *path,
                         const struct source_search *search);

/* Puts the file's text into the profile's archive, if it can be read. */
void source_file_archive(struct profile *profile, uint32_t module, const char *path,
                         const struct source_search *search);
