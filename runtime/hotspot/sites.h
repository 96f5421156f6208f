/* All that the code at one position says of a frame. It is worked out once, and kept with the blob. */
#pragma once

#include "runtime/hotspot/exits.h"
#include "runtime/hotspot/methods.h"

struct hotspot_site {
    bool is_interpreted; /* fp leads to the method and to the caller */
    bool is_deopt_entry;
    bool may_call_java; /* a Java method can return here */
    bool has_exit;
    struct hotspot_exit exit;
    size_t depth;
    struct frame frames[]; /* innermost first; no method in the interpreter */
};

/* NULL if no thread can stand there. It lasts as long as the blob. */
const struct hotspot_site *hotspot_site_find(struct hotspot_methods *methods, struct hotspot_blob *blob,
                                             struct code_position position);

/* For generated code that is no method. */
struct frame hotspot_stub_frame(const struct vm_host *host, const char *name);
