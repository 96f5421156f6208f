/* plugin_host in-turn LIBRARY...    after a line of input, loads one after the other and works 20 ms in each
 * plugin_host listed LIBRARY...     works in the first, with pointers into all of them on its stack
 * plugin_host churn FIRST OTHER     works in the first among 20,000 mappings, with a pointer on its stack to
 *                                   where the other is loaded every second millisecond */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MOST_LIBRARIES = 1000 };

typedef void work_function(long rounds);

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    return library;
}

static work_function *work_of(void *library)
{
    return (work_function *)dlsym(library, "work");
}

__attribute__((noipa)) void work_for(work_function *work, int ms)
{
    for (clock_t end = clock() + ms * CLOCKS_PER_SEC / 1000; clock() < end;)
        work(100000);
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc > MOST_LIBRARIES)
        errx(2, "wrong arguments");
    work_function *volatile pointers[MOST_LIBRARIES] = {work_of(load(argv[2]))};
    for (int i = 3; !strcmp(argv[1], "listed") && i < argc; i++)
        pointers[i - 2] = work_of(load(argv[i]));
    for (int i = 0; !strcmp(argv[1], "churn") && i < 20000; i++)
        mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    puts("ready");
    fflush(stdout);
    if (!strcmp(argv[1], "in-turn")) {
        getchar();
        for (int i = 3; i < argc; i++)
            work_for(work_of(load(argv[i])), 20);
        return 0;
    }
    for (;;) {
        work_for(pointers[0], 1);
        if (!strcmp(argv[1], "churn")) {
            void *other = load(argv[3]);
            pointers[1] = work_of(other);
            work_for(pointers[0], 1);
            dlclose(other);
        }
    }
}
