#include "sampler/inbox.h"

#include "base/memory.h"
#include "base/scope.h"

#include <string.h>
#include <sys/socket.h>

enum { READ_SIZE = 128 << 10 };

static void make_room(struct inbox *inbox)
{
    inbox->used -= inbox->taken;
    if (inbox->used > 0)
        memmove(inbox->bytes, inbox->bytes + inbox->taken, inbox->used);
    inbox->taken = 0;
    if (inbox->capacity < inbox->used + READ_SIZE) {
        inbox->capacity = inbox->used + READ_SIZE;
        inbox->bytes = reallocate(inbox->bytes, inbox->capacity, 1);
    }
}

enum inbox_status inbox_receive(struct inbox *inbox)
{
    make_room(inbox);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WIRE_MOST_FDS * sizeof(int))];
    struct iovec room = {inbox->bytes + inbox->used, READ_SIZE};
    struct msghdr message = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t size = recvmsg(inbox->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? INBOX_EMPTY : INBOX_CLOSED;
    inbox->used += (size_t)size;

    /* One read brings one module's descriptors at most. */
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header || (message.msg_flags & MSG_CTRUNC)) {
        struct fd_pair *pair = APPEND(inbox->pairs, inbox->pair_count);
        *pair = (struct fd_pair){{-1, -1}};
        if (header)
            memcpy(pair->fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    }
    return INBOX_RECEIVED;
}

bool inbox_next(struct inbox *inbox, struct wire_message *message)
{
    struct wire_header header;
    size_t left = inbox->used - inbox->taken;
    if (left < sizeof header)
        return false;
    memcpy(&header, inbox->bytes + inbox->taken, sizeof header);
    if (left - sizeof header < header.size)
        return false;
    *message = (struct wire_message){header.type, inbox->bytes + inbox->taken + sizeof header, header.size};
    inbox->taken += sizeof header + header.size;
    return true;
}

struct fd_pair inbox_take_fds(struct inbox *inbox)
{
    struct fd_pair pair = inbox->pairs[0];
    memmove(inbox->pairs, inbox->pairs + 1, --inbox->pair_count * sizeof pair);
    return pair;
}

void inbox_close(struct inbox *inbox)
{
    for (size_t i = 0; i < inbox->pair_count; i++)
        for (size_t k = 0; k < WIRE_MOST_FDS; k++)
            close_fd(&inbox->pairs[i].fds[k]);
    close_fd(&inbox->socket);
    free(inbox->pairs);
    free(inbox->bytes);
}
