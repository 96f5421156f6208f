/* What `stakeout dump` prints. Write errors are left in `out`. */
#pragma once

#include "diagnose/diagnosis.h"
#include "output/format.h"

#include <stdio.h>

/* The verdict, then the threads that pass the report's filters, by stack. With `may_fold`, idle groups get
 * a line each where they are many, unless the options ask for them. */
void dump_write_report(FILE *out, const struct diagnosis *diagnosis, const struct report *report,
                       bool may_fold);
/* The same with nothing folded, for a recording. */
char *dump_text(const struct diagnosis *diagnosis, const struct filters *filters);
/* Only the first few groups of threads. `width` is the terminal's, or 0 to shorten no path. */
void dump_write_stacks(FILE *out, const struct diagnosis *diagnosis, size_t most_groups, bool colour,
                       unsigned width);
void dump_write_json(FILE *out, const struct diagnosis *diagnosis, const struct filters *filters);

/* One call of a stack. Its texts are printable. */
struct dump_frame {
    char *function, *full_name, *module, *module_path;
    char *file, *declared_in; /* or NULL */
    enum module_kind module_kind;
    const char *language;
    uint32_t line;
    uint64_t address; /* 0 in a Python frame */
    bool inlined, named;
};

struct dump_stack {
    struct dump_frame *frames; /* leaf first, with inlined calls spread out */
    size_t depth;
    size_t internal_count; /* of the first frames: those under the public call that the thread waits in */
    bool truncated;
};

struct dump_stack dump_stack_create(const struct session *session, const struct dump_thread *thread,
                                    bool native);
struct dump_stack dump_stack_of_tasks(const struct task_group *group);
struct dump_stack dump_stack_of_go(const struct go_program *program, const struct frame *frames,
                                   size_t depth);
void dump_frame_clear(struct dump_frame *frame);
void dump_stack_clear(struct dump_stack *stack);
