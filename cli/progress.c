#include "cli/progress.h"

#include "base/clock.h"
#include "base/memory.h"
#include "cli/terminal.h"
#include "output/figures.h"

#include <unistd.h>

#define REFRESH_NS (200 * NS_PER_MS)
#define CLEAR_REST "\033[K"

struct progress progress_for(const struct options *options)
{
    /* A launched command may be writing to the terminal, so it gets no progress line. */
    return (struct progress){
        .wanted = isatty(STDERR_FILENO) && !options->quiet && !options->sampling.command,
        .duration_ns = options->sampling.duration_ns,
    };
}

static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void progress_show(struct progress *progress, const struct session *session)
{
    uint64_t now_ns = monotonic_ns(), threads = 0, running = 0;
    if (!progress->wanted || now_ns < progress->next_ns || !session->start_monotonic_ns || in_background())
        return;
    for (const struct session_thread *at = session->threads; at < session->threads + session->thread_count;
         at++) {
        threads += !at->ended;
        running += !at->ended && at->last.activity <= ACTIVITY_QUEUED;
    }
    char planned[32] = "", line[256];
    if (progress->duration_ns)
        snprintf(planned, sizeof planned, " of %gs", ns_to_seconds(progress->duration_ns));
    snprintf(line, sizeof line, "sampling %.1fs%s: %s thread%s, %s running. Ctrl-C ends it with a result",
             ns_to_seconds(now_ns - session->start_monotonic_ns), planned, figure_count(threads).text,
             plural(threads), figure_count(running).text);
    /* A line that wraps cannot be written over. */
    fprintf(stderr, "\r%.*s" CLEAR_REST, (int)terminal_width(STDERR_FILENO) - 1, line);
    progress->shown = true;
    progress->next_ns = now_ns + REFRESH_NS;
}

void progress_erase(struct progress *progress)
{
    if (progress->shown)
        fputs("\r" CLEAR_REST, stderr);
    progress->shown = false;
}
