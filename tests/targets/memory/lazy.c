/* Stacks in and beside a userfaultfd region. At the end of its input, prints how many faults other processes
 * caused there.
 *
 *   lazy neighbour|stacks|red_zone|coroutines
 */
#define _GNU_SOURCE
#include "stacks.h"

#include <linux/userfaultfd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { REGION_BYTES = 4 * STACK_BYTES, COROUTINES = 16, COROUTINE_BYTES = 16 << 10, BUSY_ROUNDS = 200000 };

static int faults;
static char *region;
static volatile int foreign_faults;
static ucontext_t scheduler, coroutines[COROUTINES];

FRAME static void work(void)
{
    for (int i = 0; i < BUSY_ROUNDS; i++)
        sink++;
}

FRAME static void *fill_pages(void *unused)
{
    static char page[LARGEST_PAGE];
    struct uffd_msg message;
    sem_post(&arrived);
    while (read(faults, &message, sizeof message) > 0) {
        work();
        foreign_faults += syscall(SYS_tgkill, getpid(), message.arg.pagefault.feat.ptid, 0) != 0;
        ioctl(faults, UFFDIO_COPY,
              &(struct uffdio_copy){message.arg.pagefault.address & -PAGE, (uintptr_t)page, .len = PAGE});
    }
    return unused;
}

/* Keeps the handler running, whose stack lies just below the region. */
FRAME static void fault_for_ever(void)
{
    for (char *last = region + REGION_BYTES - PAGE;; madvise(last, PAGE, MADV_DONTNEED))
        *(volatile char *)last = 1;
}

/* Spins with sp at the start of a page, so that its red zone is in the untouched one below. */
void spin_at_page_start(void);
__asm__(".text; .type spin_at_page_start, @function; spin_at_page_start: .cfi_startproc;"
#ifdef __aarch64__
        "mov x0, sp; .cfi_def_cfa_register x0; sub x1, x0, 0x20000; and sp, x1, -0x10000; str xzr, [sp];"
        "1: b 1b;"
#else
        "mov %rsp, %rax; .cfi_def_cfa_register %rax; sub $0x8000, %rsp; and $-4096, %rsp; movq $0, (%rsp);"
        "1: jmp 1b;"
#endif
        ".cfi_endproc; .size spin_at_page_start, . - spin_at_page_start");

FRAME static void coroutine(int number)
{
    for (;; swapcontext(&coroutines[number], &scheduler))
        work();
}

/* Each stack has untouched pages above it, in the same mapping. */
FRAME static void run_coroutines(void)
{
    for (int i = 0; i < COROUTINES; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = (stack_t){region + 2L * i * COROUTINE_BYTES, 0, COROUTINE_BYTES};
        makecontext(&coroutines[i], (void (*)(void))coroutine, 1, i);
    }
    for (volatile int i = 0;; i = (i + 1) % COROUTINES)
        swapcontext(&scheduler, &coroutines[i]);
}

int main(int argc, char **argv)
{
    char *below =
        mmap(NULL, STACK_BYTES + REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    region = below + STACK_BYTES;
    faults = (int)syscall(SYS_userfaultfd, 0);
    if (argc != 2 || ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API, UFFD_FEATURE_THREAD_ID, 0}) ||
        ioctl(faults, UFFDIO_REGISTER,
              &(struct uffdio_register){{(uintptr_t)region, REGION_BYTES}, UFFDIO_REGISTER_MODE_MISSING, 0}))
        return puts("unavailable"), 2;
    sem_init(&arrived, 0, 0);
    start_on(below, fill_pages, NULL);
    if (strcmp(argv[1], "neighbour") == 0) {
        start_on(NULL, worker, fault_for_ever);
    } else if (strcmp(argv[1], "stacks") == 0) {
        start_on(region + STACK_BYTES, worker, block);
        start_on(region, worker, spin);
    } else if (strcmp(argv[1], "red_zone") == 0) {
        start_on(region, worker, spin_at_page_start);
    } else {
        start_on(NULL, worker, run_coroutines);
    }
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    printf("foreign_faults=%d\n", foreign_faults);
}
