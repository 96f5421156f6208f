/* The annotated source and disassembly of the hottest functions. Rows carry no figures, only the sites that
 * they stand for, so that the page can sum them again under its own filters. */
#include "output/page/data.h"

#include "aggregate/annotate/disassembly.h"
#include "aggregate/annotate/source.h"
#include "base/memory.h"
#include "base/text.h"
#include "output/views/listing.h"

#include <inttypes.h>
#include <string.h>

enum { LISTED_FUNCTIONS = 250, CONTEXT_ROWS = 25 };

/* A site of the function at hand. */
struct spot {
    uint32_t site;
    const struct location *location;
    const struct place *place;
};

struct hot_function {
    uint32_t label;
    double heat;
    struct spot *spots;
    size_t spot_count;
    struct selection selection; /* only the paths that it is on */
};

struct listing {
    json_t *rows, *notes;
};

static json_t *add_row(struct listing *listing, json_t *at, json_t *text)
{
    json_t *row = json_pack("{so* so}", "at", at, "text", text);
    json_array_append_new(listing->rows, row);
    return row;
}

static void add_site(json_t *row, uint32_t site)
{
    if (!json_object_get(row, "sites"))
        json_object_set_new(row, "sites", json_array());
    json_array_append_new(json_object_get(row, "sites"), json_integer(site));
}

static bool is_near_a_hit(const json_t *rows, size_t index)
{
    for (size_t i = index - MIN(index, CONTEXT_ROWS); i <= index + CONTEXT_ROWS; i++)
        if (json_object_get(json_array_get(rows, i), "sites"))
            return true;
    return false;
}

/* Ends the listing, without the long stretches that were never hit. */
static json_t *finish_listing(struct listing *listing, const char *kind, bool recursive)
{
    struct listing kept = {json_array(), listing->notes};
    for (size_t i = 0, skipped = 0; i < json_array_size(listing->rows); i++) {
        skipped = is_near_a_hit(listing->rows, i) ? 0 : skipped + 1;
        if (skipped == 0)
            json_array_append(kept.rows, json_array_get(listing->rows, i));
        else if (skipped == 1)
            add_row(&kept, NULL, json_string("…"));
    }
    json_decref(listing->rows);
    if (recursive)
        json_array_append_new(kept.notes, json_string("Recursive: each sample counts at its deepest call."));
    return json_pack("{ss so so}", "kind", kind, "notes", kept.notes, "rows", kept.rows);
}

static bool is_on_line(const struct place *place, const char *path, uint32_t line)
{
    return place->line && *place->file ? place->line == line && strcmp(place->file, path) == 0 : line == 0;
}

static void list_file(struct listing *listing, const struct annotated_file *file,
                      const struct hot_function *function)
{
    const char *name = path_base_name(file->path), *doubt = annotated_file_doubt(file);
    if (doubt || (*file->path && !file->file->text))
        json_array_append_new(listing->notes, json_sprintf("%s %s.", name, doubt ?: "could not be read"));
    add_row(listing, NULL, json_string(*file->path ? name : "without a line"));
    for (const struct annotated_line *line = file->lines; line < file->lines + file->line_count; line++) {
        json_t *row = add_row(listing, json_sprintf("%.0u", line->line), json_string(line->text ?: ""));
        for (size_t i = 0; !weight_is_zero(&line->sum.inclusive) && i < function->spot_count; i++)
            if (is_on_line(function->spots[i].place, file->path, line->line))
                add_site(row, function->spots[i].site);
    }
}

static json_t *list_source(const struct hot_function *function, struct source_texts *texts)
{
    SCOPED(annotated_source_clear)
    struct annotated_source source = annotate_source(&function->selection, function->label, texts);
    if (source.file_count == 0 || !*source.files[0].path)
        return NULL;
    struct listing listing = {json_array(), json_array()};
    for (size_t i = 0; i < source.file_count; i++)
        list_file(&listing, &source.files[i], function);
    return finish_listing(&listing, "source", source.recursive);
}

static json_t *add_instruction(struct listing *listing, const struct annotated_instruction *instruction,
                               bool new_line)
{
    const char *source = instruction->source ?: "", *text = instruction->text ?: "(code not kept)";
    if (instruction->line && new_line)
        add_row(listing, NULL,
                json_sprintf("%s:%u  %s", path_base_name(instruction->file), instruction->line,
                             source + strspn(source, " ")));
    return add_row(listing, json_sprintf("%" PRIx64, instruction->address),
                   instruction->target ? json_sprintf("%s <%s>", text, instruction->target)
                                       : json_string(text));
}

/* Takes the spots of this piece from `spot`, and returns the next. Both come in order of address. */
static const struct spot *list_piece(struct listing *listing, const struct annotated_piece *piece,
                                     const struct spot *spot, const struct spot *spots_end)
{
    const struct annotated_instruction *first = piece->instructions, *end = first + piece->instruction_count;
    const struct location *host = spot->location;
    for (const struct annotated_instruction *at = first; at < end; at++) {
        json_t *row = add_instruction(listing, at, at == first || at->line != at[-1].line);
        for (; spot < spots_end && spot->location->module == host->module &&
               spot->location->start == host->start &&
               (at + 1 == end || spot->location->address < at[1].address);
             spot++)
            add_site(row, spot->site);
    }
    return spot;
}

