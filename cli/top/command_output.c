#include "cli/top/command_output.h"

#include "base/scope.h"

#include <fcntl.h>

enum { STREAM_COUNT = 3 };

struct live_run *run_start_capturing(const struct run_request *request, int *captured, struct error *err)
{
    SCOPED(close_file) FILE *file = tmpfile();
    SCOPED(close_fd) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (!file || nothing < 0) {
        fail_errno(err, "cannot make a file for the command's output");
        return NULL;
    }
    fcntl(fileno(file), F_SETFD, FD_CLOEXEC);
    *captured = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    int ours[STREAM_COUNT];
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        ours[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
        if (ours[fd] >= 0)
            dup2(fd == STDIN_FILENO ? nothing : *captured, fd);
    }
    struct live_run *run = run_start(request, err);
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (ours[fd] >= 0)
            dup2(ours[fd], fd);
        close_fd(&ours[fd]);
    }
    return run;
}

void command_output_show(int captured, off_t *shown)
{
    char bytes[BUFSIZ];
    for (ssize_t size; (size = pread(captured, bytes, sizeof bytes, *shown)) > 0; *shown += size)
        fwrite(bytes, 1, (size_t)size, stdout);
    fflush(stdout);
}
