/* Builds findings, and words what they say of threads. All text lasts as long as the diagnosis. */
#pragma once

#include "diagnose/verdict/places.h"

/* Valid until the next is added. */
struct finding *finding_add(struct dump_context *context, enum finding_kind kind, const char *headline);
void finding_detail(struct finding *finding, const char *line);
/* Lists the threads in the finding, and gives them that role unless they have a more suspect one. */
void finding_involve(struct finding *finding, struct dump_thread *const *threads, size_t count,
                     enum role role);
/* `lead`, then "in transfer at bank.c:31"; nothing for a thread that has no stack. */
void finding_locate(struct dump_context *context, struct finding *finding, const char *lead,
                    const struct dump_thread *thread);
/* "  title: postgres: app shop [local] idle", where their processes have one. */
void finding_add_titles(struct dump_context *context, struct finding *finding,
                        struct dump_thread *const *threads, size_t count);
/* Two lines: "thread 4122 (teller) waits for mutex ledger, held by 4123", "  in transfer at bank.c:31".
 * The wait and the place are the first thread's. */
void finding_describe(struct dump_context *context, struct finding *finding,
                      struct dump_thread *const *threads, size_t count);

/* Groups the threads by wait and place, and describes the first few groups. */
void finding_describe_all(struct dump_context *context, struct finding *finding,
                          const struct thread_group *group);

/* "thread 4122 (teller)", "3 threads (4122-4124)" */
const char *describe_threads(struct dump_context *context, struct dump_thread *const *threads, size_t count);
/* "waits in read on fd 7 (pipe)", "is running"; or of several, "wait in ...", "are running". */
const char *describe_activity(struct dump_context *context, const struct dump_thread *thread, bool several);
/* "process 4121 (bank)" */
const char *describe_process(struct dump_context *context, pid_t pid);
