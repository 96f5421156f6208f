/* Large runs of untrusted bytes. At least a page of zeros follows each, so that every string in it ends.
 * Where the memory cannot be had, the result is empty. */
#pragma once

#include "base/slices.h"

/* `room` bytes of zeroed memory, in whole pages, then the first `size` bytes of a file. Should someone cut
 * the file short, reading the lost part raises SIGBUS. */
struct bytes mapping_of_file(int fd, size_t size, size_t room);
/* Zeroed memory that the caller is about to fill. */
struct bytes mapping_of_zeros(size_t size);
/* Keeps the first `size` bytes of such memory. The rest must still be zero. */
struct bytes mapping_shrink(struct bytes zeros, size_t size);
size_t mapping_whole_pages(size_t size);
/* Gets all the pages of such memory in one call, which is far cheaper than a fault for each. */
void mapping_populate(struct bytes zeros);
/* Lets go of the memory behind a part of a mapping. A file's is read again if needed; other parts are lost.
 */
void mapping_evict(struct bytes part);
void mapping_release(struct bytes mapping);
