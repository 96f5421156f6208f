/* Built with -DNAME=... Names of one length give libraries of one layout, which differ only in their names.
 */
#define JOIN(a, b) a##b
#define HIDDEN(name) JOIN(name, _hidden)

static volatile int sink;

static __attribute__((noipa)) void HIDDEN(NAME)(long rounds)
{
    while (rounds-- != 0)
        sink++;
}

__attribute__((noipa)) void work(long rounds)
{
    HIDDEN(NAME)(rounds);
    sink++;
}

#ifdef WORK_AT_LOAD
#include <unistd.h>

static __attribute__((constructor)) void at_load(void)
{
    sink = (int)write(1, "ready\n", 6);
    work(-1);
    sink++;
}
#endif
