#include "sampler/socket_channel.h"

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

struct channel_writer {
    pthread_mutex_t lock;
    int socket;
    bool is_prompt;
    char *bytes;
    size_t sent, used, capacity;
    struct attachment *attachments;
    size_t attachments_sent, attachment_count;
};

struct channel_writer *channel_writer_create(int socket, bool is_prompt)
{
    struct channel_writer *writer = NEW(struct channel_writer);
    *writer =
        (struct channel_writer){.lock = PTHREAD_MUTEX_INITIALIZER, .socket = socket, .is_prompt = is_prompt};
    return writer;
}

static void append(struct channel_writer *writer, enum wire_type type, const void *body, size_t body_size,
                   const void *tail, size_t tail_size)
{
    struct wire_header header = {type, (uint32_t)roundup(body_size + tail_size, WIRE_ALIGNMENT)};
    size_t needed = writer->used + sizeof header + header.size;
    if (needed > writer->capacity) {
        writer->capacity = 2 * needed;
        writer->bytes = reallocate(writer->bytes, writer->capacity, 1);
    }
    char *at = mempcpy(writer->bytes + writer->used, &header, sizeof header);
    at = mempcpy(at, body_size ? body : "", body_size);
    at = mempcpy(at, tail_size ? tail : "", tail_size);
    memset(at, 0, header.size - body_size - tail_size);
    writer->used = needed;
}

void channel_add(struct channel_writer *writer, enum wire_type type, const void *body, size_t body_size,
                 const void *tail, size_t tail_size)
{
    pthread_mutex_lock(&writer->lock);
    append(writer, type, body, body_size, tail, tail_size);
    pthread_mutex_unlock(&writer->lock);
}

static bool attach(struct attachment *attachment, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        attachment->fds[attachment->count++] = copy;
    return copy >= 0;
}

void channel_add_module(struct channel_writer *writer, uint32_t id, const struct module_file *file)
{
    pthread_mutex_lock(&writer->lock);
    struct attachment attachment = {.offset = writer->used};
    struct wire_module module = {.id = id,
                                 .kind = file->kind,
                                 .inner_pid = file->inner_pid,
                                 .uid = file->uid,
                                 .obstacle = file->obstacle};
    module.has_fd = attach(&attachment, file->fd);
    module.has_root_fd = attach(&attachment, file->root_fd);
    module.trouble = file->fd >= 0 && !module.has_fd ? TROUBLE_NO_DESCRIPTOR : file->trouble;
    if (attachment.count > 0)
        *APPEND(writer->attachments, writer->attachment_count) = attachment;
    append(writer, WIRE_MODULE, &module, sizeof module, file->path, strlen(file->path) + 1);
    bool holds_many = writer->attachment_count - writer->attachments_sent >= FLUSH_ATTACHMENTS;
    pthread_mutex_unlock(&writer->lock);
    if (holds_many || writer->is_prompt)
        channel_flush(writer);
}

void channel_flush_if_prompt(struct channel_writer *writer)
{
    if (writer->is_prompt)
        channel_flush(writer);
}

size_t channel_backlog(struct channel_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    size_t backlog = writer->used - writer->sent;
    pthread_mutex_unlock(&writer->lock);
    return backlog;
}

static size_t offset_of_attachment(const struct channel_writer *writer, size_t index)
{
    return index < writer->attachment_count ? writer->attachments[index].offset : writer->used;
}

/* Sends bytes up to the next attachment but one. */
static bool send_piece(struct channel_writer *writer)
{
    size_t next = writer->attachments_sent;
    bool attaches = next < writer->attachment_count && writer->attachments[next].offset == writer->sent;
    struct iovec piece = {writer->bytes + writer->sent,
                          offset_of_attachment(writer, next + attaches) - writer->sent};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WIRE_MOST_FDS * sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    if (attaches) {
        size_t size = writer->attachments[next].count * sizeof(int);
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(size);
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), writer->attachments[next].fds, size);
    }
    ssize_t sent = sendmsg(writer->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent <= 0)
        return false;
    for (size_t i = 0; attaches && i < writer->attachments[next].count; i++)
        close(writer->attachments[next].fds[i]);
    writer->attachments_sent += attaches;
    writer->sent += (size_t)sent;
    return true;
}

