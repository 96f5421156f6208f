/* Names for a JIT's code from /tmp/perf-PID.map, whose lines are "START SIZE NAME". The file may appear late,
 * grow or be written anew; a later line overrides an earlier one. */
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/perf_map/jit_names.h"
#include "runtime/runtime.h"
#include "symbols/worker/progress.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_MAP_BYTES = 1 << 30, CHUNK_BYTES = 1 << 16, TAIL_BYTES = 128 };

/* What is left of one line's range. Pieces do not overlap. */
struct jit_piece {
    uint64_t start, end;
    const char *name;
};

struct perf_map {
    struct name_source source;
    int root_fd, fd;
    uid_t uid;
    char path[32];
    bool met_foreign_file, missed_address;
    struct intern_table *texts;
    void *pieces; /* a tsearch() tree */

    struct stat status; /* when the file was last read */
    off_t read_to;
    char tail[TAIL_BYTES]; /* the bytes before `read_to`, which show whether the file only grew */
    size_t tail_size;
};

static int compare_unless_overlapping(const void *first, const void *second)
{
    const struct jit_piece *a = first, *b = second;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static void add_piece(struct perf_map *map, struct jit_piece piece)
{
    struct jit_piece *added = duplicate(&piece, sizeof piece), **node;
    while ((node = tsearch(added, &map->pieces, compare_unless_overlapping)) && *node != added) {
        struct jit_piece *old = *node, whole = *old;
        if (whole.start < piece.start) {
            old->end = piece.start;
            if (whole.end > piece.end)
                add_piece(map, (struct jit_piece){piece.end, whole.end, whole.name});
        } else if (whole.end > piece.end) {
            old->start = piece.end;
        } else {
            tdelete(old, &map->pieces, compare_unless_overlapping);
            free(old);
        }
    }
    if (!node)
        abort();
}

static void add_line(struct perf_map *map, char *line)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    size_t gap = strspn(name, " \t");
    name += gap;
    name[strcspn(name, "\r")] = '\0';
    if (gap > 0 && *name && start < start + size)
        add_piece(map, (struct jit_piece){start, start + size, intern_text(map->texts, name)});
}

/* A line counts once its end is written. Returns the number of bytes that are done with. */
static size_t add_whole_lines(struct perf_map *map, char *text, size_t size)
{
    char *last = memrchr(text, '\n', size);
    size_t done = last ? (size_t)(last - text) + 1 : size == CHUNK_BYTES ? size : 0;
    if (done > 0) {
        map->tail_size = MIN(done, sizeof map->tail);
        memcpy(map->tail, text + done - map->tail_size, map->tail_size);
    }
    for (char *end; last && text <= last; text = end + 1) {
        end = memchr(text, '\n', (size_t)(last - text) + 1);
        *end = '\0';
        add_line(map, text);
    }
    return done;
}

static bool only_grew(const struct perf_map *map)
{
    char tail[TAIL_BYTES];
    return pread(map->fd, tail, map->tail_size, map->read_to - (off_t)map->tail_size) ==
               (ssize_t)map->tail_size &&
           memcmp(tail, map->tail, map->tail_size) == 0;
}

static void read_new_lines(struct perf_map *map)
{
    struct stat status;
    if (map->fd < 0 || fstat(map->fd, &status) < 0 ||
        (status.st_size == map->status.st_size &&
         memcmp(&status.st_mtim, &map->status.st_mtim, sizeof status.st_mtim) == 0))
        return;
    if (status.st_ino != map->status.st_ino || status.st_size <= map->status.st_size || !only_grew(map))
        map->read_to = map->tail_size = 0;
    map->status = status;
    naming_note_file_size((uint64_t)MIN(status.st_size, MAX_MAP_BYTES));
    SCOPED(free_memory) char *chunk = reallocate(NULL, CHUNK_BYTES, 1);
    for (size_t done = 1; done > 0 && map->read_to < MIN(status.st_size, MAX_MAP_BYTES);
         map->read_to += (off_t)done) {
        ssize_t got = pread(map->fd, chunk, CHUNK_BYTES, map->read_to);
        done = got > 0 ? add_whole_lines(map, chunk, got) : 0;
    }
}

/* Anyone may write to /tmp. The file that is open stays in use where there is no other: the target may have
 * ended, and its container's mounts with it. */
static void open_again(struct perf_map *map)
{
    SCOPED(close_fd) int fd = map->root_fd >= 0 ? file_open_regular(map->root_fd, map->path) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    map->met_foreign_file = status.st_uid != map->uid && status.st_uid != 0;
    if (!map->met_foreign_file) {
        close_fd(&map->fd);
        map->fd = take_fd(&fd);
    }
}

static void refresh(struct perf_map *map)
{
    read_new_lines(map);
    struct stat status;
    if (map->fd < 0 || fstat(map->fd, &status) < 0 || status.st_nlink == 0) {
        open_again(map);
        read_new_lines(map);
    }
}

static void destroy(struct name_source *source)
{
    struct perf_map *map = (struct perf_map *)source;
    tdestroy(map->pieces, free);
    close_fd(&map->fd);
    close_fd(&map->root_fd);
    free(map);
}

static bool look_up(struct name_source *source, uint64_t address, struct place_list *places)
{
    struct perf_map *map = (struct perf_map *)source;
    refresh(map);
    struct jit_piece wanted = {.start = address, .end = address + 1};
    struct jit_piece **found = tfind(&wanted, &map->pieces, compare_unless_overlapping);
    map->missed_address |= !found;
    if (!found)
        return false;
    struct symbol_function function = function_from_jit_name(map->texts, (*found)->name);
    *APPEND(places->items, places->count) = (struct symbol_place){function, function.file, function.line};
    places->start = (*found)->start;
    places->end = (*found)->end;
    return true;
}

static const char *advise(struct name_source *source)
{
    struct perf_map *map = (struct perf_map *)source;
    refresh(map);
    if (map->pieces)
        return map->missed_address
                   ? "some code is not in the perf map; for Java, run `jcmd PID Compiler.perfmap` again"
                   : NULL;
    SCOPED(free_memory)
    char *advice =
        map->met_foreign_file
            ? text_format("%s is not used, since it belongs to neither the process's user nor root",
                          map->path)
            : text_format("its runtime has put no names in %s; start Node with --perf-basic-prof "
                          "--interpreted-frames-native-stack, or start Java with "
                          "-XX:+PreserveFramePointer and run `jcmd PID Compiler.perfmap`",
                          map->path);
    return intern_text(map->texts, advice);
}

static struct name_source *open_names(const struct name_source_input *module)
{
    const struct module_file *file = module->file;
    if (file->kind != MODULE_ANONYMOUS)
        return NULL;
    struct perf_map *map = NEW(struct perf_map);
    *map = (struct perf_map){.source = {look_up, advise, destroy},
                             .root_fd = fcntl(file->root_fd, F_DUPFD_CLOEXEC, 0),
                             .fd = -1,
                             .uid = file->uid,
                             .texts = module->texts};
    snprintf(map->path, sizeof map->path, "/tmp/perf-%d.map", file->inner_pid);
    open_again(map);
    return &map->source;
}

const struct runtime perf_map_runtime = {.open_names = open_names};
