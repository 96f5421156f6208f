/* open_mapped_file PID: reads the process's mappings, and at the end of its input opens the first one's file.
 */
#include "base/text.h"
#include "target/live/live_target.h"

#include <err.h>
#include <stdio.h>

static void keep_first(void *context, const struct map_entry *entry, const struct map_neighbours *neighbours)
{
    (void)neighbours;
    struct map_entry *first = context;
    if (!first->path) {
        *first = *entry;
        first->path = text_copy(entry->path);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: open_mapped_file PID");
    struct target *target = live_target_create();
    struct target_process *process = target->open_process(target, (pid_t)strtol(argv[1], NULL, 10));
    struct map_entry first = {0};
    if (target->read_mappings(process, keep_first, &first) != TARGET_DONE)
        errx(1, "cannot read the mappings");
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    int fd;
    enum target_outcome outcome = target->open_mapped_file(process, &first, &fd);
    puts(outcome == TARGET_DONE ? "opened" : outcome == TARGET_BLOCKED ? "blocked" : "not found");
    return 0;
}
