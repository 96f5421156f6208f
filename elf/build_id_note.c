#include "elf/build_id_note.h"

#include "base/bytes.h"

#include <elf.h>
#include <sys/param.h>

enum { GO_BUILD_ID_NOTE = 4, OWNER_SIZE = 4, SHORTEST_ID = 8 };

static bool take_build_id(struct bytes *notes)
{
    uint64_t owner_size = bytes_unsigned(notes, 4), id_size = bytes_unsigned(notes, 4);
    uint64_t type = bytes_unsigned(notes, 4);
    struct bytes note = bytes_take(notes, roundup(owner_size, 4) + roundup(id_size, 4));
    return !note.failed && owner_size == OWNER_SIZE && id_size >= SHORTEST_ID &&
           ((type == NT_GNU_BUILD_ID && memcmp(note.at, "GNU", OWNER_SIZE) == 0) ||
            (type == GO_BUILD_ID_NOTE && memcmp(note.at, "Go\0", OWNER_SIZE) == 0));
}

size_t elf_build_id_end(const unsigned char *first_bytes, size_t size)
{
    struct bytes all = {.at = first_bytes, .size = size};
    Elf64_Ehdr header = {0};
    Elf64_Phdr segment;
    memcpy(&header, first_bytes, MIN(size, sizeof header));
    for (size_t i = 0; i < header.e_phnum; i++) {
        struct bytes entry = bytes_slice(all, header.e_phoff + i * sizeof segment, sizeof segment);
        if (entry.size == 0)
            break;
        memcpy(&segment, entry.at, sizeof segment);
        struct bytes notes =
            bytes_slice(all, segment.p_offset, segment.p_type == PT_NOTE ? segment.p_filesz : 0);
        while (notes.size > 0)
            if (take_build_id(&notes))
                return (size_t)(notes.at - first_bytes);
    }
    return 0;
}
