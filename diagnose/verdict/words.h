/* How findings speak of threads. All text ends with the diagnosis. */
#pragma once

#include "diagnose/inquiry.h"

/* Valid until the next is added. */
struct finding *finding_add(struct inquiry *inquiry, enum finding_kind kind, const char *headline);
void finding_detail(struct finding *finding, const char *line);
/* Lists the threads in the finding, and gives them that role unless they have a graver one. */
void finding_involve(struct finding *finding, struct examined_thread *const *threads, size_t count,
                     enum role role);
/* `lead`, then "in transfer at bank.c:31"; nothing for a thread that has no stack. */
void finding_locate(struct inquiry *inquiry, struct finding *finding, const char *lead,
                    const struct examined_thread *thread);
/* Two lines: "thread 4122 (teller) waits for mutex ledger, held by 4123", "  in transfer at bank.c:31".
 * They are true of the first thread, and said of all. */
void finding_describe(struct inquiry *inquiry, struct finding *finding,
                      struct examined_thread *const *threads, size_t count);

/* The same for threads that differ: by wait and place, the first few. */
void finding_describe_all(struct inquiry *inquiry, struct finding *finding, const struct thread_group *group);

/* "thread 4122 (teller)", "3 threads (4122-4124)" */
const char *words_for_threads(struct inquiry *inquiry, struct examined_thread *const *threads, size_t count);
/* "waits in read on fd 7 (pipe)", "is running"; or of several, "wait in ...", "are running". */
const char *words_for_doing(struct inquiry *inquiry, const struct examined_thread *thread, bool several);
/* "in transfer at bank.c:31": the innermost call outside the language's runtime. NULL without frames. */
const char *words_for_place(struct inquiry *inquiry, const struct frame *frames, size_t depth);
/* "process 4121 (bank)" */
const char *words_for_process(struct inquiry *inquiry, pid_t pid);
