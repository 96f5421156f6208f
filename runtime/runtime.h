/* What stakeout knows of languages' runtimes. Each has a folder here, and a row in runtime.c. */
#pragma once

#include "runtime/shown_stack.h"
#include "runtime/vm.h"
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
    bool (*owns_module)(enum module_kind kind, const char *path);
    /* As runtime_find_hidden_frames(). */
    bool *(*find_hidden_frames)(const struct shown_stack *stack);

    /* For a virtual machine: its library's file name, and what the functions below do. */
    const char *vm_library;
    struct vm_exports (*find_vm_exports)(const struct elf_file *file);
    struct vm_walker *(*open_walker)(const struct vm_host *host, const struct vm_exports *exports,
                                     uint64_t bias);
};

extern const struct runtime go_runtime, hotspot_runtime, perf_map_runtime, python_runtime;

/* The kinds of frame that follow those of unwind/frame.h. */
enum { FRAME_GO = FRAME_GENERATED + 1, FRAME_PYTHON, FRAME_JAVA };

const char *runtime_language(struct frame frame);

/* The hooks of unwind/ and symbols/. Each gives the source of the first runtime that claims the module. */
struct rule_source *runtime_open_rules(const struct elf_file *file);
struct name_source *runtime_open_names(const struct name_source_input *module);

/* Whether it is the library of a virtual machine, and of which row. */
bool runtime_of_vm_library(const char *path, unsigned *row);
/* In the addresses of the file, which is mapped. */
struct vm_exports runtime_find_vm_exports(unsigned row, const struct elf_file *file);
/* For a process that has loaded that file `bias` bytes higher. NULL if it cannot be read, or not yet. */
struct vm_walker *runtime_open_walker(unsigned row, const struct vm_host *host,
                                      const struct vm_exports *exports, uint64_t bias);

/* By level: whether the frame is an interpreter's or a virtual machine's own, or only starts one. NULL for a
 * stack without frames of Python or a JVM. The caller frees it. */
bool *runtime_find_hidden_frames(const struct shown_stack *stack);

enum runtime_wait runtime_wait_in(const char *function);

/* These tell code that came with a language or a system library from the user's own: by its function's name,
 * by the path of its source, and by its module. */
bool is_runtime_name(const char *function);
bool is_runtime_source(const char *path);
bool is_runtime_package(enum module_kind kind, const char *path);
