/* Methods: their frames, and the lines of their bytecodes. */
#pragma once

#include "base/intern.h"
#include "runtime/hotspot/checks.h"

struct hotspot_method {
    struct hotspot_identity identity;
    struct frame frame; /* at line 0 */
    uint64_t bytecodes;
    uint32_t bytecode_count; /* 0 in a native method */
    struct line_start {
        uint32_t bytecode, line;
    } * lines;
    size_t line_count;
};

/* Zeroed at first, but for `checks` and `host`. */
struct hotspot_methods {
    struct hotspot_checks *checks;
    const struct vm_host *host;
    struct intern_table addresses;
    struct hotspot_method **items; /* by address */
    size_t count;
};

/* NULL unless there is a Method at that address. It lasts for this walk, and is checked afterwards. */
const struct hotspot_method *hotspot_method_find(struct hotspot_methods *methods, uint64_t address);
/* The same, for an address that is in the snapshot. */
const struct hotspot_method *hotspot_method_meet(struct hotspot_methods *methods, uint64_t address);
/* Between walks: forgets all, once there are very many. */
void hotspot_methods_trim(struct hotspot_methods *methods);
void hotspot_methods_clear(struct hotspot_methods *methods);

enum { NO_BYTECODE = -1 };

/* With the line of the bytecode at that index. NO_BYTECODE gives line 0. */
struct frame hotspot_method_frame(const struct hotspot_method *method, int32_t bytecode);
/* If that bytecode branches backwards, where to; otherwise itself. */
int32_t hotspot_method_loop_start(const struct hotspot_vm *vm, const struct hotspot_method *method,
                                  int32_t bytecode);
