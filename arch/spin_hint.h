/* What arch/spin_loop.c needs to know of a processor. Each function is given code that begins with a whole
 * instruction. */
#pragma once

#include "base/bytes.h"

/* A quick test: false only if no instruction in `code` is a hint. */
bool arch_may_have_spin_hint(struct bytes code);
/* `instruction` is that one alone. */
bool arch_is_spin_hint(struct bytes instruction);
bool arch_is_atomic(struct bytes instruction);
