#include "runtime/perf_map/map_file.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "symbols/worker/progress.h"

#include <fcntl.h>
#include <string.h>
#include <zlib.h>

/* The limit holds for the file, and for the memory that the lines of all its editions take. */
enum { MAX_MAP_BYTES = 1 << 30, KEPT_BYTES_PER_LINE = 64 };
enum { CHUNK_BYTES = 1 << 16, STDIO_BLOCK_BYTES = 4096 };

static void add_line(struct map_file *file, char *line, uint64_t position)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    size_t gap = strspn(name, " \t");
    name += gap;
    name[strcspn(name, "\r")] = '\0';
    if (gap == 0 || !*name || start >= start + size)
        return;
    file->is_snapshot |= strcmp(name, "Interpreter") == 0;
    bool is_new;
    uint32_t id = intern(file->texts, name, strlen(name), &is_new);
    file->kept_bytes += KEPT_BYTES_PER_LINE + (is_new ? strlen(name) : 0);
    map_lines_add(&file->lines,
                  (struct map_line){start, start + size, position, intern_key(file->texts, id)});
}

/* A line counts once its end is written. Returns the number of bytes that are done with. */
static size_t add_whole_lines(struct map_file *file, char *text, size_t size)
{
    uint64_t position = map_file_last_edition(file)->position + (uint64_t)file->read_to;
    char *last = memrchr(text, '\n', size);
    size_t done = last ? (size_t)(last - text) + 1 : size == CHUNK_BYTES ? size : 0;
    if (done > 0) {
        file->checksum = (uint32_t)crc32(file->checksum, (unsigned char *)text, (unsigned)done);
        file->tail_size = MIN(done, sizeof file->tail);
        memcpy(file->tail, text + done - file->tail_size, file->tail_size);
    }
    for (char *line = text, *end; last && line <= last; line = end + 1) {
        end = memchr(line, '\n', (size_t)(last - line) + 1);
        *end = '\0';
        add_line(file, line, position + (uint64_t)(end + 1 - text));
    }
    return done;
}

static bool only_grew(const struct map_file *file)
{
    char tail[sizeof file->tail];
    return pread(file->fd, tail, file->tail_size, file->read_to - (off_t)file->tail_size) ==
               (ssize_t)file->tail_size &&
           memcmp(tail, file->tail, file->tail_size) == 0;
}

static bool has_same_bytes(const struct map_file *file)
{
    SCOPED(free_memory) unsigned char *chunk = reallocate(NULL, CHUNK_BYTES, 1);
    uint32_t checksum = 0;
    for (off_t at = 0, got; at < file->read_to; at += got) {
        got = pread(file->fd, chunk, (size_t)MIN(CHUNK_BYTES, file->read_to - at), at);
        if (got <= 0)
            return false;
        checksum = (uint32_t)crc32(checksum, chunk, (unsigned)got);
    }
    return checksum == file->checksum;
}

/* A write sets the file's time before its size, so even a file that only grows can seem to be written anew.
 * Its lines are then not kept twice. */
static void begin_edition(struct map_file *file, struct map_state state)
{
    struct map_edition last = *map_file_last_edition(file);
    bool is_same = state.size == last.last.size && file->unread_from == UINT64_MAX && has_same_bytes(file);
    *APPEND(file->editions, file->edition_count) =
        (struct map_edition){is_same ? last.position : map_edition_end(&last), .first = state};
    if (!is_same)
        file->read_to = file->tail_size = file->checksum = 0;
}

static void read_lines_to(struct map_file *file, off_t size)
{
    naming_note_file_size((uint64_t)MIN(size, MAX_MAP_BYTES));
    SCOPED(free_memory) char *chunk = reallocate(NULL, CHUNK_BYTES, 1);
    for (size_t done = 1; done > 0 && file->read_to < size; file->read_to += (off_t)done) {
        if (size > MAX_MAP_BYTES || file->kept_bytes > MAX_MAP_BYTES) {
            file->unread_from = map_file_last_edition(file)->position + (uint64_t)file->read_to;
            return;
        }
        ssize_t got = pread(file->fd, chunk, (size_t)MIN(CHUNK_BYTES, size - file->read_to), file->read_to);
        done = got > 0 ? add_whole_lines(file, chunk, got) : 0;
    }
}

