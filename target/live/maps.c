#include "target/live/maps.h"

#include "base/compat.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/mappings.h"

#include <fcntl.h>
#include <inttypes.h>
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
    entry->path = line += strspn(line, " ");
    entry->deleted = path_cut_deleted(line);
    unescape(line);
    return executable;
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
    SCOPED(mapping_table_clear) struct mapping_table table = {0};
    for (char *rest, *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        struct map_entry entry;
        bool executable = parse_line(line, &entry);
        mapping_table_add(&table, entry, executable);
    }
    mapping_table_visit_code(&table, visit, context);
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

enum map_answer maps_path_of_range(pid_t tid, uint64_t start, uint64_t end, char path[PATH_MAX])
{
    SCOPED(free_memory) char *link = text_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, start, end);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    if (size < 0) {
        /* A sandbox may lack the whole folder. */
        *strrchr(link, '/') = '\0';
        return errno == ENOENT && access(link, F_OK) == 0 ? MAP_ABSENT : MAP_UNANSWERED;
    }
    path[size] = '\0';
    path_cut_deleted(path);
    return MAP_CODE;
}

bool maps_have_file(int maps_fd, const struct map_entry *wanted)
{
    SCOPED(free_memory) char *text = maps_read(maps_fd, SIZE_MAX);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct map_entry entry;
        parse_line(line, &entry);
        if (map_entries_share_file(&entry, wanted))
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
