/* Messages on their way to the front. Adding one never waits for the socket. Any thread may add. */
#pragma once

#include "sampler/wire.h"

struct outbox *outbox_create(int socket);

void outbox_add(struct outbox *outbox, enum wire_type type, const void *body, size_t body_size,
                const void *tail, size_t tail_size);
#define OUTBOX_ADD(outbox, type, body) outbox_add(outbox, type, &(body), sizeof(body), NULL, 0)
/* Duplicates the module's descriptors. */
void outbox_add_module(struct outbox *outbox, uint32_t id, const struct module_file *file);

size_t outbox_backlog(struct outbox *outbox);
/* Sends what the socket takes at once. */
void outbox_flush(struct outbox *outbox);
/* Sends everything, unless the front goes away. */
void outbox_drain(struct outbox *outbox);
