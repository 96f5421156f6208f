/* What the file of a program or a library tells of the interpreter in it. This parses the file, so it runs in
 * a worker process. Its answers are plain data. */
#pragma once

#include "elf/elf_file.h"
#include "runtime/python/layout.h"

enum { BUILT_IN_NAME_SIZE = 96 };

struct python_file_facts {
    bool is_interpreter;
    /* With the file's own address. Its layout is zero for a version that we cannot read. */
    struct python_runtime runtime;
};

struct python_code_facts {
    bool is_evaluation;                /* the function is the evaluation loop */
    char built_in[BUILT_IN_NAME_SIZE]; /* what Python calls it: "time.sleep", "list.sort"; or "" */
};

/* NULL for a file without an interpreter. `file` is mapped, and outlives the result. */
struct python_binary *python_binary_open(const struct elf_file *file);
void python_binary_close(struct python_binary *binary);

struct python_file_facts python_binary_facts(const struct python_binary *binary);
struct python_code_facts python_binary_code_at(struct python_binary *binary, uint64_t address);
