#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/demangle.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void names_are_short_and_full(void **state)
{
    (void)state;
    static const struct {
        const char *symbol, *name, *full_name;
    } cases[] = {
        {"memcpy@@GLIBC_2.14", "memcpy", "memcpy"},
        {"parse.isra.0.cold", "parse", "parse"},
        {"parse.lto_priv.3", "parse", "parse"},
        {"counter.12", "counter", "counter"},
        {"main._omp_fn.0", "main._omp_fn.0", "main._omp_fn.0"},
        {"_Zbroken", "_Zbroken", "_Zbroken"},
        {"_Z3maxIiET_S0_S0_.constprop.0", "max", "int max<int>(int, int)"},
        {"_ZNKSt6vectorIiSaIiEE4sizeEv", "std::vector::size",
         "std::vector<int, std::allocator<int> >::size() const"},
        {"_ZN1a4nameB5cxx11Ev", "a::name", "a::name[abi:cxx11]()"},
        {"_ZNSt7__cxx114listIiE5clearEv", "std::list::clear", "std::__cxx11::list<int>::clear()"},
        {"_ZN12_GLOBAL__N_14workEv", "work", "(anonymous namespace)::work()"},
        {"_ZlsIiEvT_1A", "operator<<", "void operator<< <int>(int, A)"},
        {"_ZN1AgtIiEEbT_", "A::operator>", "bool A::operator><int>(int)"},
        {"_ZN1AptEv", "A::operator->", "A::operator->()"},
        {"_ZN1AcvbEv", "A::operator bool", "A::operator bool()"},
        {"_Znam", "operator new[]", "operator new[](unsigned long)"},
        {"_ZN1AIPFviEED2Ev", "A::~A", "A<void (*)(int)>::~A()"},
        {"_ZN1AIXgtLi1ELi2EEE1fEv", "A::f", "A<((1)>(2))>::f()"},
        {"_ZZNK1A3runEiENKUlcE0_clEc", "A::run::{lambda#2}::operator()",
         "A::run(int) const::{lambda(char)#2}::operator()(char) const"},
        {"_ZZ4mainENK3$_0clEv", "main::{lambda#1}::operator()", "main::$_0::operator()() const"},
        {"_ZN3$_04sizeEv", "$_0::size", "$_0::size()"},
        {"_ZThn8_N1AIiE1fEi", "non-virtual thunk to A::f", "non-virtual thunk to A<int>::f(int)"},
        {"_ZN3app4part4cold17h0123456789abcdefE.llvm.42", "app::part::cold", "app::part::cold"},
        {"_ZN45_$LT$app..part..Vec$LT$T$GT$$u20$as$u20$D$GT$4drop17h0123456789abcdefE",
         "app::part::Vec::drop", "<app::part::Vec<T> as D>::drop"},
        {"_ZN40_$LT$$RF$T$u20$as$u20$core..fmt..Dbg$GT$3fmt17h0123456789abcdefE", "core::fmt::Dbg::fmt",
         "<&T as core::fmt::Dbg>::fmt"},
        {"_ZN47_$LT$app..Gr$uf6$$udf$e$u20$as$u20$app..Dbg$GT$3fmt17h0123456789abcdefE", "app::Größe::fmt",
         "<app::Größe as app::Dbg>::fmt"},
        {"_Dmain", "D main", "D main"},
        {"_RINvCs1234_3app4swapmEB2_", "app::swap", "app::swap::<u32>"},
        {"_RNvMCs1234_3appSh3len", "slice::len", "<[u8]>::len"},
        {"_RNvC03len", "::len", "::len"},
        {"_D3app__T3maxTiZQhFiZi", "app.max", "app.max!(int).max(int)"},
    };
    SCOPED(intern_clear) struct intern_table texts = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct symbol_function function = function_from_symbol(&texts, cases[i].symbol);
        assert_string_equal(function.full_name, cases[i].full_name);
        assert_string_equal(function.name, cases[i].name);
    }
}

static void go_names_have_no_escapes(void **state)
{
    (void)state;
    SCOPED(intern_clear) struct intern_table texts = {0};
    assert_string_equal(function_from_go_name(&texts, "gopkg.in/yaml%2ev3.(*parser[...]).peek").name,
                        "gopkg.in/yaml.v3.(*parser).peek");
}

static void very_long_names_are_demangled(void **state)
{
    (void)state;
    char arguments[3000] = {0};
    memset(arguments, 'i', sizeof arguments - 1);
    SCOPED(free_memory) char *symbol = text_format("_ZN1AI%u%sE1fEv", (unsigned)strlen(arguments), arguments);
    SCOPED(intern_clear) struct intern_table texts = {0};
    assert_string_equal(function_from_symbol(&texts, symbol).name, "A::f");
}

/* Each parameter is a pair of the one before, so that the text would have 2^34 parts. */
static void explosive_names_stay_mangled(void **state)
{
    (void)state;
    char symbol[1024] = "_Z1f1PIiiE";
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWX"; *digit; digit++)
        snprintf(symbol + strlen(symbol), sizeof symbol - strlen(symbol), "S_IS%c_S%c_E", *digit, *digit);
    SCOPED(intern_clear) struct intern_table texts = {0};
    struct symbol_function function = function_from_symbol(&texts, symbol);
    assert_string_equal(function.name, "f");
    assert_string_equal(function.full_name, symbol);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_short_and_full),
        cmocka_unit_test(go_names_have_no_escapes),
        cmocka_unit_test(very_long_names_are_demangled),
        cmocka_unit_test(explosive_names_stay_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
