/* Has modules' unwind tables and code parsed by `stake-unwind`, a child of the sampler, so that a bad file
 * costs only its own module.
 *
 * One worker serves all files. A file that crashes two in a row is not read again. A worker that is slow on a
 * file is left to it, and a new one serves the other files. That file is served again once the first has
 * answered. The front is told of both. */
#pragma once

#include "runtime/python/binary.h"
#include "runtime/runtime.h"
#include "sampler/socket_channel.h"

struct rule_service;

/* Starts the first worker, so call it before there are threads. Use it only while holding the unwinder.
 * `channel` is NULL in the front, which has nobody to tell. */
struct rule_service *unwind_workers_create(struct channel_writer *channel);
/* Ends the workers, and waits for them briefly. */
void unwind_workers_stop(struct rule_service *service);
/* The same, for a process that goes on. */
void unwind_workers_destroy(struct rule_service *service);
/* Another module may get its id. */
void unwind_workers_forget_module(struct rule_service *service, uint32_t module);

/* As python_binary_facts() and python_binary_code_at(). False where there is no answer, for now or for good.
 */
bool unwind_workers_ask_python_file(struct rule_service *service, uint32_t module, int fd,
                                    struct python_file_facts *facts);
bool unwind_workers_ask_python_code(struct rule_service *service, uint32_t module, int fd, uint64_t address,
                                    struct python_code_facts *facts);
/* Likewise, as runtime_find_vm_exports(). */
bool unwind_workers_ask_vm_exports(struct rule_service *service, uint32_t module, int fd, unsigned runtime,
                                   struct vm_exports *exports);
