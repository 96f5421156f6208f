/* single_step entry|trap PROGRAM [ARGUMENT...]
 *
 * Runs a program one instruction at a time, from its entry or from its first trap, up to its next trap or
 * its end. The calls, returns, jumps and signals that it sees give the true stack, and at every instruction
 * each kind of walk is checked against that. Prints each function once, each fault, and the counts. */
#include "arch/instruction.h"
#include "base/intern.h"
#include "base/memory.h"
#include "symbols/symbols.h"
#include "tests/tools/held_thread.h"
#include "unwind/unwind.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_MODULES = 64, COPY_BYTES = 1 << 15, STACK_BYTES = 1 << 15 };

#ifdef __aarch64__
#define TRAP_CODE "\0\0\x20\xd4"
#define SYSCALL_CODE "\x01\0\0\xd4"
enum { SYSCALL_NUMBER_REGISTER = 8 };
#else
#define TRAP_CODE "\xcc"
#define SYSCALL_CODE "\x0f\x05"
enum { SYSCALL_NUMBER_REGISTER = 0 };
#endif
#define BEGINS_WITH(code, start) (memcmp(code, start, sizeof(start) - 1) == 0)

/* A call that was made. It is kept after its return, since longjmp() comes back to it. */
struct true_caller {
    uint64_t pc, sp;
    size_t outer; /* its number, or 0 at the root */
};

struct stepping {
    pid_t pid;
    struct address_space *space;
    struct symbol_search search;
    struct symbols *symbols[MAX_MODULES];
    uint64_t biases[MAX_MODULES];
    struct true_caller *callers; /* numbered from 1 */
    size_t caller_count, innermost;
    struct intern_table printed;
    unsigned steps, wrong, cut, left_copy, needs_register;
};

static void module_found(void *context, uint32_t module, const struct module_file *file)
{
    struct stepping *run = context;
    if (module >= MAX_MODULES)
        errx(1, "too many modules");
    run->symbols[module] = symbols_create(file, &run->search);
}

static void module_loaded(void *context, uint32_t process, const struct module_load *load)
{
    (void)process;
    ((struct stepping *)context)->biases[load->module] = load->bias;
}

static uint64_t runtime_address(const struct stepping *run, struct frame frame)
{
    return frame.address + run->biases[frame.module];
}

static void print_once(struct stepping *run, const char *what, struct frame frame, bool with_address)
{
    const char *name = symbols_function_name(run->symbols[frame.module], frame.address);
    char line[256];
    snprintf(line, sizeof line, with_address ? "%s %s %" PRIx64 : "%s %s", what, name ? name : "?",
             frame.address);
    bool added;
    intern(&run->printed, line, strlen(line), &added);
    if (added)
        puts(line);
}

static void push_caller(struct stepping *run, uint64_t pc, uint64_t sp)
{
    *APPEND(run->callers, run->caller_count) = (struct true_caller){pc, sp, run->innermost};
    run->innermost = run->caller_count;
}

/* A caller's frame is at its return address or the byte before. */
static bool is_true(const struct stepping *run, const struct walk *walk)
{
    size_t number = run->innermost;
    for (size_t i = 1; i < walk->depth; i++) {
        if (number == 0)
            return false;
        struct true_caller caller = run->callers[number - 1];
        if (caller.pc - runtime_address(run, walk->frames[i]) > 1 || caller.sp != walk->frame_sps[i])
            return false;
        number = caller.outer;
    }
    return walk->end != WALK_ROOT || number == 0;
}

static void push_return_address(struct stepping *run)
{
    struct registers now = take_snapshot(run->pid, NULL, 0).registers;
    uint64_t pc = now.by_dwarf_number[RETURN_ADDRESS_COLUMN];
    if (!HAS_LINK_REGISTER)
        memory_read_blocking(run->pid, now.sp, &pc, sizeof pc);
    push_caller(run, pc, now.sp + RETURN_ADDRESS_BYTES);
}

/* On aarch64, a context goes on inside swapcontext(), which has no frame. Gives the number of its call, or 0.
 */
