/* The code cache, which has all generated code in blobs: compiled methods, the interpreter, and stubs. */
#pragma once

#include "base/intern.h"
#include "runtime/hotspot/checks.h"

enum blob_kind {
    BLOB_COMPILED,
    BLOB_NATIVE_WRAPPER, /* of a JNI method, or of one that the VM implements */
    BLOB_INTERPRETER,
    BLOB_DISPATCH, /* stubs that jump on to a method, with the stack as the call has left it */
    BLOB_ADAPTER,  /* the same, but they may move the arguments */
    BLOB_STUB,
};

enum { BLOB_NAME_SIZE = 64 };

/* Where a compiled method has what. */
struct nmethod {
    uint64_t method;
    uint64_t pcs, scopes, metadata;
    size_t pc_count;
    struct code_range call_stubs; /* through which it calls methods that are interpreted */
    uint64_t deopt_handlers[2];   /* to which a frame returns once it is to be interpreted again */
    int32_t saved_pc_offset;      /* from sp: where such a frame keeps its own pc */
};

struct hotspot_blob {
    struct hotspot_identity identity;
    uint64_t start, end; /* with its header */
    struct code_range code;
    enum blob_kind kind;
    char name[BLOB_NAME_SIZE];
    int64_t frame_bytes; /* from sp at a call to the caller's sp; 0 or less if it is not known */
    struct nmethod nmethod;

    /* For sites.c. */
    struct intern_table positions;
    struct hotspot_site **sites; /* by position; free() takes all of one */
    size_t site_count;
};

enum { MOST_CODE_HEAPS = 8 };

/* Zeroed at first, but for `checks`. */
struct hotspot_code_cache {
    struct hotspot_checks *checks;
    struct code_heap {
        uint64_t start, end, segment_map;
        unsigned segment_shift;
    } heaps[MOST_CODE_HEAPS];
    size_t heap_count;
    struct hotspot_blob **blobs; /* those met, by address */
    size_t blob_count;
};

/* For a VM that has started. */
void hotspot_code_cache_find_heaps(struct hotspot_code_cache *cache);
bool hotspot_code_cache_contains(const struct hotspot_code_cache *cache, uint64_t address);
/* The blob that has code there, or NULL. It lasts until the next call, and is checked after the walk. */
struct hotspot_blob *hotspot_blob_find(struct hotspot_code_cache *cache, uint64_t address);
void hotspot_code_cache_clear(struct hotspot_code_cache *cache);
