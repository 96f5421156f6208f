/* The kernel's frames lie at the leaf end of a stack. What asks where a program is must look past them. */
#pragma once

#include "aggregate/selection.h"

/* flamegraph.pl's mark of a kernel function. */
#define KERNEL_SUFFIX "_[k]"

bool profile_has_kernel(const struct profile *profile);
bool function_is_kernel(const struct profile *profile, const struct profile_function *function);
bool label_is_kernel(const struct selection *selection, uint32_t label);

/* The stack without the kernel's frames. */
struct stack stack_user_part(const struct profile *profile, const struct stack *stack);
/* The path without them, unless that leaves nothing. */
struct path path_user_part(const struct selection *selection, const struct path *path);
/* The kernel function that a wait is in, above those that every wait shares; or NULL. Filters do not change
 * it. */
const char *path_kernel_wait(const struct selection *selection, const struct path *path);
