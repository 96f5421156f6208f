/* Functions that gcc gives no linkage name, with little debug information around them. */
namespace bank
{
namespace
{
struct Teller {
    struct {
        int id;
    } badge;
    __attribute__((always_inline)) int count(const char *&name, int (*rule)(volatile int),
                                             int Teller::*) const
    {
        return rule(*name) + badge.id;
    }
};

template <typename... Items> inline int total(Items &&...items)
{
    return (items(1) + ...);
}
} // namespace
} // namespace bank

int open_branch(const char *name, int (*rule)(int))
{
    auto first = [&](int) { return bank::Teller().count(name, rule, nullptr); };
    auto second = [&](int amount) __attribute__((noinline))
    {
        return rule(amount) + 1;
    };
    return bank::total(first, second);
}
