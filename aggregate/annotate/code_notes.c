#include "aggregate/annotate/code_notes.h"

#include "arch/disassembler.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"

#include <inttypes.h>
#include <string.h>

struct note_writer {
    FILE *out;
    struct symbols *symbols;
    struct line_note last;
    struct code_notes earlier;
    struct intern_table texts;
};

static void write_text(FILE *out, const char *text)
{
    SCOPED(free_memory) char *printable = text_printable(text);
    fprintf(out, "%s\n", printable);
}

static void write_if_changed(struct note_writer *writer, const char *keyword, const char **last,
                             const char *text)
{
    if (strcmp(*last, text) == 0)
        return;
    fprintf(writer->out, "%s ", keyword);
    write_text(writer->out, text);
    *last = intern_text(&writer->texts, text);
}

static void note_line(struct note_writer *writer, struct symbol_answer answer, uint64_t offset)
{
    const struct symbol_place *own = &answer.places[answer.place_count - 1];
    struct line_note *last = &writer->last, before = *last;
    write_if_changed(writer, "file", &last->file, own->file ?: "");
    write_if_changed(writer, "inlined", &last->inlined,
                     answer.place_count > 1 ? answer.places[0].function.name ?: "" : "");
    if (own->line == last->line && before.file == last->file && before.inlined == last->inlined)
        return;
    fprintf(writer->out, "line %" PRIx64 " %" PRIx32 "\n", offset - last->offset, own->line);
    last->offset = offset;
    last->line = own->line;
}

static bool has_lines(struct symbols *symbols, uint64_t start, size_t size)
{
    const uint64_t addresses[] = {start, start + size / 2};
    SCOPED(destroy_symbol_batch)
    struct symbol_batch *batch = symbol_batch_create(symbols, QUERY_ALL, addresses, COUNT_OF(addresses));
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        if (symbol_batch_next(batch).places[0].file)
            return true;
    return false;
}

static void note_lines(struct note_writer *writer, const uint64_t *instructions, size_t count)
{
    SCOPED(destroy_symbol_batch)
    struct symbol_batch *batch = symbol_batch_create(writer->symbols, QUERY_ALL, instructions, count);
    for (size_t i = 0; i < count; i++)
        note_line(writer, symbol_batch_next(batch), instructions[i] - instructions[0]);
}

static void note_targets(struct note_writer *writer, const uint64_t *targets, size_t count)
{
    SCOPED(destroy_symbol_batch)
    struct symbol_batch *batch = symbol_batch_create(writer->symbols, QUERY_FUNCTION, targets, count);
    for (size_t i = 0; i < count; i++) {
        const char *name =
            symbol_batch_next(batch).places->function.name ?: code_notes_target(&writer->earlier, targets[i]);
        if (name) {
            fprintf(writer->out, "target %" PRIx64 " ", targets[i]);
            write_text(writer->out, name);
        }
    }
}

/* Without a disassembler for x86-64, every byte is treated as the start of an instruction. The surplus notes
 * are harmless, since nothing looks them up. */
struct packed code_notes_write(uint16_t machine, const unsigned char *code, size_t size, uint64_t start,
                               struct symbols *symbols, const struct packed *earlier)
{
    struct text_stream stream;
    struct note_writer writer = {text_stream_open(&stream), symbols, .last = {.file = "", .inlined = ""}};
    if (earlier)
        writer.earlier = code_notes_read(earlier, &writer.texts);
    SCOPED(free_memory) uint64_t *instructions = NULL;
    SCOPED(free_memory) uint64_t *targets = NULL;
    SCOPED(intern_clear) struct intern_table known_targets = {0};
    size_t instruction_count = 0, target_count = 0;
    struct instruction_outline outline;
    for (size_t at = 0; at < size; at += outline.size) {
        outline =
            disassembler_outline(machine, (struct bytes){.at = code + at, .size = size - at}, start + at);
        uint64_t target = outline.target;
        bool is_new = false;
        if (target && target - start >= size)
            intern(&known_targets, &target, sizeof target, &is_new);
        if (is_new)
            *APPEND(targets, target_count) = target;
        *APPEND(instructions, instruction_count) = start + at;
    }
    note_targets(&writer, targets, target_count);
    if (has_lines(symbols, start, size))
        note_lines(&writer, instructions, instruction_count);
    code_notes_clear(&writer.earlier);
    intern_clear(&writer.texts);
    SCOPED(free_memory) char *text = text_stream_close(&stream);
    return packed_create(text, stream.size <= ARCHIVE_TEXT_LIMIT ? stream.size : 0);
}

static const char *keep_text(struct intern_table *texts, const char *text)
{
    SCOPED(free_memory) char *printable = text_printable(text);
    return intern_text(texts, printable);
}

static void read_note(struct code_notes *notes, struct line_note *line, char *rest,
                      struct intern_table *texts)
{
    const char *keyword = strsep(&rest, " ");
    if (!rest)
        return;
    if (strcmp(keyword, "file") == 0) {
        line->file = keep_text(texts, rest);
    } else if (strcmp(keyword, "inlined") == 0) {
        line->inlined = keep_text(texts, rest);
    } else if (strcmp(keyword, "line") == 0) {
        line->offset += strtoull(rest, &rest, 16);
        line->line = (uint32_t)strtoul(rest, NULL, 16);
        *APPEND(notes->lines, notes->line_count) = *line;
    } else if (strcmp(keyword, "target") == 0) {
        uint64_t address = strtoull(rest, &rest, 16);
        *APPEND(notes->targets, notes->target_count) =
            (struct target_note){address, keep_text(texts, rest + strspn(rest, " "))};
    }
}

static int compare_targets(const void *left, const void *right)
{
    const struct target_note *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

struct code_notes code_notes_read(const struct packed *packed, struct intern_table *texts)
{
    struct code_notes notes = {0};
    struct line_note line = {.file = intern_text(texts, ""), .inlined = intern_text(texts, "")};
    SCOPED(free_memory) char *text = packed_expand(packed);
    for (char *rest = text; rest;)
        read_note(&notes, &line, strsep(&rest, "\n"), texts);
    sort(notes.targets, notes.target_count, sizeof *notes.targets, compare_targets);
    return notes;
}

void code_notes_clear(struct code_notes *notes)
{
    free(notes->lines);
    free(notes->targets);
}

const char *code_notes_target(const struct code_notes *notes, uint64_t address)
{
    const struct target_note wanted = {.address = address};
    const struct target_note *found =
        notes->targets ? bsearch(&wanted, notes->targets, notes->target_count, sizeof wanted, compare_targets)
                       : NULL;
    return found ? found->name : NULL;
}
