// Spends its time on one line of main(), all of which is inlined from <random> and <complex>.
#include <complex>
#include <cstdio>
#include <random>

__attribute__((flatten)) int main()
{
    std::mt19937 engine(7);
    std::uniform_real_distribution<double> uniform(-1, 1);
    volatile double sum = 0;
    std::puts("ready");
    std::fflush(stdout);
    for (;;)
        sum = sum + std::norm(std::complex<double>(uniform(engine), uniform(engine))); // hot line
}
