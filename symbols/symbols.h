/* Names for one module's addresses. Files are parsed in a worker process, so one that crashes or hangs the
 * parser costs only names of its own module, and the advice says so. All handles belong to one thread. All
 * text is untrusted, and borrowed until symbols_destroy(). */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/scope.h"
#include "symbols/map_stamp.h"
#include "symbols/source_stamp.h"
#include "unwind/frame.h"

#include <stdbool.h>
#include <stdlib.h>

struct name_source_input;

/* Where names are looked for, beyond the module's own symbols. */
struct symbol_search {
    const char *const *debug_dirs;
    size_t debug_dir_count;
    bool debuginfod;
    /* The source of the runtime whose module it is (name_source.h), or NULL. The hook itself may be NULL. */
    struct name_source *(*open_source)(const struct name_source_input *module);
};

/* The name of the code that a signal handler returns to. */
#define SIGNAL_FRAME_NAME "<signal handler called>"

struct symbol_function {
    const char *name;      /* short: "std::vector::push_back", or "libfoo.so+0x1a40" where it has none */
    const char *full_name; /* with template arguments and parameters; tells overloads apart */
    const char *file;      /* where it is declared, or NULL */
    uint32_t line;
    bool named; /* false for module+0xSTART */
};

/* One level of the inlined calls at an address. */
struct symbol_place {
    struct symbol_function function;
    const char *file; /* or NULL */
    uint32_t line;    /* in the innermost, of the address; in the others, of the inlined call */
};

struct symbol_answer {
    const struct symbol_place *places; /* innermost first, the real function last; until the next lookup */
    size_t place_count;                /* at least 1 */
    uint64_t start, end;               /* the unbroken piece of the real function that holds the address */
    bool is_doubtful;                  /* generated code that has no name because several could be true */
};

/* A struct symbol_answer while it is being filled. */
struct place_list {
    struct symbol_place *items; /* innermost first; grown by APPEND */
    size_t count;
    uint64_t start, end; /* equal until they are known */
};

static inline void place_list_clear(struct place_list *places)
{
    free(places->items);
}

/* Starts the worker ahead of need: later, a limit on processes may have been reached. */
void symbols_prepare(const struct symbol_search *search);
/* For as long as a target is sampled. Nobody waits for the names then, and a second thread of ours, or much
 * memory, could be taken from the target. */
void symbols_set_background(bool is_background);
/* Ends the worker, which is quicker than closing each module in it. A later question starts a new one. */
void symbols_finish(void);

/* Never fails: what cannot be read gives module+0xSTART names. Duplicates the descriptors. Keeps `search`,
 * which must not change. */
struct symbols *symbols_create(const struct module_file *file, const struct symbol_search *search);
/* For a module whose file we do not hold. `advice` says why. */
struct symbols *symbols_create_without_file(const char *path, const char *advice);
/* For a recording's module whose binary may be gone: finds a file with this build-id (hex), or gives NULL. */
struct symbols *symbols_create_by_build_id(const char *build_id, const char *path,
                                           const struct symbol_search *search);
void symbols_destroy(struct symbols *symbols);

/* For a core: a descriptor of the program or library that was at `path` and began with `start`; or -1.
 * `found_at` becomes its path, or that of a file of another build, or NULL. The caller frees it. */
int symbols_find_file(const struct symbol_search *search, const char *path, struct bytes start,
                      char **found_at);

/* Everything that is known of `address`. May read debug information, which can be slow. */
struct symbol_answer symbols_lookup(struct symbols *symbols, uint64_t address);
/* The same for a sample's frame. Generated code gets the name that it had then. */
struct symbol_answer symbols_lookup_frame(struct symbols *symbols, struct frame frame);
/* Quick: the short name of the function symbol that covers `address`, or NULL. Reads no DWARF and uses no
 * network. */
const char *symbols_function_name(struct symbols *symbols, uint64_t address);
/* The variable that covers `address`, and how far into it that lies; or NULL. */
const char *symbols_variable_name(struct symbols *symbols, uint64_t address, uint64_t *offset);
/* The symbol of the function to which the call that ends with the byte at `address` goes; or NULL. */
const char *symbols_callee_name(struct symbols *symbols, uint64_t address);
/* Where the function with this symbol begins. Searches all symbols, once for each name. */
bool symbols_function_address(struct symbols *symbols, const char *name, uint64_t *address);

/* As symbols_lookup(), symbols_function_name(), symbols_variable_name() and symbols_callee_name(). All but
 * the first give one place, whose name may be NULL. */
enum symbol_query { QUERY_ALL, QUERY_FUNCTION, QUERY_VARIABLE, QUERY_CALLEE };

/* For many addresses, far quicker than a call for each. Keeps `addresses`. */
struct symbol_batch *symbol_batch_create(struct symbols *symbols, enum symbol_query query,
                                         const uint64_t *addresses, size_t count);
/* For generated code: the version of each address, as in its frame. Keeps `versions`. */
void symbol_batch_set_versions(struct symbol_batch *batch, const uint32_t *versions);
/* The answer for the next address. It lasts, with its texts, until the next call. */
struct symbol_answer symbol_batch_next(struct symbol_batch *batch);
void symbol_batch_destroy(struct symbol_batch *batch);
DEFINE_GUARD(destroy_symbol_batch, struct symbol_batch, symbol_batch_destroy)

/* For generated code, as samples come in: the first notes the state of the perf map. The second gives the
 * frames that are in the module of `frames[0]` their versions as of that state. */
void symbols_set_stamp(struct symbols *symbols, const struct map_stamp *stamp);
void symbols_set_versions(struct symbols *symbols, struct frame *frames, size_t depth);

/* For a module whose addresses are listed_address(): adds the next function. Copies the texts. Its source is
 * true if it is older than `built_s`. */
void symbols_list_function(struct symbols *symbols, struct symbol_function function, int64_t built_s);

/* What code without a symbol is called: "libfoo.so+0x1a40". The caller frees it. */
char *name_by_address(enum module_kind kind, const char *path, uint64_t start);

/* Copies machine code from the file, and returns the number of bytes. */
size_t symbols_read_code(struct symbols *symbols, uint64_t address, void *buffer, size_t size);

/* Hex, or "". */
const char *symbols_build_id(struct symbols *symbols);
/* Why this module's functions lack names and how to get them, in a few words; or NULL where they have them.
 */
const char *symbols_advice(struct symbols *symbols);
/* The user with whose rights the source paths that it gives may be opened. */
uid_t symbols_user(const struct symbols *symbols);
/* What the binary knows of a source file that a lookup has given. */
struct source_stamp symbols_source_stamp(struct symbols *symbols, const char *path);

/* Fails where `search->debuginfod` could do nothing: in a static build, and without a server or the library.
 */
bool symbols_check_debuginfod(struct error *err);
