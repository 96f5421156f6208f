#include "diagnose/waits/sockets.h"

struct socket_table {
    struct dump_context *context;
    uint64_t network; /* the namespace's number */
};

static struct cache_key socket_key(uint64_t inode)
{
    return (struct cache_key){"socket", inode, 0};
}

static struct cache_key connection_key(const struct socket_table *table, const char *local,
                                       const char *remote)
{
    return (struct cache_key){"connection", table->network,
                              (uintptr_t)context_format(table->context, "%s %s", local, remote)};
}

static void store_socket(void *data, const struct socket_entry *socket)
{
    const struct socket_table *table = data;
    struct dump_context *context = table->context;
    struct socket_entry kept = *socket;
    kept.local = socket->local ? context_format(context, "%s", socket->local) : NULL;
    kept.remote = socket->remote ? context_format(context, "%s", socket->remote) : NULL;
    cache_store(context, socket_key(socket->inode), &kept, sizeof kept);
    if (socket->is_stream && socket->remote)
        cache_store(context, connection_key(table, kept.local, kept.remote), &socket->inode,
                    sizeof socket->inode);
}

/* Caches all the protocol's sockets, once for each network namespace. */
static struct socket_table load_table(struct dump_context *context, pid_t tid, enum socket_protocol protocol)
{
    struct target *target = context->target;
    struct socket_table table = {context, target->namespace_of(target, tid, NAMESPACE_NETWORK)};
    struct cache_key key = {"socket table", table.network, protocol};
    if (!cache_find(context, key)) {
        target->visit_sockets(target, tid, protocol, store_socket, &table);
        cache_store(context, key, "", 1);
    }
    return table;
}

static struct socket_facts describe_unix(struct dump_context *context, const struct socket_entry *socket)
{
    const struct socket_entry *peer =
        socket->peer_inode ? cache_find(context, socket_key(socket->peer_inode)) : NULL;
    const char *name = socket->local ?: peer ? peer->local : NULL;
    return (struct socket_facts){
        .text =
            context_format(context, "unix %s%s", name ?: "socket", socket->is_listening ? ", listening" : ""),
        .peer_inode = socket->is_stream ? socket->peer_inode : 0,
    };
}

static struct socket_facts describe_inet(const struct socket_table *table, const char *protocol,
                                         const struct socket_entry *socket)
{
    struct dump_context *context = table->context;
    if (socket->is_listening)
        return (struct socket_facts){
            .text = context_format(context, "%s %s, listening", protocol, socket->local)};
    const uint64_t *peer = cache_find(context, connection_key(table, socket->remote, socket->local));
    return (struct socket_facts){
        .text = context_format(context, "%s %s%s", protocol, socket->remote,
                               socket->is_connecting ? ", connecting" : ""),
        .peer_inode = peer && socket->is_stream ? *peer : 0,
        .is_network = true,
    };
}

struct socket_facts describe_socket(struct dump_context *context, pid_t tid, const struct open_file *file)
{
    static const char *const names[] = {[SOCKET_UNIX] = "unix", [SOCKET_TCP] = "tcp", [SOCKET_UDP] = "udp"};
    if (file->protocol == SOCKET_OTHER)
        return (struct socket_facts){.text = *file->name ? context_format(context, "%s socket", file->name)
                                                         : "socket"};
    struct socket_table table = load_table(context, tid, file->protocol);
    const struct socket_entry *socket = cache_find(context, socket_key(file->inode));
    if (!socket)
        return (struct socket_facts){.text = context_format(context, "%s socket", names[file->protocol])};
    return file->protocol == SOCKET_UNIX ? describe_unix(context, socket)
                                         : describe_inet(&table, names[file->protocol], socket);
}
