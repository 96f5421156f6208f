#include "symbols/source_stamp.h"

#include <string.h>

/* From libiberty, which installs no header for it. */
void *md5_buffer(const char *buffer, size_t size, void *digest);

enum source_state source_stamp_compare(const struct source_stamp *stamp, const void *text, size_t size,
                                       int64_t modified_s)
{
    if (!stamp->has_md5)
        return stamp->built_s > 0 && modified_s > stamp->built_s ? SOURCE_NEWER : SOURCE_UNKNOWN;
    uint32_t digest[sizeof stamp->md5 / sizeof(uint32_t)];
    md5_buffer(text, size, digest);
    return memcmp(digest, stamp->md5, sizeof digest) == 0 ? SOURCE_SAME : SOURCE_CHANGED;
}
