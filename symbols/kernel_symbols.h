/* Names for the kernel's frames. A frame holds no address of the kernel's, which is a secret that a recording
 * must not give away: its version stands for the function, and its address is the offset into that. */
#pragma once

#include "unwind/frame.h"

#include <stddef.h>

#define KERNEL_MODULE_NAME "[kernel]"

enum kallsyms_access { KALLSYMS_READABLE, KALLSYMS_HIDDEN, KALLSYMS_MISSING };

enum kallsyms_access kallsyms_access(void);

/* `module` is the id that its frames get. Reads /proc/kallsyms once that is needed. */
struct kernel_symbols *kernel_symbols_create(uint32_t module);
void kernel_symbols_destroy(struct kernel_symbols *symbols);

/* Each gives frames, leaf first, which the caller frees. The first takes a perf event's call chain, and the
 * second the text of /proc/TID/stack, or of `wchan`. */
struct frame *kernel_frames_at(struct kernel_symbols *symbols, const uint64_t *pcs, size_t depth);
struct frame *kernel_frames_in(struct kernel_symbols *symbols, const char *text, size_t *depth);

/* KERNEL_MODULE_NAME for unknown code. Borrowed until kernel_symbols_destroy(). */
const char *kernel_function_name(const struct kernel_symbols *symbols, struct frame frame);
