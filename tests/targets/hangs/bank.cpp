// A deadlock on two std::mutex members, under a main thread that joins.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

namespace bank
{
struct Account {
    long balance = 0;
    std::mutex guard;
};

Account checking, savings;
std::atomic<int> arrived;

__attribute__((noinline)) void transfer(Account &from, Account &to)
{
    std::lock_guard<std::mutex> first(from.guard);
    if (++arrived == 2) {
        std::puts("ready");
        std::fflush(stdout);
    }
    while (arrived < 2)
        std::this_thread::yield();
    std::lock_guard<std::mutex> second(to.guard); // line: transfer
    to.balance += from.balance--;
}
} // namespace bank

int main()
{
    std::thread one([] { bank::transfer(bank::checking, bank::savings); });
    std::thread other([] { bank::transfer(bank::savings, bank::checking); });
    one.join();
    other.join();
}
