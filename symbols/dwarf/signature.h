/* Spells a function from its entries. gcc gives no linkage name to a C++ function that other units cannot
 * call: a static one, a lambda, or a template made for one. */
#pragma once

#include "symbols/dwarf/die_tree.h"

/* As a demangler would, "ns::Type::method(int, char const*) const", but with "{lambda(at 12:5)}" for a
 * lambda. The caller frees it. `*name_length` is that of the part before the parameters. */
char *signature_of(struct pointer_map *child_lists, Dwarf_Die *function, size_t *name_length);
