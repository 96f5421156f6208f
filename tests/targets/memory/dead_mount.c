/* Maps a FUSE file whose server stops answering. Needs root; the mount is in a namespace of its own.
 *
 *   dead_mount stack FOLDER         A running and a blocked thread have their stacks in the file.
 *   dead_mount lock FOLDER          At the first line of input, the process's mmap lock gets stuck,
 *                                   until the server, its child, is killed.
 *   dead_mount writev FOLDER        The same, and the last thread keeps calling writev() on a file.
 *   dead_mount library FOLDER FILE  The file is a copy of this library, in whose `work` a thread spins. From
 *                                   the first line of input, requests for its attributes hang.
 *   dead_mount copy FOLDER          Once it is traced, the only other thread copies the file, whose second
 * half comes only at the input's end. It then prints whether the copy was cut.
 *
 * Another thread spins on an ordinary stack. Each line of input is answered with the count of requests that
 * hang.
 */
#define _GNU_SOURCE
#include "stacks.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { FILE_BYTES = 2 * STACK_BYTES, FILE_NODE = 2 };

static volatile struct {
    int is_dead, is_slow, withholds_attributes, hanging_reads;
} * server;
static char *mapped, contents[FILE_BYTES], path[4096];
static int cached, uncached;
static void *library;
static sem_t may_read, may_map;

static void reply(int device, const struct fuse_in_header *request, int error, const void *body, size_t size)
{
    struct fuse_out_header header = {(uint32_t)(sizeof header + size), -error, request->unique};
    sink = (int)writev(device, (struct iovec[]){{&header, sizeof header}, {(void *)body, size}}, 2);
}

static void reply_when_revived(int device, const struct fuse_in_header *request, const void *body,
                               size_t size)
{
    server->hanging_reads += server->is_slow;
    while (server->is_slow)
        usleep(1000);
    reply(device, request, 0, body, size);
}

static void serve(int device, int is_library)
{
    static uint64_t request[1 << 15];
    const struct fuse_in_header *header = (void *)request;
    const struct fuse_read_in *wanted = (const void *)(header + 1);
    struct fuse_init_out init = {FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION, .max_write = PAGE};
    struct fuse_entry_out entry = {FILE_NODE, .entry_valid = 3600, .attr_valid = is_library ? 0 : 3600,
                                   .attr = {FILE_NODE, FILE_BYTES, .mode = S_IFREG | 0666, .nlink = 1}};
    int opens = 0;
    while (read(device, request, sizeof request) > 0) {
        if (header->opcode == FUSE_INIT)
            reply(device, header, 0, &init, sizeof init);
        else if (header->opcode == FUSE_LOOKUP)
            reply(device, header, 0, &entry, sizeof entry);
        else if (header->opcode == FUSE_OPEN)
            reply(device, header, 0,
                  &(struct fuse_open_out){.open_flags = opens++ && !is_library ? FOPEN_DIRECT_IO : 0},
                  sizeof(struct fuse_open_out));
        else if (header->opcode == FUSE_GETATTR && header->nodeid == FILE_NODE &&
                 server->withholds_attributes)
            server->hanging_reads++;
        else if (header->opcode == FUSE_GETATTR && header->nodeid == FILE_NODE && is_library)
            reply(device, header, 0, &(struct fuse_attr_out){.attr = entry.attr},
                  sizeof(struct fuse_attr_out));
        else if (header->opcode != FUSE_READ)
            reply(device, header, ENOSYS, NULL, 0);
        else if (server->is_dead)
            server->hanging_reads++;
        else
            reply_when_revived(device, header, contents + wanted->offset, wanted->size);
    }
    _exit(0);
}

static char *map_file(const char *folder, int is_library)
{
    char text[128];
    int device = open("/dev/fuse", O_RDWR);
    snprintf(text, sizeof text, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
    if (unshare(CLONE_NEWNS) || mount("", "/", "", MS_REC | MS_PRIVATE, NULL) ||
        mount("dead", folder, "fuse", 0, text))
        return MAP_FAILED;
    if (fork() == 0)
        serve(device, is_library);
    close(device);
    snprintf(path, sizeof path, "%s/file", folder);
    cached = open(path, O_RDONLY);
    uncached = open(path, O_RDONLY);
    return mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, cached, 0);
}

FRAME static void spin_elsewhere(void)
{
    for (;;)
        sink--;
}

FRAME static void write_vectors(void)
{
    int file = memfd_create("written", 0);
    for (;;)
        sink = writev(file, &(struct iovec){contents, PAGE}, 1) + lseek(file, 0, SEEK_SET);
}

FRAME static void spin_in_library(void)
{
    ((void (*)(long))dlsym(library, "work"))(-1);
    sink++;
}

FRAME static void await_page(void)
{
    sem_wait(&may_read);
    sink = *mapped;
}

static void on_failed_read(int number)
{
    (void)number;
    block();
}

/* To map a file that is open for direct I/O, the kernel drops its cached pages. So it waits for the one that
 * is being read, with the mmap lock held. */
FRAME static void hold_lock(void)
{
    sem_wait(&may_map);
    sink = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, uncached, 0) == MAP_FAILED;
}

static int is_traced(void)
{
    char status[4096] = "";
    int file = open("/proc/thread-self/status", O_RDONLY);
    sink = (int)read(file, status, sizeof status - 1);
    close(file);
    return !strstr(status, "TracerPid:\t0\n");
}

FRAME static void copy_once_traced(void)
{
    int copy = memfd_create("copy", 0);
    while (!is_traced())
        ;
    printf("cut=%d\n", sendfile(copy, cached, &(off_t){0}, FILE_BYTES) != FILE_BYTES);
    exit(0);
}

static void copy_slowly(void)
{
    sink = (int)read(cached, contents, FILE_BYTES / 2);
    server->is_slow = 1;
    start_on(NULL, worker, copy_once_traced);
    puts("ready");
    for (fflush(stdout); getchar() != EOF; fflush(stdout))
        printf("hanging_reads=%d\n", server->hanging_reads);
    server->is_slow = 0;
    block();
}

int main(int argc, char **argv)
{
    server = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int is_library = argc == 4 && read(open(argv[3], O_RDONLY), contents, sizeof contents) > 0;
    if (argc < 3 || (mapped = map_file(argv[2], is_library)) == MAP_FAILED ||
        (is_library && !(library = dlopen(path, RTLD_NOW))))
        return puts("unavailable"), 2;
    int writes = strcmp(argv[1], "writev") == 0, sticks = writes || strcmp(argv[1], "lock") == 0;
    signal(SIGBUS, on_failed_read);
    sem_init(&arrived, 0, 0);
    sem_init(&may_read, 0, 0);
    sem_init(&may_map, 0, 0);
    if (strcmp(argv[1], "copy") == 0)
        copy_slowly();
    if (is_library) {
        start_on(NULL, worker, spin_in_library);
    } else {
        start_on(sticks ? NULL : mapped, worker, sticks ? await_page : spin);
        start_on(sticks ? NULL : mapped + STACK_BYTES, worker, sticks ? hold_lock : block);
    }
    start_on(NULL, worker, writes ? write_vectors : spin_elsewhere);
    server->is_dead = !is_library;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
        server->withholds_attributes = is_library;
        if (sticks) {
            sem_post(&may_read);
            while (!server->hanging_reads)
                usleep(1000);
        }
        printf("hanging_reads=%d\n", server->hanging_reads);
        fflush(stdout);
        sem_post(&may_map);
    }
}
