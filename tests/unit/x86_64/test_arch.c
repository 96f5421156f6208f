#include "arch/instruction.h"
#include "arch/plt.h"
#include "arch/registers.h"
#include "attach/call_rules.h"
#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CODE(text)                                                    \
    {                                                                 \
        .at = (const unsigned char *)(text), .size = sizeof(text) - 1 \
    }

enum { ADDRESS = 0x1000 };

static void direct_branches_have_a_target(void **state)
{
    (void)state;
    static const struct {
        struct bytes code;
        enum effect effect;
        uint64_t target;
    } cases[] = {
        {CODE("\xe8\x10\0\0\0"), EFFECT_CALL, 0x1015},
        {CODE("\x67\xe8\x10\0\0\0"), EFFECT_CALL, 0x1016},         /* the linker has made it direct */
        {CODE("\x66\x66\x48\xe8\x10\0\0\0"), EFFECT_CALL, 0x1018}, /* __tls_get_addr */
        {CODE("\xf2\xe9\xf0\xff\xff\xff"), EFFECT_JUMP, 0xff6},
        {CODE("\xeb\xfe"), EFFECT_JUMP, 0x1000},
        {CODE("\x74\x02"), EFFECT_BRANCH, 0x1004},
        {CODE("\x0f\x85\0\x01\0\0"), EFFECT_BRANCH, 0x1106},
        {CODE("\xff\xd0"), EFFECT_CALL, 0},
        {CODE("\xff\x25\x10\0\0\0"), EFFECT_LINKED_JUMP, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes code = cases[i].code;
        struct instruction instruction = arch_decode(code, ADDRESS);
        assert_int_equal(instruction.size, code.size);
        assert_int_equal(instruction.effect, cases[i].effect);
        assert_int_equal(instruction.target, cases[i].target);
        code.size--;
        assert_int_equal(arch_decode(code, ADDRESS).effect, EFFECT_INVALID);
    }
}

static void a_stub_names_its_slot(void **state)
{
    (void)state;
    static const struct {
        struct bytes code;
        uint64_t slot;
    } cases[] = {
        {CODE("\xff\x25\x10\0\0\0"), 0x1016},
        {CODE("\xf3\x0f\x1e\xfa\xf2\xff\x25\x10\0\0\0"), 0x101b},
        {CODE("\xf3\x0f\x1e\xfa\x41\xbb\x07\0\0\0\xff\x25\xe0\xff\xff\xff"), 0xff0},
        {CODE("\x66\x90\xff\x25\x10\0\0\0"), 0}, /* the padding of the stub before */
        {CODE("\xf3\x0f\x1e\xfa\x41\xbb\x07"), 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(arch_stub_slot(cases[i].code, ADDRESS), cases[i].slot);
}

static void older_calls_keep_their_rules(void **state)
{
    (void)state;
    assert_true(call_has_timeout(&(struct syscall_entry){SYS_poll, {0, 1, 50}}));
    assert_true(call_has_timeout(&(struct syscall_entry){SYS_epoll_wait, {3, 0, 1, 50}}));
    assert_int_equal(call_rule(SYS_epoll_wait)->on_eintr, EINTR_RESTART);
    assert_true(call_rule(SYS_select)->listed && call_rule(SYS_pause)->listed);
    assert_false(call_rule(SYS_open)->listed || call_rule(SYS_fork)->listed);
}

/* The kernel has put the call's number back, which for write() reads like one byte written. */
static void a_call_that_is_about_to_restart_has_no_result(void **state)
{
    (void)state;
    struct ptrace_registers returning = {
        {.cs = 0x33, .orig_rax = SYS_write, .rax = 1, .rip = 0x1002, .rcx = 0x1002}};
    struct ptrace_registers restarting = returning;
    restarting.user.rip -= 2;
    assert_int_equal(arch_returning_from(&returning).number, SYS_write);
    assert_int_equal(arch_returning_from(&restarting).number, NO_SYSCALL);
}

static void an_interrupted_string_instruction_is_no_fault(void **state)
{
    (void)state;
    static const struct {
        struct bytes code;
        uint64_t source, destination;
        bool is_fault;
    } cases[] = {
        {CODE("\xc6\x07\x01"), 0x40, 0x40, true},     /* movb $1, (%rdi) */
        {CODE("\xf3\x0f\x7f\x07"), 0x40, 0x40, true}, /* movdqu, which has the same prefix */
        {CODE("\xf3\xaa\xc3"), 0x40, 0x7000, true},   /* rep stosb */
        {CODE("\xf3\x48\xab"), 0, 0x7040, false},     /* rep stosq */
        {CODE("\xf3\xa4\xc3"), 0x5000, 0x7040, true}, /* rep movsb */
        {CODE("\xf3\xa4\xc3"), 0x5080, 0x7040, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ptrace_registers stop = {.user = {.rsi = cases[i].source, .rdi = cases[i].destination}};
        struct registers registers = arch_registers(&stop);
        assert_int_equal(arch_is_in_fault(&registers, cases[i].code), cases[i].is_fault);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(direct_branches_have_a_target),
        cmocka_unit_test(an_interrupted_string_instruction_is_no_fault),
        cmocka_unit_test(a_stub_names_its_slot),
        cmocka_unit_test(older_calls_keep_their_rules),
        cmocka_unit_test(a_call_that_is_about_to_restart_has_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
