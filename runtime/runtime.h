/* What stakeout knows of languages' runtimes. Each has a folder here, and a row in runtime.c. */
#pragma once

#include "symbols/name_source.h"
#include "unwind/rule_reader.h"

/* What a thread is doing while it is in one of a runtime's own functions. */
enum runtime_wait { RUNTIME_NO_WAIT, RUNTIME_SPINS, RUNTIME_AWAITS_LOCK, RUNTIME_AWAITS_CONDITION };

/* Any member may be NULL. */
struct runtime {
    const char *language; /* as JSON spells it */
    /* Each of these two detects the runtime, and gives NULL for a module that is not its own. */
    struct rule_source *(*open_rules)(const struct elf_file *file);
    struct name_source *(*open_names)(const struct name_source_input *module);
    /* Each of these takes the name of any function, or the path of any source file. */
    enum runtime_wait (*wait_in)(const char *function);
    bool (*owns_function)(const char *function);
    bool (*owns_source)(const char *path);
};

extern const struct runtime go_runtime, perf_map_runtime, python_runtime;

/* The kinds of frame that follow those of unwind/frame.h. */
enum { FRAME_GO = FRAME_GENERATED + 1, FRAME_PYTHON };

const char *runtime_language(struct frame frame);

/* The hooks of unwind/ and symbols/. Each gives the source of the first runtime that claims the module. */
struct rule_source *runtime_open_rules(const struct elf_file *file);
struct name_source *runtime_open_names(const struct name_source_input *module);

enum runtime_wait runtime_wait_in(const char *function);

/* These tell code that came with a language or a system library from the user's own: by its function's name,
 * and by the path of its source. */
bool is_runtime_name(const char *function);
bool is_runtime_source(const char *path);
