/* locker flock|posix|ofd RANGE...
 *
 * For each RANGE, a thread of that name locks those bytes of the file "ledger". A RANGE is FIRST[+LENGTH],
 * with ten bytes by default, and ends with "r" for a read lock. */
#include "common.h"

#include <fcntl.h>
#include <sys/file.h>

static void lock_range(void)
{
    char name[16];
    prctl(PR_GET_NAME, name);
    int fd = open("ledger", O_RDWR | O_CREAT, 0600);
    struct flock range = {.l_type = strchr(name, 'r') ? F_RDLCK : F_WRLCK,
                          .l_start = atoi(name),
                          .l_len = atoi(strchr(name, '+') ?: "10")};
    if (strcmp(argument, "flock") == 0)
        flock(fd, LOCK_EX);
    else
        fcntl(fd, strcmp(argument, "ofd") == 0 ? F_OFD_SETLKW : F_SETLKW, &range);
    rest();
}

int main(int argc, char **argv)
{
    argument = argv[1];
    for (int i = 2; i < argc; i++)
        spawn(argv[i], lock_range);
    ready();
    rest();
}