static int compare_spots(const void *left, const void *right)
{
    const struct location *a = ((const struct spot *)left)->location,
                          *b = ((const struct spot *)right)->location;
    return COMPARE(a->module, b->module) ?: COMPARE(a->start, b->start) ?: COMPARE(a->address, b->address);
}

static json_t *list_code(struct hot_function *function, struct source_texts *texts)
{
    SCOPED(disassembly_clear)
    struct disassembly code = annotate_code(&function->selection, function->label, texts);
    if (code.piece_count == 0 || code.pieces[0].module == NO_ID)
        return NULL;
    struct listing listing = {json_array(),
                              json_pack("[s]", "A slow instruction's time often shows on the next.")};
    sort(function->spots, function->spot_count, sizeof *function->spots, compare_spots);
    const struct spot *spot = function->spots, *end = spot + function->spot_count;
    for (const struct annotated_piece *piece = code.pieces; piece < code.pieces + code.piece_count; piece++) {
        add_row(&listing, NULL, json_sprintf("in %s:", texts->profile->functions[piece->function].name));
        while (spot + 1 < end && (spot->location->module != piece->module ||
                                  spot->location->address < piece->instructions->address))
            spot++;
        spot = spot < end ? list_piece(&listing, piece, spot, end) : end;
    }
    return finish_listing(&listing, "disassembly", code.recursive);
}

static int hottest_first(const void *left, const void *right)
{
    const struct hot_function *a = left, *b = right;
    return COMPARE(b->heat, a->heat) ?: COMPARE(a->label, b->label);
}

/* The page can switch the metric and the order, so all of them count as heat. */
static struct hot_function *rank_functions(const struct selection *selection)
{
    struct hot_function *functions = allocate(selection->label_count, sizeof *functions);
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    for (uint32_t label = 0; label < selection->label_count; label++) {
        functions[label].label = label;
        for (enum metric metric = METRIC_WALL; metric <= METRIC_CPU; metric++)
            functions[label].heat += (4.0 * (double)weight_ns(&sums[label].exclusive, metric) +
                                      (double)weight_ns(&sums[label].inclusive, metric)) /
                                     (double)MAX(weight_ns(&selection->total, metric), 1);
    }
    sort(functions, selection->label_count, sizeof *functions, hottest_first);
    return functions;
}

static void find_spots(struct hot_function *const *by_label, const struct profile *profile,
                       const struct intern_table *sites)
{
    for (uint32_t site = 0; site < sites->count; site++) {
        const struct step *step = intern_key(sites, site);
        struct hot_function *function = by_label[step->label];
        if (function && step->location != NO_ID)
            *APPEND(function->spots, function->spot_count) =
                (struct spot){site, &profile->locations[step->location], step_place(profile, step)};
    }
}

/* In one pass for all of them, where annotating each from the whole selection would take hundreds. */
static void find_paths(struct hot_function *const *by_label, const struct selection *selection)
{
    SCOPED(free_memory) struct weight *weights = sums_by_path(selection);
    for (uint32_t id = 0; id < selection->path_count; id++) {
        const struct path *path = &selection->paths[id];
        for (uint32_t level = 0; level < path->depth; level++) {
            struct hot_function *function = by_label[path->steps[level].label];
            struct selection *own = function ? &function->selection : NULL;
            if (!own || (own->path_count > 0 && own->paths[own->path_count - 1].steps == path->steps))
                continue;
            *APPEND(own->entries, own->entry_count) =
                (struct entry){.path = own->path_count, .weight = weights[id]};
            *APPEND(own->paths, own->path_count) = *path;
        }
    }
}

void page_add_listings(json_t *labels, const struct report *report, const struct intern_table *sites)
{
    const struct selection *selection = report->selection;
    SCOPED(free_memory) struct hot_function *functions = rank_functions(selection);
    SCOPED(free_memory)
    struct hot_function **by_label = allocate(selection->label_count, sizeof(struct hot_function *));
    struct hot_function *end = functions + MIN(selection->label_count, LISTED_FUNCTIONS);
    for (struct hot_function *function = functions; function < end; function++) {
        by_label[function->label] = function;
        function->selection = (struct selection){.profile = selection->profile,
                                                 .labels = selection->labels,
                                                 .label_count = selection->label_count};
    }
    find_spots(by_label, selection->profile, sites);
    find_paths(by_label, selection);

    bool disassembles = disassembly_check(&(struct error){0});
    struct view_request request = {.selection = selection, .options = report->options};
    SCOPED(source_texts_clear) struct source_texts texts = listing_sources(&request);
    for (struct hot_function *function = functions; function < end; function++) {
        json_object_set_new(json_array_get(labels, function->label), "listings",
                            json_pack("[o* o*]", list_source(function, &texts),
                                      disassembles ? list_code(function, &texts) : NULL));
        free(function->spots);
        free(function->selection.paths);
        free(function->selection.entries);
    }
}
