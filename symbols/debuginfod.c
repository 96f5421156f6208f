#include "symbols/debuginfod.h"

#include "symbols/symbols.h"

#ifdef STAKEOUT_STATIC

bool symbols_check_debuginfod(struct error *err)
{
    fail(err, "this static build of stakeout leaves out --debuginfod");
    return fail_hint(err, "use the ordinary build, or fetch the debug files and pass --debug-dir");
}

int debuginfod_fetch(enum debuginfod_kind kind, struct bytes build_id)
{
    (void)kind;
    (void)build_id;
    return -ENOSYS;
}

#else

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <stdlib.h>

#define LOAD(library, function) ((__typeof__(function) *)dlsym(library, #function))

/* It brings curl and thirty more libraries, which take longer to load than a whole dump does. */
static void *load_library(void)
{
    return dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
}

bool symbols_check_debuginfod(struct error *err)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!servers || !servers[strspn(servers, " ")]) {
        fail(err, "--debuginfod: " DEBUGINFOD_URLS_ENV_VAR " names no server");
        return fail_hint(err, "set it; sudo drops it unless you pass --preserve-env");
    }
    if (!load_library()) {
        fail(err, "--debuginfod cannot load its library: %s", dlerror());
        return fail_hint(err, "install libdebuginfod1, or elfutils-debuginfod-client on Fedora");
    }
    return true;
}

int debuginfod_fetch(enum debuginfod_kind kind, struct bytes build_id)
{
    void *library = load_library();
    debuginfod_client *client = library ? LOAD(library, debuginfod_begin)() : NULL;
    if (!client)
        return -ELIBACC;
    __typeof__(debuginfod_find_debuginfo) *find = kind == DEBUGINFOD_EXECUTABLE
                                                      ? LOAD(library, debuginfod_find_executable)
                                                      : LOAD(library, debuginfod_find_debuginfo);
    int fd = find(client, build_id.at, (int)build_id.size, NULL);
    LOAD(library, debuginfod_end)(client);
    return fd;
}

#endif
