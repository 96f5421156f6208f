#include "target/live/maps.h"

#include "base/compat.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

static uint64_t next_number(char **text, int base)
{
    uint64_t number = strtoull(*text, text, base);
    *text += **text != '\0';
    return number;
}

/* The kernel escapes line ends, and nothing else. */
static void unescape(char *path)
{
    for (char *at = path; (at = strstr(at, "\\012"));) {
        *at++ = '\n';
        memmove(at, at + 3, strlen(at + 3) + 1);
    }
}

/* "start-end rwxp offset major:minor inode path". True for an executable mapping. */
static bool parse_line(char *line, struct map_entry *entry)
{
    static const char deleted[] = " (deleted)";
    *entry = (struct map_entry){.start = next_number(&line, 16)};
    entry->end = next_number(&line, 16);
    if (strnlen(line, 5) < 5)
        return false;
    bool executable = line[2] == 'x';
    entry->shared = line[3] == 's';
    line += 5;
    entry->file_offset = next_number(&line, 16);
    unsigned device_major = (unsigned)next_number(&line, 16);
    entry->device = makedev(device_major, (unsigned)next_number(&line, 16));
    entry->inode = next_number(&line, 10);
    if (!executable)
        return false;
    entry->path = line += strspn(line, " ");
    entry->deleted = text_ends_with(line, deleted);
    if (entry->deleted)
        line[strlen(line) - strlen(deleted)] = '\0';
    unescape(line);
    return true;
}

int maps_open(pid_t tid)
{
    SCOPED(free_memory) char *path = text_format("/proc/%d/maps", tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

char *maps_read(int maps_fd, size_t limit)
{
    SCOPED(free_memory)
    char *text = lseek(maps_fd, 0, SEEK_SET) == 0 ? file_read_all(maps_fd, limit, NULL) : NULL;
    /* A process that ends in the middle looks like the end of the file. */
    return text && pread(maps_fd, &(char){0}, 1, 0) == 1 ? TAKE(text) : NULL;
}

void maps_parse(const char *text, map_visitor *visit, void *context)
{
    SCOPED(free_memory) char *copy = text_copy(text);
    struct map_entry entry, header = {0};
    for (char *rest, *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        bool executable = parse_line(line, &entry);
        bool same_file = entry.inode == header.inode && entry.device == header.device;
        /* lld's layout maps a small file's first page once per segment. */
        if (entry.inode && entry.file_offset == 0 && !(same_file && executable))
            header = entry;
        if (entry.inode && entry.inode == header.inode && entry.device == header.device)
            entry.header_address = header.start;
        if (executable)
            visit(context, &entry);
    }
}

enum map_answer maps_search(int maps_fd, uint64_t address, struct map_entry *entry)
{
    SCOPED(free_memory) char *text = maps_read(maps_fd, SIZE_MAX);
    if (!text)
        return MAP_UNANSWERED;
    for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        bool executable = parse_line(line, entry);
        entry->path = "";
        if (address >= entry->start && address < entry->end)
            return executable ? MAP_CODE : MAP_DATA;
    }
    return MAP_ABSENT;
}

bool maps_have_file(int maps_fd, const struct map_entry *wanted)
{
    SCOPED(free_memory) char *text = maps_read(maps_fd, SIZE_MAX);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct map_entry entry;
        parse_line(line, &entry);
        if (entry.device == wanted->device && entry.inode == wanted->inode)
            return true;
    }
    return false;
}

enum map_answer maps_query(int maps_fd, uint64_t address, struct map_entry *entry)
{
    struct map_query query = {.size = sizeof query, .query_address = address};
    if (maps_fd < 0)
        return MAP_UNANSWERED;
    if (ioctl(maps_fd, MAP_QUERY, &query) < 0)
        return errno == ENOENT ? MAP_ABSENT : MAP_UNANSWERED;
    *entry = (struct map_entry){.start = query.start,
                                .end = query.end,
                                .file_offset = query.file_offset,
                                .device = makedev(query.device_major, query.device_minor),
                                .inode = query.inode,
                                .path = "",
                                .shared = query.flags & MAP_QUERY_SHARED};
    return query.flags & MAP_QUERY_EXECUTABLE ? MAP_CODE : MAP_DATA;
}