/* False where there is no file, or it has been removed. */
static bool read_new_lines(struct map_file *file)
{
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return false;
    struct map_edition last = *map_file_last_edition(file);
    struct map_state state = {timespec_to_ns(status.st_mtim), (uint64_t)status.st_size};
    if (status.st_ino == file->inode && map_state_equal(state, last.last))
        return status.st_nlink > 0;
    if (file->edition_count == 1 || status.st_ino != file->inode ||
        (state.size <= last.last.size && last.last.size > 0) || !only_grew(file))
        begin_edition(file, state);
    file->editions[file->edition_count - 1].last = state;
    file->inode = status.st_ino;
    if (file->unread_from == UINT64_MAX)
        read_lines_to(file, status.st_size);
    if (file->unread_from != UINT64_MAX)
        return status.st_nlink > 0;
    /* A block can end with a line by chance. So can a line with a block, hence only the first size counts. */
    file->is_buffered |= file->read_to < status.st_size ||
                         (last.last.size == 0 && state.size > 0 && state.size % STDIO_BLOCK_BYTES == 0);
    return status.st_nlink > 0;
}

/* Anyone may write to /tmp. The file that is open stays in use where there is no other: the target may have
 * ended, and its container's mounts with it. */
static void open_again(struct map_file *file)
{
    SCOPED(close_fd) int fd = file->root_fd >= 0 ? file_open_regular(file->root_fd, file->path) : -1;
    file->open_error = fd < 0 && file->root_fd >= 0 ? errno : 0;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return;
    file->is_foreign = status.st_uid != file->uid && status.st_uid != 0;
    if (!file->is_foreign) {
        close_fd(&file->fd);
        file->fd = take_fd(&fd);
    }
}

void map_file_refresh(struct map_file *file)
{
    if (read_new_lines(file))
        return;
    open_again(file);
    read_new_lines(file);
}

void map_file_open(struct map_file *file, const struct module_file *module, struct intern_table *texts)
{
    *file = (struct map_file){.unread_from = UINT64_MAX,
                              .texts = texts,
                              .root_fd = fcntl(module->root_fd, F_DUPFD_CLOEXEC, 0),
                              .fd = -1,
                              .uid = module->uid};
    *APPEND(file->editions, file->edition_count) = (struct map_edition){0};
    snprintf(file->path, sizeof file->path, PERF_MAP_PATH, module->inner_pid);
    open_again(file);
}

/* The first samples come before we have read the file. One that has only grown since had a line's end there.
 */
static bool grew_into_first_edition(const struct map_file *file, struct map_state state)
{
    const struct map_edition *first = &file->editions[1];
    return file->edition_count > 1 && state.modified_ns < first->first.modified_ns &&
           state.size < first->first.size &&
           (state.size == 0 || map_lines_has_position(&file->lines, state.size));
}

const struct map_edition *map_file_edition(const struct map_file *file, struct map_state state)
{
    const struct map_edition *found = NULL;
    for (size_t i = file->edition_count; i-- > 0;) {
        const struct map_edition *edition = &file->editions[i];
        bool matches = edition->first.modified_ns <= state.modified_ns &&
                       state.modified_ns <= edition->last.modified_ns && state.size <= edition->last.size;
        /* File times are coarse, and two editions can share one. */
        if (found)
            return matches ? NULL : found;
        found = matches ? edition : NULL;
    }
    return found ?: grew_into_first_edition(file, state) ? &file->editions[1] : NULL;
}

void map_file_close(struct map_file *file)
{
    map_lines_clear(&file->lines);
    free(file->editions);
    close_fd(&file->fd);
    close_fd(&file->root_fd);
}