static size_t find_frameless_call(const struct stepping *run, uint64_t sp)
{
    for (size_t number = run->caller_count; HAS_LINK_REGISTER && number > 0; number--) {
        const struct true_caller *caller = &run->callers[number - 1];
        if (caller->sp == sp && caller->outer && run->callers[caller->outer - 1].sp != sp)
            return number;
    }
    return 0;
}

/* After a return or a computed jump, the thread is back from some call, on any stack; or at a landing pad in
 * an outer frame; or at the start of a new stack; or still in the same frame. */
static void follow_jump(struct stepping *run, bool is_return)
{
    struct registers now = take_snapshot(run->pid, NULL, 0).registers;
    for (size_t i = run->caller_count; i-- > 0;) {
        if (run->callers[i].pc == now.pc && run->callers[i].sp == now.sp) {
            run->innermost = run->callers[i].outer;
            return;
        }
    }
    if ((is_return || HAS_LINK_REGISTER) && run->innermost &&
        run->callers[run->innermost - 1].sp - now.sp + STACK_BYTES > 2 * STACK_BYTES) {
        run->innermost = find_frameless_call(run, now.sp);
        if (!run->innermost)
            push_return_address(run);
        return;
    }
    /* A function without a frame has its caller's sp, if the return address is not on the stack. */
    if (!is_return && run->innermost && now.sp == run->callers[run->innermost - 1].sp && HAS_LINK_REGISTER)
        return;
    while (run->innermost && now.sp - run->callers[run->innermost - 1].sp < STACK_BYTES)
        run->innermost = run->callers[run->innermost - 1].outer;
}

static void judge(struct stepping *run, const struct snapshot *snapshot, enum walk_source source)
{
    struct walk walk = unwind_stack(run->space, run->pid, snapshot, source);
    if (walk.depth == 0)
        errx(1, "no frame at %" PRIx64, snapshot->registers.pc);
    print_once(run, "in", walk.frames[0], false);
    if (!is_true(run, &walk)) {
        run->wrong++;
        print_once(run, source == WALK_RESTING ? "wrong-resting" : "wrong", walk.frames[0], true);
    } else if (walk.end == WALK_LEFT_COPY && source == WALK_SNAPSHOT) {
        run->left_copy++;
    } else if (walk.end == WALK_NEEDS_REGISTER && source == WALK_RESTING) {
        run->needs_register++;
        print_once(run, "needs-register", walk.frames[walk.depth - 1], false);
    } else if (walk.end != WALK_ROOT) {
        run->cut++;
        print_once(run, "cut", walk.frames[walk.depth - 1], true);
    }
}

static void judge_every_walk(struct stepping *run, const struct snapshot *snapshot)
{
    struct snapshot bare = {.registers = {.pc = snapshot->registers.pc,
                                          .sp = snapshot->registers.sp,
                                          .signature_mask = snapshot->registers.signature_mask}};
    run->steps++;
    judge(run, snapshot, WALK_SNAPSHOT);
    judge(run, &bare, WALK_IN_PLACE);
    judge(run, &bare, WALK_RESTING);
}

