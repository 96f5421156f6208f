/* Classes, which HotSpot calls klasses. They lie outside the heap and never move, but may be unloaded. */
#pragma once

#include "runtime/hotspot/vm.h"

/* A Symbol's text, which the caller frees. NULL if it cannot be a name. */
char *hotspot_symbol(const struct hotspot_vm *vm, uint64_t symbol);
/* The address of a constant pool's entry; 0 if it has no such entry. */
uint64_t hotspot_pool_entry(const struct hotspot_vm *vm, uint64_t pool, uint64_t index);
/* The text of an entry that is a Symbol, as hotspot_symbol(). */
char *hotspot_pool_text(const struct hotspot_vm *vm, uint64_t pool, uint64_t index);

/* As the VM spells it: "java/util/HashMap$Node", "[B". The caller frees it. NULL on failure. */
char *hotspot_class_name(const struct hotspot_vm *vm, uint64_t klass);
/* The klass, or the superclass of it, that has this name; or 0. */
uint64_t hotspot_find_superclass(const struct hotspot_vm *vm, uint64_t klass, const char *name);
/* Where objects have the field that this very klass declares; or 0. */
uint32_t hotspot_field_offset(const struct hotspot_vm *vm, uint64_t klass, const char *name);
