#pragma once

#include "base/text_stream.h"

/* Closes the stream, and gives what was written to it as a gzip file of `*size` bytes, which the caller
 * frees. */
__attribute__((returns_nonnull)) unsigned char *gzip_from_stream(struct text_stream *stream, size_t *size);
