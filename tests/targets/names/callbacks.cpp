// The user's code as the standard library calls it, and the library's as the user instantiates it. Each piece
// waits for ever, in a thread of its own.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define WAIT()      \
    while (waiting) \
    pause()

volatile bool waiting = true;

struct Key {
};

template <> struct std::hash<Key> {
    size_t operator()(const Key &) const
    {
        WAIT(); // specialisation
        return 0;
    }
};

template <class T> struct Box {
    __attribute__((noinline)) std::vector<T> hold()
    {
        WAIT(); // template
        return {};
    }
};

__attribute__((noinline)) void call(const std::function<void()> &function)
{
    function();
    puts("called");
}

// Its lambda has a linkage name, unlike those below.
inline void from_inline()
{
    call([] {
        WAIT(); // function
    });
}

void sort_numbers()
{
    std::vector<int> numbers = {2, 1, 3};
    std::sort(numbers.begin(), numbers.end(), [](auto a, auto b) {
        WAIT(); // comparator
        return a < b;
    });
}

void hash_key()
{
    std::hash<Key>()(Key());
}

void fill_box()
{
    Box<std::string>().hold();
}

int main()
{
    std::thread([] {
        WAIT(); // thread
    }).detach();
    for (auto start : {from_inline, sort_numbers, hash_key, fill_box})
        std::thread(start).detach();
    puts("ready");
    fflush(stdout);
    getchar();
    _exit(0);
}
