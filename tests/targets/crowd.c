/* crowd COUNT AT_ONCE LIFE_MS [PROGRAM...]: starts COUNT children, AT_ONCE at a time. Each rests for LIFE_MS,
 * in the next of the programs if there are any, which are copies of this one. crowd LIFE_MS: only rests. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static __attribute__((noipa)) int rest(const char *life_ms)
{
    return usleep(1000 * atoi(life_ms)) != 0;
}

int main(int argc, char **argv)
{
    if (argc == 2)
        exit(rest(argv[1]));
    int count = atoi(argv[1]), at_once = atoi(argv[2]), program_count = argc - 4;
    for (int i = 0; i < count; i++) {
        if (i >= at_once)
            wait(NULL);
        pid_t child = fork();
        if (child < 0)
            return 1;
        if (child > 0)
            continue;
        if (program_count > 0)
            execl(argv[4 + i % program_count], "child", argv[3], NULL);
        prctl(PR_SET_NAME, i % 2 ? "odd" : "even");
        _exit(rest(argv[3]));
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
