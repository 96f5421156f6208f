/* fixed_work ROUNDS PERCENT: a fixed amount of computing, about 4 ms a round. parse() has two fifths of it,
 * times PERCENT. */
#include <stdint.h>
#include <stdlib.h>

enum { STEPS = 4000 };

static volatile uint64_t result = 1;

#define WORK(name)                                          \
    __attribute__((noipa)) static void name(long percent)   \
    {                                                       \
        uint64_t value = result;                            \
        for (long step = 0; step < STEPS * percent; step++) \
            value = value * value + 1;                      \
        result = value;                                     \
    }

WORK(parse)
WORK(plan)
WORK(fetch)
WORK(merge)
WORK(render)
WORK(reply)

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    for (long round = atol(argv[1]); round > 0; round--) {
        parse(3 * atol(argv[2]));
        plan(150);
        fetch(120);
        merge(90);
        render(60);
        reply(30);
    }
    return 0;
}