/* The signal that stopped it, or 0 at its end. */
static int resume(pid_t pid, enum __ptrace_request how, int signal)
{
    int status;
    if (ptrace(how, pid, NULL, (void *)(intptr_t)signal) < 0 || waitpid(pid, &status, 0) < 0)
        err(1, "cannot resume %d", pid);
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static bool enter_handler(struct stepping *run, const struct registers *interrupted, int signal)
{
    if (!resume(run->pid, PTRACE_SINGLESTEP, signal))
        return false;
    push_caller(run, interrupted->pc, interrupted->sp);
    push_return_address(run);
    return true;
}

/* On aarch64, a step makes every exclusive store fail, and its loop would never end. The program has only one
 * thread, so the store is made for it. False for any other instruction. */
static bool pass_exclusive_store(UNUSED pid_t pid, UNUSED const unsigned char *code)
{
#ifdef __aarch64__
    uint32_t word;
    memcpy(&word, code, sizeof word);
    struct ptrace_registers state;
    if ((word & 0x3fe07c00) != 0x08007c00 || !arch_read(pid, &state))
        return false;
    unsigned status = word >> 16 & 31, base = word >> 5 & 31, source = word & 31;
    uint64_t address = base == REGISTER_SP ? state.user.sp : state.user.regs[base], memory;
    memory_read_blocking(pid, address, &memory, sizeof memory);
    memcpy(&memory, source == 31 ? &(unsigned long long){0} : &state.user.regs[source], 1U << (word >> 30));
    state.user.regs[status] = 0;
    state.user.pc += sizeof word;
    return ptrace(PTRACE_POKEDATA, pid, address, memory) == 0 && arch_write(pid, &state);
#else
    return false;
#endif
}

static bool step(struct stepping *run, const struct registers *registers)
{
    unsigned char code[MAX_INSTRUCTION_BYTES] = {0};
    memory_read_blocking(run->pid, registers->pc, code, sizeof code);
    if (pass_exclusive_store(run->pid, code))
        return true;
    int signal = BEGINS_WITH(code, TRAP_CODE) ? 0 : resume(run->pid, PTRACE_SINGLESTEP, 0);
    if (signal != SIGTRAP)
        return signal && enter_handler(run, registers, signal);
    /* On aarch64, the step over a system call may be reported twice. */
    if (take_snapshot(run->pid, NULL, 0).registers.pc == registers->pc)
        return true;
    struct instruction done = arch_decode((struct bytes){.at = code, .size = sizeof code}, registers->pc);
    bool left_handler = BEGINS_WITH(code, SYSCALL_CODE) &&
                        registers->by_dwarf_number[SYSCALL_NUMBER_REGISTER] == SYS_rt_sigreturn;
    if (done.effect == EFFECT_CALL)
        push_caller(run, registers->pc + done.size, registers->sp);
    else if (done.effect == EFFECT_RETURN || done.effect == EFFECT_COMPUTED_JUMP || left_handler)
        follow_jump(run, done.effect == EFFECT_RETURN);
    return true;
}

static void pass_trap(pid_t pid)
{
#ifdef __aarch64__
    struct ptrace_registers state;
    arch_read(pid, &state);
    state.user.pc += sizeof TRAP_CODE - 1;
    arch_write(pid, &state);
#else
    (void)pid; /* the processor has done so */
#endif
}

static void run_to_trap(struct stepping *run)
{
    for (int signal = 0; (signal = resume(run->pid, PTRACE_CONT, signal)) != SIGTRAP;)
        if (!signal)
            errx(1, "the program has no trap");
    pass_trap(run->pid);
    struct snapshot snapshot = take_snapshot(run->pid, NULL, 0);
    struct walk walk = unwind_stack(run->space, run->pid, &snapshot, WALK_IN_PLACE);
    for (size_t i = walk.depth; i-- > 1;)
        push_caller(run, runtime_address(run, walk.frames[i]) + 1, walk.frame_sps[i]);
}

static pid_t launch(char **command)
{
    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execv(command[0], command);
        err(1, "cannot run %s", command[0]);
    }
    if (waitpid(pid, NULL, 0) < 0 || ptrace(PTRACE_SETOPTIONS, pid, NULL, (void *)PTRACE_O_EXITKILL) < 0)
        err(1, "cannot trace %s", command[0]);
    return pid;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: single_step entry|trap PROGRAM [ARGUMENT...]");
    /* Each step goes to the program and back. In an emulated machine, waking another CPU takes long. */
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    struct stepping run = {.pid = launch(argv + 2)};
    struct unwinder *unwinder =
        unwinder_create(&(struct unwind_host){held_target(), module_found, module_loaded, .context = &run});
    run.space = address_space_create(unwinder, run.pid, 0);
    if (strcmp(argv[1], "trap") == 0)
        run_to_trap(&run);
    unsigned char stack[COPY_BYTES];
    struct snapshot snapshot;
    do {
        snapshot = take_snapshot(run.pid, stack, sizeof stack);
        judge_every_walk(&run, &snapshot);
    } while (step(&run, &snapshot.registers));
    printf("steps=%u wrong=%u cut=%u left_copy=%u needs_register=%u\n", run.steps, run.wrong, run.cut,
           run.left_copy, run.needs_register);

    address_space_destroy(run.space);
    unwinder_destroy(unwinder);
    for (size_t i = 0; i < MAX_MODULES && run.symbols[i]; i++)
        symbols_destroy(run.symbols[i]);
    intern_clear(&run.printed);
    free(run.callers);
    return 0;
}
