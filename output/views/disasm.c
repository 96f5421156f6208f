#include "aggregate/annotate/disassembly.h"
#include "aggregate/selection/interpreter_frames.h"
#include "aggregate/selection/kernel_frames.h"
#include "base/text.h"
#include "output/views/listing.h"

#include <inttypes.h>
#include <string.h>

enum { ADDRESS = LISTING_MARK + 1, TEXT, TARGET, MODULE, SOURCE_FILE, LINE, INLINED };

/* For people the instruction is the row's name, so that no choice of columns loses it. */
static const struct column columns[] = {
    SUM_COLUMNS,
    LISTING_MARK_COLUMN,
    {.key = "name", .heading = "instruction", .kind = COLUMN_NAME, .holds_code = true},
    {.key = "module", .kind = COLUMN_TEXT, .cell = MODULE, .audience = FOR_PROGRAMS},
    {.key = "address", .kind = COLUMN_TEXT, .cell = ADDRESS, .audience = FOR_PROGRAMS},
    {.key = "instruction", .kind = COLUMN_TEXT, .cell = TEXT, .audience = FOR_PROGRAMS},
    {.key = "target", .kind = COLUMN_TEXT, .cell = TARGET, .audience = FOR_PROGRAMS},
    {.key = "file", .kind = COLUMN_TEXT, .cell = SOURCE_FILE, .audience = FOR_PROGRAMS},
    {.key = "line", .kind = COLUMN_ID, .cell = LINE, .audience = FOR_PROGRAMS},
    {.key = "inlined", .kind = COLUMN_TEXT, .cell = INLINED, .elastic = true, .optional = true},
    {0},
};

static void add_heading(struct table *table, const char *text)
{
    table_add(table, &(struct row){.name = text, .style = ROW_HEADING});
}

static void add_source_line(struct table *table, const struct annotated_instruction *instruction)
{
    const char *source = instruction->source ?: "";
    add_heading(table, table_text(table, "%s:%u:%s%s", path_base_name(instruction->file), instruction->line,
                                  *source ? " " : "", source + strspn(source, " ")));
}

static const char *copy_unless_empty(struct table *table, const char *text)
{
    return text && *text ? table_text(table, "%s", text) : NULL;
}

static void add_instruction(struct table *table, const struct view_request *request,
                            const struct annotated_piece *piece,
                            const struct annotated_instruction *instruction)
{
    const struct profile *profile = request->selection->profile;
    struct row *row = table_add(
        table, &(struct row){.name = profile->functions[piece->function].name, .sum = instruction->sum});
    row->cells[MODULE].text = piece->module == NO_ID ? NULL : profile->modules[piece->module].name;
    row->cells[ADDRESS].text = table_text(table, "0x%" PRIx64, instruction->address);
    row->cells[TEXT].text = copy_unless_empty(table, disassembly_spell(instruction).text);
    row->cells[TARGET].text = copy_unless_empty(table, instruction->target);
    row->cells[SOURCE_FILE].text = copy_unless_empty(table, instruction->file);
    row->cells[LINE].number = instruction->line;
    row->cells[INLINED].text = copy_unless_empty(table, instruction->inlined);
    if (!request->for_people)
        return;
    row->prefix = table_text(table, "%s  ", row->cells[ADDRESS].text);
    row->name = row->cells[TEXT].text ?: "(code not kept)";
    if (instruction->target)
        row->name = table_text(table, "%s <%s>", row->name, instruction->target);
}

static void add_piece(struct table *table, const struct view_request *request,
                      const struct annotated_piece *piece)
{
    for (size_t i = 0; i < piece->instruction_count; i++) {
        const struct annotated_instruction *instruction = &piece->instructions[i];
        bool same_line =
            i > 0 && instruction->line == instruction[-1].line && instruction->file == instruction[-1].file;
        if (request->for_people && instruction->line && !same_line)
            add_source_line(table, instruction);
        add_instruction(table, request, piece, instruction);
    }
}

static void warn_of_changes(struct table *table, const struct source_texts *texts)
{
    for (uint32_t id = 0; id < texts->count; id++) {
        const char *warning = source_file_warning(&texts->texts[id]->file);
        if (warning)
            table_title(table, "Warning  %s %s", (const char *)intern_key(&texts->paths, id), warning);
    }
}

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    SCOPED(listed_function_clear) struct listed_function listed = {0};
    if (!listed_function_find(&listed, table, request, err))
        return false;
    const struct selection *selection = listed.selection;
    if (label_is_listed(selection, listed.label)) {
        const struct label *label = &selection->labels[listed.label];
        if (strcmp(label->language, "python") != 0) {
            fail_usage(err, "'%s' runs in a JVM, whose machine code is not kept", label->name);
            return fail_hint(err, "--view source shows the lines of a method");
        }
        fail_usage(err, "'%s' is a Python function, which has no machine code", label->name);
        return fail_hint(err, "--view source shows its lines, and --native the interpreter's own functions");
    }
    if (!disassembly_check(selection->profile, err))
        return false;
    SCOPED(source_texts_clear) struct source_texts texts = listing_sources(request);
    SCOPED(disassembly_clear) struct disassembly code = annotate_code(selection, listed.label, &texts);

    const struct label *function = &selection->labels[listed.label];
    table_title(table, "Code     %s%s%s", function->name, *function->module ? " in " : "", function->module);
    table_title(table, "Note     a slow instruction's time often shows on the next one");
    bool is_kernel = label_is_kernel(selection, listed.label); /* each of its offsets is a piece */
    if (is_kernel)
        table_note(table, "It is in the kernel, for which stakeout has no machine code. These are the "
                          "sampled offsets into the function.");
    warn_of_changes(table, &texts);
    for (size_t i = 0; i < code.piece_count; i++) {
        const char *host = selection->profile->functions[code.pieces[i].function].name;
        if ((code.piece_count > 1 && !is_kernel) || !text_starts_with(function->name, host))
            add_heading(table, table_text(table, "In %s:", host));
        add_piece(table, request, &code.pieces[i]);
    }
    listing_finish(table, request, code.recursive);
    return true;
}

const struct view disasm_view = {
    .name = "disasm",
    .argument = "FUNCTION",
    .description = "a function's machine code, with the time of each instruction",
    .columns = columns,
    .fill = fill,
    .check = disassembly_check_build,
    .needs_archive = true,
};
