/* Takes each line of its input as its title, and waits for the next. "flip" makes it alternate between two
 * titles, each with a function of its own. */
#include <stdio.h>
#include <string.h>

static char *title;
static size_t room;

static void set_title(const char *text)
{
    strncpy(title, text, room);
}

#define PHASE(name)                                  \
    static __attribute__((noinline)) void name(void) \
    {                                                \
        set_title("shop: worker " #name);            \
        for (volatile int i = 0; i < 20000; i++)     \
            continue;                                \
    }

PHASE(reading)
PHASE(writing)

int main(int argc, char **argv)
{
    title = argv[0];
    room = (size_t)(strchr(argv[argc - 1], '\0') - title);
    puts("ready");
    for (char line[64]; fflush(stdout) == 0 && scanf(" %63[^\n]", line) == 1; puts("set")) {
        for (; strcmp(line, "flip") == 0; writing())
            reading();
        set_title(line);
    }
}
