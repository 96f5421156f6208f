#include "elf/build_id_note.h"

#include <sys/param.h>

enum { GO_BUILD_ID_NOTE = 4, OWNER_SIZE = 4, SHORTEST_ID = 8 };

bool elf_start_segment(struct bytes start, size_t index, Elf64_Phdr *segment)
{
    Elf64_Ehdr header;
    if (start.size < sizeof header)
        return false;
    memcpy(&header, start.at, sizeof header);
    struct bytes entry = bytes_slice(start, header.e_phoff + index * sizeof *segment, sizeof *segment);
    if (index >= header.e_phnum || entry.size == 0)
        return false;
    memcpy(segment, entry.at, sizeof *segment);
    return true;
}

/* Empty unless the next note is a build-id. */
static struct bytes take_id(struct bytes *notes, bool accepts_go)
{
    uint64_t owner_size = bytes_unsigned(notes, 4), id_size = bytes_unsigned(notes, 4);
    uint64_t type = bytes_unsigned(notes, 4);
    struct bytes note = bytes_take(notes, roundup(owner_size, 4) + roundup(id_size, 4));
    bool is_id = !note.failed && owner_size == OWNER_SIZE && id_size >= SHORTEST_ID &&
                 ((type == NT_GNU_BUILD_ID && memcmp(note.at, "GNU", OWNER_SIZE) == 0) ||
                  (accepts_go && type == GO_BUILD_ID_NOTE && memcmp(note.at, "Go\0", OWNER_SIZE) == 0));
    return is_id ? bytes_slice(note, OWNER_SIZE, id_size) : (struct bytes){0};
}

static struct bytes find_id(struct bytes start, bool accepts_go)
{
    struct bytes id = {0};
    Elf64_Phdr segment;
    for (size_t i = 0; id.size == 0 && elf_start_segment(start, i, &segment); i++) {
        struct bytes notes =
            bytes_slice(start, segment.p_offset, segment.p_type == PT_NOTE ? segment.p_filesz : 0);
        while (id.size == 0 && notes.size > 0)
            id = take_id(&notes, accepts_go);
    }
    return id;
}

size_t elf_build_id_end(const unsigned char *first_bytes, size_t size)
{
    struct bytes id = find_id((struct bytes){.at = first_bytes, .size = size}, true);
    return id.size ? (size_t)(id.at - first_bytes) + roundup(id.size, 4) : 0;
}

struct bytes elf_start_build_id(struct bytes start)
{
    return find_id(start, false);
}

bool elf_start_has_id(struct bytes start)
{
    return find_id(start, true).size > 0;
}

bool elf_starts_match(struct bytes wanted, struct bytes candidate)
{
    bool accepts_go = elf_start_build_id(wanted).size == 0;
    struct bytes id = find_id(wanted, accepts_go);
    if (id.size > 0)
        return bytes_equal(id, find_id(candidate, accepts_go));
    size_t size = MIN(wanted.size, candidate.size);
    return size > 0 && memcmp(wanted.at, candidate.at, size) == 0;
}
