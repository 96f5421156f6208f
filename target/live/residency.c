#include "target/live/residency.h"

#include "arch/syscall.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

#define KEEP_FOR_NS NS_PER_S

enum { KEPT_PROCESSES = 4, NOT_OPENED = -2, PAGES_PER_CALL = 512 };

struct kept_files {
    pid_t pid;
    uint64_t opened_ns;
    int fds[MM_FILE_COUNT];
};

static _Thread_local struct kept_files kept[KEPT_PROCESSES];
static pthread_key_t thread_exit;

static void close_files(struct kept_files *files)
{
    for (int file = 0; files->pid && file < MM_FILE_COUNT; file++)
        close_fd(&files->fds[file]);
    *files = (struct kept_files){0};
}

static void close_all_files(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < KEPT_PROCESSES; i++)
        close_files(&kept[i]);
}

static void create_key(void)
{
    pthread_key_create(&thread_exit, close_all_files);
}

/* The process's entry, or else the oldest. */
static struct kept_files *entry_for(pid_t pid)
{
    struct kept_files *oldest = kept;
    for (struct kept_files *files = kept; files < kept + KEPT_PROCESSES; files++) {
        if (files->pid == pid)
            return files;
        if (files->opened_ns < oldest->opened_ns)
            oldest = files;
    }
    return oldest;
}

int mm_file_get(pid_t pid, pid_t tid, enum mm_file file)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct kept_files *files = entry_for(pid);
    uint64_t now_ns = monotonic_ns();
    if (files->pid != pid || now_ns - files->opened_ns > KEEP_FOR_NS) {
        close_files(files);
        *files = (struct kept_files){pid, now_ns, {NOT_OPENED, NOT_OPENED}};
        pthread_once(&once, create_key);
        pthread_setspecific(thread_exit, kept);
    }
    if (files->fds[file] == NOT_OPENED) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/%s", tid, file == MM_PAGEMAP ? "pagemap" : "maps");
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        /* Another thread of the process may be alive, or a descriptor free, next time. */
        if (fd < 0 && errno != EACCES && errno != EPERM)
            return -1;
        if (!descriptor_is_affordable(fd))
            return fd;
        files->fds[file] = fd;
    }
    return files->fds[file];
}

void mm_file_release(int *fd)
{
    for (const struct kept_files *files = kept; files < kept + KEPT_PROCESSES; files++)
        for (int file = 0; files->pid && file < MM_FILE_COUNT; file++)
            if (files->fds[file] == *fd)
                return;
    close_fd(fd);
}

void mm_files_close(pid_t pid)
{
    struct kept_files *files = entry_for(pid);
    if (files->pid == pid)
        close_files(files);
}

static bool ask_pagemap(int fd, uint64_t first_page, size_t count, bool *resident)
{
    enum { WRITE_PROTECTED = 57, SWAPPED = 62, PRESENT = 63 };
    uint64_t entries[PAGES_PER_CALL];
    ssize_t size = pread(fd, entries, count * sizeof *entries, (off_t)(first_page * sizeof *entries));
    for (size_t i = 0; size >= 0 && i < count; i++) {
        uint64_t entry = i < (size_t)size / sizeof *entries ? entries[i] : 0;
        /* An untouched page that userfaultfd has write-protected is shown as swapped. */
        resident[i] = entry >> PRESENT & 1 || (entry >> SWAPPED & 1 && !(entry >> WRITE_PROTECTED & 1));
    }
    return size >= 0;
}

/* Without nodes to move them to, the call only reports. It cannot tell a swapped page from a missing one. */
static bool ask_move_pages(pid_t tid, uint64_t first_page, size_t count, bool *resident)
{
    uint64_t addresses[PAGES_PER_CALL];
    int nodes[PAGES_PER_CALL];
    for (size_t i = 0; i < count; i++)
        addresses[i] = (first_page + i) * (uint64_t)getpagesize();
    if (syscall(SYS_move_pages, tid, count, addresses, NULL, nodes, 0) < 0)
        return false;
    for (size_t i = 0; i < count; i++)
        resident[i] = nodes[i] >= 0;
    return true;
}

bool pages_resident(pid_t pid, pid_t tid, uint64_t address, size_t count, bool *resident)
{
    /* It is for the process's owner only, while move_pages() takes the right to trace. */
    SCOPED(mm_file_release) int pagemap = mm_file_get(pid, tid, MM_PAGEMAP);
    for (size_t done = 0; done < count; done += PAGES_PER_CALL) {
        uint64_t page = (address & ADDRESS_MASK) / (uint64_t)getpagesize() + done;
        size_t step = MIN(count - done, PAGES_PER_CALL);
        if (!(pagemap >= 0 && ask_pagemap(pagemap, page, step, resident + done)) &&
            !ask_move_pages(tid, page, step, resident + done)) {
            memset(resident, true, count);
            return false;
        }
    }
    return true;
}
