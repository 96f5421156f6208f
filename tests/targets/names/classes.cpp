/* C++ functions, each run once inlined and once through a pointer where that is possible. */
#include "mark.h"

#include <map>
#include <string>
#include <vector>

template <typename Function> APART Function *opaque(Function *function)
{
    __asm__ volatile("" : "+r"(function));
    return function;
}

namespace bank
{
template <typename Key> struct Ledger {
    __attribute__((always_inline)) static void post(const Key &)
    {
        MARK("template");
    }
    APART bool operator<(const Ledger &) const
    {
        MARK("operator");
        return false;
    }
};

INLINED void audit(int)
{
    MARK("audit_int");
}

INLINED void audit(const char *, double &)
{
    MARK("audit_text");
}

namespace
{
struct Teller {
    __attribute__((always_inline)) void count() const
    {
        MARK("member");
    }
};
} // namespace
} // namespace bank

extern "C" inline __attribute__((always_inline)) void from_c(int)
{
    MARK("from_c");
}

APART void open_branch(int)
{
    auto first = []() __attribute__((always_inline))
    {
        MARK("first_lambda");
    };
    auto second = []() __attribute__((noinline))
    {
        MARK("second_lambda");
    };
    first();
    second();
}

int main(int argc, char **argv)
{
    using Book = std::map<std::string, std::vector<int>>;
    double total = 0;
    bank::Ledger<Book>::post({});
    opaque(bank::Ledger<Book>::post)({});
    bank::audit(argc);
    opaque<void(int)>(bank::audit)(argc);
    bank::audit(argv[0], total);
    opaque<void(const char *, double &)>(bank::audit)(argv[0], total);
    from_c(argc);
    opaque(from_c)(argc);
    bank::Teller().count();
    open_branch(argc);
    return bank::Ledger<int>() < bank::Ledger<int>();
}
