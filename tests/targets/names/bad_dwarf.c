/* Preloaded into stakeout, it makes libdw go wrong where it meets the function BAD_FUNCTION. BAD_HOW is
 * "crash", "abort", "loop" or "hang". With "log and hang" it adds its pid to BAD_LOG first, and does nothing
 * once that is gone. With BAD_BUILD_ID instead, naming crashes on any file of that build. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool is_set_to(const char *variable, const char *value)
{
    return getenv(variable) && value && strcmp(getenv(variable), value) == 0;
}

static void go_wrong(void)
{
    if (is_set_to("BAD_HOW", "crash"))
        raise(SIGSEGV);
    if (is_set_to("BAD_HOW", "abort"))
        abort();
    if (is_set_to("BAD_HOW", "log and hang")) {
        int log = open(getenv("BAD_LOG"), O_WRONLY | O_APPEND);
        if (log < 0)
            return;
        dprintf(log, "%d\n", getpid());
    }
    for (;;)
        if (!is_set_to("BAD_HOW", "loop"))
            pause();
}

const char *dwarf_diename(void *die)
{
    const char *name = ((__typeof__(dwarf_diename) *)dlsym(RTLD_NEXT, __func__))(die);
    if (is_set_to("BAD_FUNCTION", name))
        go_wrong();
    return name;
}

ssize_t dwelf_elf_gnu_build_id(void *elf, const unsigned char **id)
{
    ssize_t size = ((__typeof__(dwelf_elf_gnu_build_id) *)dlsym(RTLD_NEXT, __func__))(elf, id);
    char hex[129] = "", process[16];
    prctl(PR_GET_NAME, process);
    for (ssize_t i = 0; i < size && i < 64; i++)
        sprintf(hex + 2 * i, "%02x", (*id)[i]);
    if (is_set_to("BAD_BUILD_ID", hex) && strcmp(process, "stake-names") == 0)
        raise(SIGSEGV);
    return size;
}
