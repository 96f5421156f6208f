#include "symbols/dwarf/line_header.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/source_stamp.h"

#include <dwarf.h>

enum { MAX_FILES = 1 << 20 };

struct header_reader {
    struct bytes bytes;
    const struct dwarf_file *dwarf_file;
    size_t offset_size;
};

struct header_field {
    uint64_t number;
    const char *text;
    const unsigned char *block;
};

static struct header_field read_string_offset(struct header_reader *reader, enum debug_section section)
{
    uint64_t offset = bytes_unsigned(&reader->bytes, reader->offset_size);
    return (struct header_field){.text = bytes_string_at(reader->dwarf_file->sections[section], offset)};
}

static struct header_field read_field(struct header_reader *reader, uint64_t form)
{
    struct bytes *bytes = &reader->bytes;
    switch (form) {
    case DW_FORM_string:
        return (struct header_field){.text = bytes_text(bytes)};
    case DW_FORM_line_strp:
        return read_string_offset(reader, DEBUG_LINE_STR);
    case DW_FORM_strp:
        return read_string_offset(reader, DEBUG_STR);
    case DW_FORM_udata:
        return (struct header_field){.number = bytes_uleb(bytes)};
    case DW_FORM_data1:
        return (struct header_field){.number = bytes_unsigned(bytes, 1)};
    case DW_FORM_data2:
        return (struct header_field){.number = bytes_unsigned(bytes, 2)};
    case DW_FORM_data4:
        return (struct header_field){.number = bytes_unsigned(bytes, 4)};
    case DW_FORM_data8:
        return (struct header_field){.number = bytes_unsigned(bytes, 8)};
    case DW_FORM_data16:
        return (struct header_field){.block = bytes_take(bytes, MD5_BYTES).at};
    case DW_FORM_block:
        bytes_take(bytes, bytes_uleb(bytes));
        return (struct header_field){0};
    default:
        bytes->failed = true;
        return (struct header_field){0};
    }
}

static struct line_file read_entry(struct header_reader *reader, struct bytes formats)
{
    struct line_file file = {0};
    while (formats.size > 0) {
        uint64_t content = bytes_uleb(&formats);
        struct header_field field = read_field(reader, bytes_uleb(&formats));
        if (content == DW_LNCT_path)
            file.name = field.text;
        else if (content == DW_LNCT_directory_index)
            file.folder = field.number;
        else if (content == DW_LNCT_MD5)
            file.md5 = field.block;
    }
    return file;
}

/* DWARF 5: pairs of a content and a form describe the entries that follow. */
static struct line_file *read_described_list(struct header_reader *reader, size_t *count)
{
    uint64_t format_count = bytes_unsigned(&reader->bytes, 1);
    struct bytes formats = reader->bytes;
    for (uint64_t i = 0; i < 2 * format_count; i++)
        bytes_uleb(&reader->bytes);
    formats.size -= reader->bytes.size;

    struct line_file *files = NULL;
    for (uint64_t left = bytes_uleb(&reader->bytes); left > 0 && format_count > 0 && *count < MAX_FILES;
         left--) {
        struct line_file file = read_entry(reader, formats);
        if (reader->bytes.failed)
            break;
        *APPEND(files, *count) = file;
    }
    return files;
}

/* Before DWARF 5: numbered from 1, and ended by an empty name. */
static struct line_file *read_plain_list(struct bytes *bytes, bool of_files, size_t *count)
{
    struct line_file *files = NULL;
    *APPEND(files, *count) = (struct line_file){0};
    for (const char *name; *(name = bytes_text(bytes)) && *count < MAX_FILES;) {
        *APPEND(files, *count) = (struct line_file){.name = name, .folder = of_files ? bytes_uleb(bytes) : 0};
        for (int time_and_size = 0; of_files && time_and_size < 2; time_and_size++)
            bytes_uleb(bytes);
    }
    return files;
}

static void read_lists(struct line_header *header, struct header_reader *reader, uint64_t version)
{
    if (version >= 5) {
        header->folders = read_described_list(reader, &header->folder_count);
        header->files = read_described_list(reader, &header->file_count);
    } else {
        header->folders = read_plain_list(&reader->bytes, false, &header->folder_count);
        header->files = read_plain_list(&reader->bytes, true, &header->file_count);
    }
    if (header->folder_count > 0 && header->folders[0].name)
        header->build_folder = header->folders[0].name;
}

struct line_header line_header_read(const struct dwarf_file *dwarf_file, uint64_t offset,
                                    const char *build_folder)
{
    struct header_reader reader = {.dwarf_file = dwarf_file};
    struct bytes tables = bytes_from(dwarf_file->sections[DEBUG_LINE], offset);
    struct bytes table = take_dwarf_table(&tables, &reader.offset_size);
    uint64_t version = bytes_unsigned(&table, 2);
    bytes_take(&table, version >= 5 ? 2 : 0); /* the sizes of an address and of a segment selector */
    reader.bytes = bytes_take(&table, bytes_unsigned(&table, reader.offset_size));

    struct line_header header = {.build_folder = build_folder};
    header.instruction_size = bytes_unsigned(&reader.bytes, 1);
    bytes_take(&reader.bytes, version >= 4 ? 2 : 1); /* operations per instruction, and default_is_stmt */
    header.line_base = (int8_t)bytes_signed(&reader.bytes, 1);
    header.line_range = bytes_unsigned(&reader.bytes, 1);
    header.opcode_base = bytes_unsigned(&reader.bytes, 1);
    header.operand_counts = bytes_take(&reader.bytes, header.opcode_base - 1U);
    if (version < 2 || version > 5 || reader.bytes.failed || header.line_range == 0)
        return header;
    header.program = table;
    read_lists(&header, &reader, version);
    return header;
}

void line_header_clear(struct line_header *header)
{
    free(header->folders);
    free(header->files);
}

/* Units spell the path of one source file in different ways, and its functions must not count as several. */
static char *normalize(char *path)
{
    char *root = path + (*path == '/'), *floor = root, *out = root, *rest;
    for (char *name = strtok_r(root, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        bool climbs = strcmp(name, "..") == 0;
        if (climbs && out > floor) {
            out = memrchr(floor, '/', out - floor) ?: floor;
        } else if (strcmp(name, ".") != 0 && !(climbs && root > path)) {
            if (out > root)
                *out++ = '/';
            size_t length = strlen(name);
            out = (char *)memmove(out, name, length) + length;
            floor = climbs ? out : floor;
        }
    }
    *out = '\0';
    return path;
}

static char *join(const struct line_header *header, const struct line_file *file)
{
    if (file->name[0] == '/')
        return text_copy(file->name);
    bool listed = file->folder > 0 && file->folder < header->folder_count;
    const char *folder = (listed ? header->folders[file->folder].name : NULL) ?: ".";
    /* clang run as /bin/clang reaches /usr/include by climbing out of a link into /usr. */
    if (text_starts_with(folder, "/bin/../") || text_starts_with(folder, "/lib/gcc/"))
        return text_format("/usr%s/%s", folder, file->name);
    if (folder[0] == '/' || !header->build_folder || !*header->build_folder)
        return text_format("%s/%s", *folder ? folder : ".", file->name);
    return text_format("%s/%s/%s", header->build_folder, folder, file->name);
}

const char *line_header_path(struct line_header *header, uint64_t number, struct intern_table *texts)
{
    if (number >= header->file_count || !header->files[number].name)
        return NULL;
    struct line_file *file = &header->files[number];
    if (!file->path) {
        SCOPED(free_memory) char *path = join(header, file);
        file->path = intern_text(texts, normalize(path));
    }
    return file->path;
}