static void discard_sent(struct channel_writer *writer)
{
    writer->used -= writer->sent;
    memmove(writer->bytes, writer->bytes + writer->sent, writer->used);
    writer->attachment_count -= writer->attachments_sent;
    for (size_t i = 0; i < writer->attachment_count; i++) {
        writer->attachments[i] = writer->attachments[i + writer->attachments_sent];
        writer->attachments[i].offset -= writer->sent;
    }
    writer->sent = writer->attachments_sent = 0;
}

void channel_flush(struct channel_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->sent < writer->used && send_piece(writer))
        continue;
    if (writer->sent > writer->used / 2)
        discard_sent(writer);
    pthread_mutex_unlock(&writer->lock);
}

void channel_drain(struct channel_writer *writer)
{
    struct pollfd socket = {.fd = writer->socket, .events = POLLOUT};
    while (channel_backlog(writer) > 0 && !(socket.revents & (POLLHUP | POLLERR))) {
        size_t before = channel_backlog(writer);
        poll(&socket, 1, -1);
        channel_flush(writer);
        /* With too many descriptors in transit, the socket polls as writable and refuses more. */
        if (channel_backlog(writer) == before)
            usleep(RETRY_US);
    }
}

enum { READ_SIZE = 128 << 10 };

static void make_room(struct channel_reader *reader)
{
    reader->used -= reader->taken;
    if (reader->used > 0)
        memmove(reader->bytes, reader->bytes + reader->taken, reader->used);
    reader->taken = 0;
    if (reader->capacity < reader->used + READ_SIZE) {
        reader->capacity = reader->used + READ_SIZE;
        reader->bytes = reallocate(reader->bytes, reader->capacity, 1);
    }
}

enum channel_status channel_receive(struct channel_reader *reader)
{
    make_room(reader);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WIRE_MOST_FDS * sizeof(int))];
    struct iovec room = {reader->bytes + reader->used, READ_SIZE};
    struct msghdr message = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t size = recvmsg(reader->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? CHANNEL_EMPTY : CHANNEL_CLOSED;
    reader->used += (size_t)size;

    /* One read brings one module's descriptors at most. */
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header || (message.msg_flags & MSG_CTRUNC)) {
        struct fd_pair *pair = APPEND(reader->pairs, reader->pair_count);
        *pair = (struct fd_pair){{-1, -1}};
        if (header)
            memcpy(pair->fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    }
    return CHANNEL_RECEIVED;
}

bool channel_next(struct channel_reader *reader, struct wire_message *message)
{
    struct wire_header header;
    size_t left = reader->used - reader->taken;
    if (left < sizeof header)
        return false;
    memcpy(&header, reader->bytes + reader->taken, sizeof header);
    if (left - sizeof header < header.size)
        return false;
    *message = (struct wire_message){header.type, reader->bytes + reader->taken + sizeof header, header.size};
    reader->taken += sizeof header + header.size;
    return true;
}

struct fd_pair channel_take_fds(struct channel_reader *reader)
{
    struct fd_pair pair = reader->pairs[0];
    memmove(reader->pairs, reader->pairs + 1, --reader->pair_count * sizeof pair);
    return pair;
}

void channel_close(struct channel_reader *reader)
{
    for (size_t i = 0; i < reader->pair_count; i++)
        for (size_t k = 0; k < WIRE_MOST_FDS; k++)
            close_fd(&reader->pairs[i].fds[k]);
    close_fd(&reader->socket);
    free(reader->pairs);
    free(reader->bytes);
}
