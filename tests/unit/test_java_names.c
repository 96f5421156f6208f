#include "base/memory.h"
#include "base/scope.h"
#include "runtime/hotspot/names.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static const struct {
    struct hotspot_spelling spelling;
    const char *package, *full_name, *path;
} cases[] = {
    {{"com/shop/Parser$Token", "next", "([[Ljava/lang/String;JZ)I", "Parser.java"},
     "com.shop",
     "com.shop.Parser$Token.next(java.lang.String[][], long, boolean)",
     "com/shop/Parser.java"},
    {{"Main", "<init>", "()V", NULL}, "(default)", "Main.<init>()", ""},
    /* Lambdas of JDK 8, 17 and 21. */
    {{"a/B$$Lambda$14", "run", "()V", NULL}, "a", "a.B$$Lambda.run", ""},
    {{"a/B$$Lambda$14+0x0000000800c03000", "run", "()V", NULL}, "a", "a.B$$Lambda.run", ""},
    {{"a/B$$Lambda+0x00007f5a04001000", "run", "()V", NULL}, "a", "a.B$$Lambda.run", ""},
    {{"java/lang/invoke/LambdaForm$MH", "invoke", "(I)V", "LambdaForm$MH"},
     "java.lang.invoke",
     "java.lang.invoke.LambdaForm$MH.invoke",
     ""},
    {{"s/$colon$colon", "$plus$plus$eq", "()V", "List.scala"}, "s", "s.::.++=()", "s/List.scala"},
    {{"s/V", "unary_$minus", "()V", "V.scala"}, "s", "s.V.unary_-()", "s/V.scala"},
    {{"s/$plus$colon$", "$minus$greater$extension", "()V", "V.scala"},
     "s",
     "s.+:$.->$extension()",
     "s/V.scala"},
    {{"s/V$", "$lessinit$greater$default$1", "()V", "V.scala"},
     "s",
     "s.V$.$lessinit$greater$default$1()",
     "s/V.scala"},
    {{"s/V$", "$anonfun$bar$1", "()V", "V.scala"}, "s", "s.V$.$anonfun$bar$1()", "s/V.scala"},
    {{"a/B", "$plus", "()V", "B.java"}, "a", "a.B.$plus()", "a/B.java"},
    {{"k/MainKt$main$1", "invokeSuspend", "()V", "Main.kt"},
     "k",
     "k.MainKt$main$1.invokeSuspend()",
     "k/Main.kt"},
    /* A class file may have any text there. */
    {{"a/B", "c", "(Lno_end", "../../etc/x.java"}, "a", "a.B.c", "a/x.java"},
};

static void methods_are_spelled_as_programmers_do(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(hotspot_names_clear) struct hotspot_names names = hotspot_names_create(cases[i].spelling);
        assert_string_equal(names.package, cases[i].package);
        assert_string_equal(names.full_name, cases[i].full_name);
        assert_string_equal(names.path, cases[i].path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(methods_are_spelled_as_programmers_do)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
