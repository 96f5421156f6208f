#include "attach/refusal.h"
#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define ALIVE .presence = PRESENCE_ALIVE
#define DENIED_ON_HOST ALIVE, .access_denied = true, .capability_obtainable = true
#define DENIED_IN_CONTAINER ALIVE, .access_denied = true

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void each_cause_has_its_cure(void **state)
{
    (void)state;
    static const struct {
        struct attach_facts facts;
        const char *cause, *cure, *false_cure;
    } cases[] = {
        {{.presence = PRESENCE_HIDDEN, .capability_obtainable = true}, "/proc hides it", "sudo", "pgrep"},
        {{.presence = PRESENCE_NO_PROC}, "/proc is not mounted", "mount -t proc", "sudo"},
        {{.presence = PRESENCE_ZOMBIE, .parent_pid = 77, .other_user = "redis"}, "zombie", "-p 77", "sudo"},
        {{DENIED_ON_HOST, .is_kernel_thread = true, .other_user = "root"}, "kernel thread", "perf", "sudo"},
        {{DENIED_ON_HOST, .yama = YAMA_DESCENDANTS}, "ptrace_scope is 1", "-- COMMAND", "--cap-add"},
        {{DENIED_IN_CONTAINER, .yama = YAMA_DESCENDANTS}, "ptrace_scope is 1", "--cap-add", "sudo"},
        {{DENIED_ON_HOST, .yama = YAMA_PRIVILEGED}, "ptrace_scope is 2", "sudo", "-- COMMAND"},
        {{DENIED_ON_HOST, .yama = YAMA_NOBODY, .other_user = "redis"}, "ptrace_scope is 3", "reboot", "sudo"},
        {{DENIED_ON_HOST, .other_user = "redis"}, "belongs to user redis", "or as redis", "--cap-add"},
        {{DENIED_ON_HOST, .other_user = "redis", .yama = YAMA_DESCENDANTS}, "user redis", "sudo", "as redis"},
        {{DENIED_ON_HOST, .other_user = "redis", .not_dumpable = true}, "user redis", "sudo", "as redis"},
        {{DENIED_IN_CONTAINER, .other_user = "redis", .we_are_root = true}, "lacks CAP", "--cap-add", "sudo"},
        {{DENIED_IN_CONTAINER, .we_are_root = true}, "lacks CAP_SYS_PTRACE", "--cap-add", "sudo"},
        {{DENIED_ON_HOST, .we_are_root = true}, "lacks CAP_SYS_PTRACE", "with CAP_SYS_PTRACE", "sudo"},
        {{DENIED_ON_HOST, .not_dumpable = true, .yama = YAMA_DESCENDANTS}, "not dumpable", "sudo", "COMMAND"},
        {{DENIED_ON_HOST, .other_group = true}, "another group", "sudo", "--cap-add"},
        {{DENIED_ON_HOST, .more_capable = true}, "has capabilities", "sudo", "--cap-add"},
        {{DENIED_ON_HOST, .we_have_capability = true, .yama = YAMA_DESCENDANTS}, "security", "dmesg", "sudo"},
        {{DENIED_ON_HOST}, "security module", "dmesg", "sudo"},
        {{ALIVE, .tracer = {4098, "gdb"}}, "gdb (pid 4098) is already tracing it", "detach", "sudo"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_false(attach_decide(&cases[i].facts, &err));
        assert_contains(err.message, cases[i].cause);
        assert_contains(err.hint, cases[i].cure);
        assert_null(strstr(err.hint, cases[i].false_cure));
    }
}

static void what_the_kernel_allows_is_accepted(void **state)
{
    (void)state;
    static const struct attach_facts cases[] = {
        {ALIVE},
        {ALIVE, .yama = YAMA_DESCENDANTS},
        {ALIVE, .yama = YAMA_PRIVILEGED, .we_have_capability = true},
        {ALIVE, .other_user = "redis", .not_dumpable = true},
        {ALIVE, .tracer = {4098, "stake-sampler"}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_true(attach_decide(&cases[i], &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cause_has_its_cure),
        cmocka_unit_test(what_the_kernel_allows_is_accepted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
