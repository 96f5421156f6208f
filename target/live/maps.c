#include "target/live/maps.h"

#include "base/compat.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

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

bool maps_cut_deleted(char *path)
{
    static const char mark[] = " (deleted)";
    bool is_deleted = text_ends_with(path, mark);
    if (is_deleted)
        path[strlen(path) - strlen(mark)] = '\0';
    return is_deleted;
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
    entry->deleted = maps_cut_deleted(line);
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

struct parsed_line {
    struct map_entry entry;
    uint64_t unbroken_from; /* the start of the run of mappings without a gap that it belongs to */
    bool executable;
    bool has_sibling; /* the file mapping before or after it is of the same file, as where a loader made it */
};

static bool same_file(const struct map_entry *a, const struct map_entry *b)
{
    return a->inode && a->inode == b->inode && a->device == b->device;
}

/* Changes the text, into which the paths point. */
static struct parsed_line *parse_lines(char *text, size_t *count)
{
    struct parsed_line *lines = NULL;
    struct map_entry header = {0};
    size_t last_file = 0;
    for (char *rest, *at = strtok_r(text, "\n", &rest); at; at = strtok_r(NULL, "\n", &rest)) {
        struct parsed_line line = {0};
        struct map_entry *entry = &line.entry;
        line.executable = parse_line(at, entry);
        /* lld's layout maps a small file's first page once per segment. */
        if (entry->inode && entry->file_offset == 0 && !(same_file(entry, &header) && line.executable))
            header = *entry;
        if (same_file(entry, &header))
            entry->header_address = header.start;
        bool touches = *count > 0 && lines[*count - 1].entry.end == entry->start;
        line.unbroken_from = touches ? lines[*count - 1].unbroken_from : entry->start;
        if (*count > 0 && same_file(entry, &lines[last_file].entry))
            line.has_sibling = lines[last_file].has_sibling = true;
        if (entry->inode)
            last_file = *count;
        *APPEND(lines, *count) = line;
    }
    return lines;
}

/* Copies are made in anonymous memory, or in a memfd or a file of hugetlbfs. */
static bool may_be_copy(const struct parsed_line *line)
{
    return !line->has_sibling || line->entry.deleted || line->entry.shared;
}

static bool may_be_original_of(const struct parsed_line *line, const struct parsed_line *copy)
{
    const struct map_entry *entry = &line->entry;
    return entry->inode && !entry->shared && (line->has_sibling || !entry->deleted) &&
           !same_file(entry, &copy->entry);
}

/* Leaves out a file that plainly ends before the copy, or begins after it. `below` and `above` may be NULL.
 */
static struct map_neighbours neighbours_of(const struct parsed_line *copy, const struct parsed_line *below,
                                           const struct parsed_line *above)
{
    struct map_neighbours neighbours = {0};
    bool is_enclosed = below && above && same_file(&below->entry, &above->entry);
    if (below && (is_enclosed || below->unbroken_from == copy->unbroken_from))
        neighbours.below = below->entry;
    if (above && (is_enclosed || above->unbroken_from == copy->unbroken_from || above->entry.file_offset > 0))
        neighbours.above = above->entry;
    return neighbours;
}

void maps_parse(const char *text, map_visitor *visit, void *context)
{
    SCOPED(free_memory) char *copy = text_copy(text);
    size_t count = 0, above = 0;
    SCOPED(free_memory) struct parsed_line *lines = parse_lines(copy, &count);
    const struct parsed_line *below = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct parsed_line *line = &lines[i];
        if (i > 0 && may_be_original_of(line - 1, line))
            below = line - 1;
        if (!line->executable)
            continue;
        if (!may_be_copy(line)) {
            visit(context, &line->entry, NULL);
            continue;
        }
        while (above < count && (above <= i || !may_be_original_of(&lines[above], line)))
            above++;
        struct map_neighbours neighbours = neighbours_of(line, below, above < count ? &lines[above] : NULL);
        if (i > 0 && below != line - 1 && may_be_copy(line - 1))
            neighbours.previous = line[-1].entry;
        neighbours.previous.path = NULL;
        visit(context, &line->entry, &neighbours);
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
    maps_cut_deleted(path);
    return MAP_CODE;
}

bool maps_have_file(int maps_fd, const struct map_entry *wanted)
{
    SCOPED(free_memory) char *text = maps_read(maps_fd, SIZE_MAX);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct map_entry entry;
        parse_line(line, &entry);
        if (same_file(&entry, wanted))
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
