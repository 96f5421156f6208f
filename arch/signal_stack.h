/* What the kernel's frames of signals have in common on all processors. */
#pragma once

#include "base/snapshot.h"

/* Whether the ucontext_t at offset `at`, which saves `sp`, is that of a signal that arrived on another stack
 * than the signal stack on which it lies. The copy must reach to its uc_mcontext. */
bool context_enters_signal_stack(const struct memory_copy *stack, size_t at, uint64_t sp);
