// job PARSE_MS RENDER_MS [ROUNDS]: spends that much CPU time in two functions, for ever or so many times.
// With -DREBUILT, parse() has another signature.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>

static std::mt19937 engine;
static volatile double sink;

static double cpu_ms()
{
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return double(now.tv_sec) * 1e3 + double(now.tv_nsec) / 1e6;
}

#ifdef REBUILT
using amount = double;
#else
using amount = int;
#endif

__attribute__((noipa)) void parse(amount ms)
{
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (int i = 0; i < 10000; i++)
            sink = sink + 1;
}

__attribute__((noipa)) void render(int ms)
{
    std::normal_distribution<double> noise;
    for (double end = cpu_ms() + ms; cpu_ms() < end;)
        for (int i = 0; i < 1000; i++)
            sink = noise(engine);
}

int main(int argc, char **argv)
{
    std::puts("ready");
    std::fflush(stdout);
    for (int round = 0; argc < 4 || round < std::atoi(argv[3]); round++) {
        parse(std::atoi(argv[1]));
        render(std::atoi(argv[2]));
    }
}
