#include "sampler/channel.h"

#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

/* An attachment keeps its descriptors open until it is sent. */
enum { FLUSH_ATTACHMENTS = 4 };
enum { RETRY_US = 10000 };

/* Descriptors that must not arrive later than the byte at `offset`. */
struct attachment {
    size_t offset, count;
    int fds[WIRE_MOST_FDS];
};

struct outbox {
    pthread_mutex_t lock;
    int socket;
    char *bytes;
    size_t sent, used, capacity;
    struct attachment *attachments;
    size_t attachments_sent, attachment_count;
};

struct outbox *outbox_create(int socket)
{
    struct outbox *outbox = NEW(struct outbox);
    *outbox = (struct outbox){.lock = PTHREAD_MUTEX_INITIALIZER, .socket = socket};
    return outbox;
}

static void append(struct outbox *outbox, enum wire_type type, const void *body, size_t body_size,
                   const void *tail, size_t tail_size)
{
    struct wire_header header = {type, (uint32_t)roundup(body_size + tail_size, WIRE_ALIGNMENT)};
    size_t needed = outbox->used + sizeof header + header.size;
    if (needed > outbox->capacity) {
        outbox->capacity = 2 * needed;
        outbox->bytes = reallocate(outbox->bytes, outbox->capacity, 1);
    }
    char *at = mempcpy(outbox->bytes + outbox->used, &header, sizeof header);
    at = mempcpy(at, body_size ? body : "", body_size);
    at = mempcpy(at, tail_size ? tail : "", tail_size);
    memset(at, 0, header.size - body_size - tail_size);
    outbox->used = needed;
}

void outbox_add(struct outbox *outbox, enum wire_type type, const void *body, size_t body_size,
                const void *tail, size_t tail_size)
{
    pthread_mutex_lock(&outbox->lock);
    append(outbox, type, body, body_size, tail, tail_size);
    pthread_mutex_unlock(&outbox->lock);
}

static bool attach(struct attachment *attachment, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        attachment->fds[attachment->count++] = copy;
    return copy >= 0;
}

void outbox_add_module(struct outbox *outbox, uint32_t id, const struct module_file *file)
{
    pthread_mutex_lock(&outbox->lock);
    struct attachment attachment = {.offset = outbox->used};
    struct wire_module module = {
        .id = id, .kind = file->kind, .inner_pid = file->inner_pid, .uid = file->uid};
    module.has_fd = attach(&attachment, file->fd);
    module.has_root_fd = attach(&attachment, file->root_fd);
    module.trouble = file->fd >= 0 && !module.has_fd ? TROUBLE_NO_DESCRIPTOR : file->trouble;
    if (attachment.count > 0)
        *APPEND(outbox->attachments, outbox->attachment_count) = attachment;
    append(outbox, WIRE_MODULE, &module, sizeof module, file->path, strlen(file->path) + 1);
    bool holds_many = outbox->attachment_count - outbox->attachments_sent >= FLUSH_ATTACHMENTS;
    pthread_mutex_unlock(&outbox->lock);
    if (holds_many)
        outbox_flush(outbox);
}

size_t outbox_backlog(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    size_t backlog = outbox->used - outbox->sent;
    pthread_mutex_unlock(&outbox->lock);
    return backlog;
}

static size_t offset_of_attachment(const struct outbox *outbox, size_t index)
{
    return index < outbox->attachment_count ? outbox->attachments[index].offset : outbox->used;
}

/* Sends bytes up to the next attachment but one. */
static bool send_piece(struct outbox *outbox)
{
    size_t next = outbox->attachments_sent;
    bool attaches = next < outbox->attachment_count && outbox->attachments[next].offset == outbox->sent;
    struct iovec piece = {outbox->bytes + outbox->sent,
                          offset_of_attachment(outbox, next + attaches) - outbox->sent};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WIRE_MOST_FDS * sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    if (attaches) {
        size_t size = outbox->attachments[next].count * sizeof(int);
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(size);
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), outbox->attachments[next].fds, size);
    }
    ssize_t sent = sendmsg(outbox->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent <= 0)
        return false;
    for (size_t i = 0; attaches && i < outbox->attachments[next].count; i++)
        close(outbox->attachments[next].fds[i]);
    outbox->attachments_sent += attaches;
    outbox->sent += (size_t)sent;
    return true;
}

static void discard_sent(struct outbox *outbox)
{
    outbox->used -= outbox->sent;
    memmove(outbox->bytes, outbox->bytes + outbox->sent, outbox->used);
    outbox->attachment_count -= outbox->attachments_sent;
    for (size_t i = 0; i < outbox->attachment_count; i++) {
        outbox->attachments[i] = outbox->attachments[i + outbox->attachments_sent];
        outbox->attachments[i].offset -= outbox->sent;
    }
    outbox->sent = outbox->attachments_sent = 0;
}

void outbox_flush(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    while (outbox->sent < outbox->used && send_piece(outbox))
        continue;
    if (outbox->sent > outbox->used / 2)
        discard_sent(outbox);
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_drain(struct outbox *outbox)
{
    struct pollfd socket = {.fd = outbox->socket, .events = POLLOUT};
    while (outbox_backlog(outbox) > 0 && !(socket.revents & (POLLHUP | POLLERR))) {
        size_t before = outbox_backlog(outbox);
        poll(&socket, 1, -1);
        outbox_flush(outbox);
        /* With too many descriptors in transit, the socket polls as writable and refuses more. */
        if (outbox_backlog(outbox) == before)
            usleep(RETRY_US);
    }
}
