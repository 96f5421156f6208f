#include "cli/watch/written_files.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/message.h"
#include "output/figures.h"

#include <string.h>

/* At the end, for the next command to finish. */
#define PATIENCE_NS (10 * NS_PER_S)
#define CHECK_EVERY_NS (10 * NS_PER_MS)

/* More than one, so that a command that hangs does not keep the later files back. */
enum { MOST_RUNNING = 4 };
/* Looking at all files costs each new one about this many calls. */
enum { CHECKS_PER_FILE = 16 };

struct written_file {
    struct watch_file file; /* its path is NULL once it has been dropped */
    pid_t command_pid;      /* or 0 */
};

void written_files_clear(struct written_files *written)
{
    for (size_t i = 0; i < written->count; i++)
        free(written->files[i].file.path);
    free(written->files);
    exec_command_clear(&written->command);
}

static void drop(struct written_files *written, struct watch_file *file)
{
    written->bytes -= file->identity.size;
    free(TAKE(file->path));
}

static void remove_dropped(struct written_files *written)
{
    size_t kept = 0, started_count = 0;
    for (size_t i = 0; i < written->count; i++) {
        if (!written->files[i].file.path)
            continue;
        started_count += i < written->started_count;
        written->files[kept++] = written->files[i];
    }
    written->count = kept;
    written->started_count = started_count;
}

/* What the command or the user has taken away or changed is no longer ours, and takes none of our room. */
static void drop_missing(struct written_files *written)
{
    for (struct written_file *at = written->files; at < written->files + written->count; at++)
        if (!at->command_pid && !watch_file_is_intact(&at->file))
            drop(written, &at->file);
    remove_dropped(written);
    written->unchecked_count = 0;
}

/* The newest stays, however large, and so does one that a command is reading. */
static void delete_oldest(struct written_files *written)
{
    for (size_t i = 0; i + 1 < written->count && written->bytes > written->most_bytes; i++) {
        struct watch_file *file = &written->files[i].file;
        if (written->files[i].command_pid)
            continue;
        if (watch_file_is_intact(file) && unlink(file->path) < 0)
            message("cannot delete %s: %s", file->path, strerror(errno));
        else if (i >= written->started_count)
            message("--max-size has deleted %s before --exec had room for it", file->path);
        drop(written, file);
    }
    remove_dropped(written);
}

static void start_commands(struct written_files *written)
{
    if (written->command.word_count == 0)
        written->started_count = written->count;
    while (written->started_count < written->count && written->running_count < MOST_RUNNING) {
        struct written_file *next = &written->files[written->started_count++];
        next->command_pid = exec_command_start(&written->command, &next->file);
        written->running_count += next->command_pid != 0;
    }
}

void written_files_add(struct written_files *written, struct watch_file file)
{
    *APPEND(written->files, written->count) = (struct written_file){.file = file};
    written->bytes += file.identity.size;
    start_commands(written);
    if (++written->unchecked_count * CHECKS_PER_FILE >= written->count)
        drop_missing(written);
    delete_oldest(written);
}

/* Returns how many have ended. */
static size_t reap_commands(struct written_files *written)
{
    size_t ended_count = 0;
    for (size_t i = written->started_count, unseen = written->running_count; unseen > 0;) {
        struct written_file *at = &written->files[--i];
        unseen -= at->command_pid != 0;
        if (at->command_pid && exec_command_has_ended(&written->command, at->command_pid, at->file.path)) {
            at->command_pid = 0;
            ended_count++;
        }
    }
    written->running_count -= ended_count;
    return ended_count;
}

bool written_files_serve(struct written_files *written)
{
    if (reap_commands(written) == 0)
        return false;
    start_commands(written);
    if (written->bytes > written->most_bytes) {
        drop_missing(written);
        delete_oldest(written);
    }
    return true;
}

void written_files_finish(struct written_files *written)
{
    for (uint64_t ended_ns = monotonic_ns();
         written->running_count > 0 && monotonic_ns() < ended_ns + PATIENCE_NS;) {
        if (written_files_serve(written))
            ended_ns = monotonic_ns();
        else
            sleep_for(CHECK_EVERY_NS);
    }
    for (size_t i = 0; i < written->started_count; i++)
        if (written->files[i].command_pid)
            message("%s (pid %d) is still running, for %s", written->command.words[0],
                    written->files[i].command_pid, written->files[i].file.path);
    size_t left = written->count - written->started_count;
    if (left > 0)
        message("--exec was not run for the last %zu file%s", left, plural(left));
}
