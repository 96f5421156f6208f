/* The sockets in a live thread's network namespace, from /proc/TID/net and sock_diag. */
#pragma once

#include "target/open_file.h"

void proc_visit_sockets(pid_t tid, enum socket_protocol protocol, socket_visitor *visit, void *context);
/* Slow: it reads the list of all Unix sockets. But it needs no right to enter the namespace, and no thread.
 */
bool proc_unix_socket_is_stream(pid_t tid, uint64_t inode);
