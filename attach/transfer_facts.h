/* What a transfer's arguments, and the memory that they point to, say. */
#pragma once

#include "attach/transfer.h"

bool exit_read(const struct call_exit *exit, uint64_t address, void *buffer, size_t size);
/* All zero if it cannot be read. */
struct msghdr exit_message(const struct call_exit *exit);
/* The caller frees them. */
struct iovec *exit_parts(const struct call_exit *exit, size_t *count);
uint64_t transfer_flags(const struct transfer *transfer);
uint64_t transfer_fd(const struct transfer *transfer);
uint64_t transfer_done(const struct transfer *transfer);
uint64_t last_message_address(const struct transfer *transfer);
/* The last message that sendmmsg() has counted, as if sendmsg() had sent it. */
struct call_exit last_message_exit(const struct transfer *transfer);
bool last_message_is_cut(const struct transfer *transfer);
bool transfer_is_complete(const struct transfer *transfer);
struct descriptor transfer_identify(const struct transfer *transfer);
/* What is left in the pipe that splice() moves from: it does not wait for more once it has moved something.
 * False if that cannot be told. */
bool bytes_in_source_pipe(const struct call_exit *exit, uint64_t *bytes);
/* The completions in an io_uring, and whether a timeout request's is among them. False if that cannot be
 * told, as before Linux 5.16. */
bool ring_completions(const struct call_exit *exit, uint64_t *count, bool *timed_out);
bool transfer_inspect(const struct transfer *transfer, struct channel *channel);
