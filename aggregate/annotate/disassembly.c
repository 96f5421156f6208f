#include "aggregate/annotate/disassembly.h"

#include "aggregate/annotate/code_notes.h"
#include "arch/instruction.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

/* Lists one piece, taking its sites in order of address. */
struct lister {
    const struct selection *selection;
    struct source_texts *sources;
    struct intern_table *texts;
    struct annotated_piece piece;
    struct site *sites, *sites_end;
};

bool disassembly_check_build(struct error *err)
{
    return disassembler_check(ELF_MACHINE, err);
}

bool disassembly_check(const struct profile *profile, struct error *err)
{
    const struct archive *archive = profile->archive;
    for (uint32_t i = 0; archive && i < archive->code_count; i++)
        if (!disassembler_check(archive->code[i].machine, err))
            return false;
    return disassembly_check_build(err);
}

static const struct location *location_of(const struct lister *lister, const struct site *site)
{
    return &lister->selection->profile->locations[site->location];
}

static int compare_pieces(const struct location *a, const struct location *b)
{
    return COMPARE(a->module, b->module) ?: COMPARE(a->start, b->start);
}

static int compare_sites(const void *left, const void *right, void *locations)
{
    const struct location *a = (const struct location *)locations + ((const struct site *)left)->location;
    const struct location *b = (const struct location *)locations + ((const struct site *)right)->location;
    return compare_pieces(a, b) ?: COMPARE(a->address, b->address);
}

/* A caller's address lies inside its call instruction. Returns the callee with the most time. */
static const char *take_sites(struct lister *lister, struct annotated_instruction *instruction, unsigned size)
{
    struct site *first = lister->sites;
    for (; lister->sites < lister->sites_end; lister->sites++) {
        if (location_of(lister, lister->sites)->address - instruction->address >= size)
            break;
        weight_add(&instruction->sum.inclusive, &lister->sites->weight);
        if (lister->sites->at_leaf)
            weight_add(&instruction->sum.exclusive, &lister->sites->weight);
    }
    struct main_callee callee = sites_main_callee(first, (size_t)(lister->sites - first), true);
    return callee.label == NO_ID ? NULL : lister->selection->labels[callee.label].name;
}

static struct annotated_instruction *add_instruction(struct lister *lister, uint64_t address,
                                                     const struct line_note *note)
{
    struct annotated_instruction *instruction =
        APPEND(lister->piece.instructions, lister->piece.instruction_count);
    *instruction = (struct annotated_instruction){.address = address,
                                                  .file = note->line ? note->file : "",
                                                  .line = note->line,
                                                  .inlined = note->inlined};
    const struct source_text *text =
        source_texts_get(lister->sources, lister->piece.module, instruction->file);
    instruction->source = source_texts_line(lister->sources, text, note->line);
    return instruction;
}

static const char *unnamed_target(struct lister *lister, uint64_t address)
{
    const struct profile_module *module = &lister->selection->profile->modules[lister->piece.module];
    SCOPED(free_memory) char *name = name_by_address(module->kind, module->name, address);
    return intern_text(lister->texts, name);
}

static void list_code(struct lister *lister, const struct archive_code *code, const unsigned char *bytes)
{
    SCOPED(code_notes_clear) struct code_notes notes = code_notes_read(&code->notes, lister->texts);
    struct line_note note = {.file = "", .inlined = ""};
    size_t size = code->bytes.size, next_note = 0;
    for (size_t at = 0; at < size;) {
        while (next_note < notes.line_count && notes.lines[next_note].offset <= at)
            note = notes.lines[next_note++];
        struct annotated_instruction *instruction = add_instruction(lister, code->start + at, &note);
        struct instruction_outline outline = disassembler_outline(
            code->machine, (struct bytes){.at = bytes + at, .size = size - at}, instruction->address);
        instruction->machine = code->machine;
        instruction->size = (unsigned char)outline.size;
        memcpy(instruction->code, bytes + at, instruction->size);
        const char *sampled_callee = take_sites(lister, instruction, instruction->size);

        uint64_t target = outline.target;
        const struct profile_function *own = &lister->selection->profile->functions[lister->piece.function];
        if (!target)
            instruction->target = outline.is_call ? sampled_callee : NULL;
        else if (target - code->start >= size)
            instruction->target = code_notes_target(&notes, target) ?: unnamed_target(lister, target);
        else if (target == code->start && outline.is_call)
            instruction->target = own->name;
        at += instruction->size;
    }
}

static void list_addresses(struct lister *lister)
{
    const struct profile *profile = lister->selection->profile;
    while (lister->sites < lister->sites_end) {
        const struct location *location = location_of(lister, lister->sites);
        const struct place *own = &location->places[location->place_count - 1];
        struct line_note note = {.file = own->file, .line = own->line, .inlined = ""};
        if (location->place_count > 1)
            note.inlined = profile->functions[location->places[0].function].name;
        struct annotated_instruction *instruction = add_instruction(lister, location->address, &note);
        instruction->target = take_sites(lister, instruction, 1);
    }
}

static struct annotated_piece list_piece(struct lister *lister)
{
    const struct location *location = location_of(lister, lister->sites);
    lister->piece = (struct annotated_piece){
        location->module, .function = location->places[location->place_count - 1].function};
    const struct archive_code *code =
        archive_find_code(lister->selection->profile->archive, location->module, location->start);
    /* A piece of one byte means that the function's bounds are unknown. */
    SCOPED(free_memory)
    unsigned char *bytes = code && code->bytes.size > 1 ? packed_expand(&code->bytes) : NULL;
    if (bytes)
        list_code(lister, code, bytes);
    list_addresses(lister);
    return lister->piece;
}

struct disassembly annotate_code(const struct selection *selection, uint32_t label,
                                 struct source_texts *texts)
{
    SCOPED(sites_clear) struct sites all = sites_of_label(selection, label);
    struct disassembly disassembly = {.recursive = all.recursive};
    if (all.count == 0)
        return disassembly;
    qsort_r(all.sites, all.count, sizeof *all.sites, compare_sites, selection->profile->locations);
    struct lister lister = {selection, texts, &disassembly.texts, .sites = all.sites, .sites_end = all.sites};
    while (lister.sites < all.sites + all.count) {
        while (lister.sites_end < all.sites + all.count &&
               compare_pieces(location_of(&lister, lister.sites), location_of(&lister, lister.sites_end)) ==
                   0)
            lister.sites_end++;
        *APPEND(disassembly.pieces, disassembly.piece_count) = list_piece(&lister);
    }
    return disassembly;
}

void disassembly_clear(struct disassembly *disassembly)
{
    for (size_t i = 0; i < disassembly->piece_count; i++)
        free(disassembly->pieces[i].instructions);
    free(disassembly->pieces);
    intern_clear(&disassembly->texts);
}

struct instruction_text disassembly_spell(const struct annotated_instruction *instruction)
{
    struct bytes code = {.at = instruction->code, .size = instruction->size};
    return code.size ? disassembler_text(instruction->machine, code, instruction->address)
                     : (struct instruction_text){0};
}
