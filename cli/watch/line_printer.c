#include "cli/watch/line_printer.h"

#include "base/compat.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A path and a message, with every byte of both escaped. */
enum { LONGEST_LINE = 8 * PATH_MAX };

static void write_whole(int fd, const char *text, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, text, size);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return;
        if (written < 0) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
            continue;
        }
        text += written;
        size -= (size_t)written;
    }
}

/* It takes no lock, since the front forks at any moment. */
static void *print_lines(void *data)
{
    const struct line_printer *printer = data;
    char line[LONGEST_LINE];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(printer->sockets[0], line, sizeof line))) > 0;)
        write_whole(printer->fd, line, (size_t)size);
    return NULL;
}

static void close_sockets(const struct line_printer *printer)
{
    close(printer->sockets[0]);
    close(printer->sockets[1]);
}

void line_printer_start(struct line_printer *printer)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, printer->sockets) < 0)
        return;
    /* Signals must wake the main thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    printer->has_thread = pthread_create(&printer->thread, NULL, print_lines, printer) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!printer->has_thread)
        close_sockets(printer);
}

void line_printer_add(struct line_printer *printer, const char *line)
{
    if (printer->has_thread)
        printer->dropped_count += send(printer->sockets[1], line, strlen(line), MSG_DONTWAIT) < 0;
    else
        write_whole(printer->fd, line, strlen(line));
}

size_t line_printer_finish(struct line_printer *printer)
{
    if (!printer->has_thread)
        return 0;
    shutdown(printer->sockets[1], SHUT_WR);
    pthread_join(printer->thread, NULL);
    close_sockets(printer);
    printer->has_thread = false;
    return printer->dropped_count;
}
