/* Objects in the Java heap. The collector moves them, so an address is good only for a moment, and what is
 * read through it needs a check. Each function gives 0 or NULL on failure. */
#pragma once

#include "runtime/hotspot/vm.h"

/* How many collections have begun. Older versions of Shenandoah do not count. */
uint32_t hotspot_collections(const struct hotspot_vm *vm);
/* With all Java threads stopped. */
bool hotspot_is_collecting(const struct hotspot_vm *vm);

struct hotspot_heap_state {
    uint32_t collections;
    bool is_collecting;
};

/* Those two, read past the cache of pages. */
struct hotspot_heap_state hotspot_heap_state_now(const struct hotspot_vm *vm);

/* ZGC mends a reference only when the program next uses it. */
bool hotspot_heap_stays_stale(const struct hotspot_vm *vm);
/* Whether a reference may still lead to where its object used to be: during a collection, and at any time
 * under ZGC or Shenandoah. */
bool hotspot_references_may_be_stale(const struct hotspot_vm *vm);

/* The object to which the field or the array's item at `address` refers. */
uint64_t hotspot_reference(const struct hotspot_vm *vm, uint64_t address);
/* The same for a member of the VM's own structures, which is an oop in old versions and an OopHandle in new
 * ones. */
uint64_t hotspot_root(const struct hotspot_vm *vm, uint64_t base, enum hotspot_fact member);
/* The object's newest copy, while Shenandoah is moving it. */
uint64_t hotspot_follow_forwarding(const struct hotspot_vm *vm, uint64_t object);

/* Its addresses may differ in a collector's marks. */
bool hotspot_same_object(const struct hotspot_vm *vm, uint64_t object, uint64_t other);

uint64_t hotspot_klass_of(const struct hotspot_vm *vm, uint64_t object);
/* The klass for which a java.lang.Class stands. */
uint64_t hotspot_mirrored_klass(const struct hotspot_vm *vm, uint64_t object);
/* Where the object has the field `name` of the class `holder`, such as "java/lang/Thread". 0 also if it is no
 * instance of that. */
uint64_t hotspot_field_address(const struct hotspot_vm *vm, uint64_t object, const char *holder,
                               const char *name);
/* Up to `most` characters of a String or a char[], in UTF-8. The caller frees it. */
char *hotspot_string(const struct hotspot_vm *vm, uint64_t object, size_t most);
