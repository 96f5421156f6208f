/* Finds the line of each address, with our line reader or with libdw's. All else is the same for both.
 *
 *     find_lines ours|libdw FILE <ADDRESSES
 *
 * FILE holds the DWARF itself, and the addresses are in hex. Prints "NAME:LINE" or "?" for each.
 */
#include "base/text.h"
#include "symbols/dwarf/unit.h"
#include "symbols/dwarf/unit_index.h"

#include <err.h>
#include <fcntl.h>

struct our_reader {
    struct dwarf_file *dwarf_file;
    struct pointer_map units;
    struct intern_table paths;
};

static const char *our_line(struct our_reader *reader, Dwarf_Die root, uint64_t address, int *line)
{
    bool added;
    struct unit *unit = pointer_map_get(&reader->units, root.cu, sizeof *unit, &added);
    if (added)
        unit_init(unit, reader->dwarf_file, root, NULL);
    struct line_row row;
    if (!unit_find_line(unit, address, &row))
        return NULL;
    *line = (int)row.line;
    return line_header_path(&unit->header, row.file, &reader->paths);
}

static const char *libdw_line(Dwarf_Die root, uint64_t address, int *line)
{
    Dwarf_Line *row = dwarf_getsrc_die(&root, address);
    return row && dwarf_lineno(row, line) == 0 ? dwarf_linesrc(row, NULL, NULL) : NULL;
}

int main(int argc, char **argv)
{
    SCOPED(close_elf_file)
    struct elf_file *file = argc == 3 ? elf_file_load(open(argv[2], O_RDONLY | O_CLOEXEC), argv[2]) : NULL;
    if (!file)
        errx(2, "usage: find_lines ours|libdw FILE <ADDRESSES");
    struct error read_error = {0};
    SCOPED(dwarf_file_close) struct dwarf_file dwarf_file;
    dwarf_file_load(&dwarf_file, file, LOAD_WHOLE, &read_error);
    if (!dwarf_file_begin(&dwarf_file))
        errx(1, "%s", read_error.message);
    SCOPED(unit_index_clear) struct unit_index index = {0};
    unit_index_read_aranges(&index, dwarf_file.sections[DEBUG_ARANGES]);

    struct our_reader ours = {.dwarf_file = &dwarf_file};
    bool uses_libdw = strcmp(argv[1], "libdw") == 0;
    for (char text[32]; fgets(text, sizeof text, stdin);) {
        uint64_t address = strtoull(text, NULL, 16);
        Dwarf_Die root;
        int line;
        const char *path = NULL;
        if (unit_index_find(&index, &dwarf_file, address, &root))
            path = uses_libdw ? libdw_line(root, address, &line) : our_line(&ours, root, address, &line);
        if (path)
            printf("%s:%d\n", path_base_name(path), line);
        else
            puts("?");
    }
    pointer_map_clear(&ours.units, unit_clear);
    intern_clear(&ours.paths);
    return 0;
}
