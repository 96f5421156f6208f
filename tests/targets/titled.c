/* Takes each line of its input as its title, and waits for the next. "flip" makes it alternate between two
 * titles, each with a function of its own, and "count" makes it sleep under ever new ones. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

static void count_requests(void)
{
    char text[64];
    for (long served = 0;; served++, usleep(20000)) {
        snprintf(text, sizeof text, "shop: worker %ld served", served);
        set_title(text);
    }
}

int main(int argc, char **argv)
{
    title = argv[0];
    room = (size_t)(strchr(argv[argc - 1], '\0') - title);
    puts("ready");
    for (char line[64]; fflush(stdout) == 0 && scanf(" %63[^\n]", line) == 1; puts("set")) {
        for (; strcmp(line, "flip") == 0; writing())
            reading();
        if (strcmp(line, "count") == 0)
            count_requests();
        set_title(line);
    }
}
