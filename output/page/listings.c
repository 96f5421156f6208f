/* The annotated source and disassembly of the hottest functions. Rows carry no figures, only the sites that
 * they stand for, so that the page can sum them again under its own filters. */
#include "output/page/data.h"

#include "aggregate/annotate/disassembly.h"
#include "aggregate/annotate/source.h"
#include "aggregate/selection/interpreter_frames.h"
#include "aggregate/selection/kernel_frames.h"
#include "base/json_text.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "output/views/listing.h"

#include <inttypes.h>
#include <string.h>

enum { LISTED_FUNCTIONS = 250, CONTEXT_ROWS = 25 };

/* A site of the function at hand. */
struct function_site {
    uint32_t site;
    const struct location *location;
    const struct place *place;
};

struct hot_function {
    uint32_t label;
    double heat;
    struct function_site *hits;
    size_t hit_count;
    struct selection selection; /* only the paths that it is on */
};

/* A heading, a line of source, an instruction, or the line that an instruction came from. */
struct listed_row {
    char *heading;
    const struct annotated_line *line;
    const struct annotated_instruction *instruction, *origin_of;
    uint32_t *sites;
    size_t site_count;
};

/* Most rows of a long function are left out, so they are formatted only as they are written. */
struct listing {
    struct listed_row *rows;
    size_t row_count;
    json_t *notes;
};

static struct listed_row *add_row(struct listing *listing, struct listed_row row)
{
    *APPEND(listing->rows, listing->row_count) = row;
    return &listing->rows[listing->row_count - 1];
}

static void add_site(struct listed_row *row, uint32_t site)
{
    *APPEND(row->sites, row->site_count) = site;
}

static void write_instruction(FILE *out, const struct annotated_instruction *instruction)
{
    struct instruction_text spelled = disassembly_spell(instruction);
    json_text_write_part(out, instruction->size ? spelled.text : "(code not kept)");
    if (!instruction->target)
        return;
    fputs_unlocked(" <", out);
    json_text_write_part(out, instruction->target);
    putc_unlocked('>', out);
}

static void write_origin(FILE *out, const struct annotated_instruction *instruction)
{
    const char *source = instruction->source ?: "";
    json_text_write_part(out, path_base_name(instruction->file));
    fprintf(out, ":%u  ", instruction->line);
    json_text_write_part(out, source + strspn(source, " "));
}

static void write_row(FILE *out, const struct listed_row *row)
{
    fputs_unlocked("{\"text\":\"", out);
    if (row->instruction) {
        write_instruction(out, row->instruction);
        fprintf(out, "\",\"at\":\"%" PRIx64, row->instruction->address);
    } else if (row->line) {
        json_text_write_part(out, row->line->text ?: "");
        fprintf(out, "\",\"at\":\"%.0u", row->line->line);
    } else if (row->origin_of) {
        write_origin(out, row->origin_of);
    } else {
        json_text_write_part(out, row->heading);
    }
    putc_unlocked('"', out);
    for (size_t i = 0; i < row->site_count; i++)
        fprintf(out, "%s%u", i ? "," : ",\"sites\":[", row->sites[i]);
    fputs_unlocked(row->site_count ? "]}" : "}", out);
}

/* Without the long stretches that were never hit. */
static void write_rows(FILE *out, const struct listing *listing)
{
    size_t hit = 0, skipped = 0; /* `hit` is the first that is not too far behind */
    for (size_t i = 0; i < listing->row_count; i++) {
        while (hit < listing->row_count && (!listing->rows[hit].site_count || hit + CONTEXT_ROWS < i))
            hit++;
        skipped = hit < listing->row_count && hit <= i + CONTEXT_ROWS ? 0 : skipped + 1;
        if (skipped > 1)
            continue;
        fputs_unlocked(i ? "," : "", out);
        write_row(out, skipped ? &(struct listed_row){.heading = "…"} : &listing->rows[i]);
    }
}

static void finish_listing(FILE *out, struct listing *listing, const char *kind, bool recursive)
{
    if (recursive)
        json_array_append_new(listing->notes,
                              json_string("Recursive: each sample counts at its deepest call."));
    fprintf(out, "%s{\"kind\":\"%s\",\"notes\":", ftell(out) ? "," : "", kind);
    json_dumpf(listing->notes, out, JSON_COMPACT);
    fputs(",\"rows\":[", out);
    write_rows(out, listing);
    fputs("]}", out);

    for (size_t i = 0; i < listing->row_count; i++) {
        free(listing->rows[i].heading);
        free(listing->rows[i].sites);
    }
    free(listing->rows);
    json_decref(listing->notes);
}

static bool is_on_line(const struct place *place, const char *path, uint32_t line)
{
    return place->line && *place->file ? place->line == line && strcmp(place->file, path) == 0 : line == 0;
}

static void list_file(struct listing *listing, const struct annotated_file *file,
                      const struct hot_function *function)
{
    const char *name = path_base_name(file->path), *warning = annotated_file_warning(file);
    if (warning || (*file->path && !file->file->text))
        json_array_append_new(listing->notes, json_sprintf("%s %s.", name, warning ?: "could not be read"));
    add_row(listing, (struct listed_row){.heading = text_copy(*file->path ? name : "without a line")});
    for (const struct annotated_line *line = file->lines; line < file->lines + file->line_count; line++) {
        struct listed_row *row = add_row(listing, (struct listed_row){.line = line});
        for (size_t i = 0; !weight_is_zero(&line->sum.inclusive) && i < function->hit_count; i++)
            if (is_on_line(function->hits[i].place, file->path, line->line))
                add_site(row, function->hits[i].site);
    }
}

static void list_source(FILE *out, const struct hot_function *function, struct source_texts *texts)
{
    SCOPED(annotated_source_clear)
    struct annotated_source source = annotate_source(&function->selection, function->label, texts);
    if (source.file_count == 0 || !*source.files[0].path)
        return;
    struct listing listing = {.notes = json_array()};
    for (size_t i = 0; i < source.file_count; i++)
        list_file(&listing, &source.files[i], function);
    finish_listing(out, &listing, "source", source.recursive);
}

/* Adds the piece's rows, with the sites from `hit` on that lie in it. Returns the first site that is left.
 * Both are in order of address. */
static const struct function_site *list_piece(struct listing *listing, const struct annotated_piece *piece,
                                              const struct function_site *hit,
                                              const struct function_site *hits_end)
{
    const struct annotated_instruction *first = piece->instructions, *end = first + piece->instruction_count;
    const struct location *host = hit->location;
    for (const struct annotated_instruction *at = first; at < end; at++) {
        if (at->line && (at == first || at->line != at[-1].line))
            add_row(listing, (struct listed_row){.origin_of = at});
        struct listed_row *row = add_row(listing, (struct listed_row){.instruction = at});
        for (;
             hit < hits_end && hit->location->module == host->module && hit->location->start == host->start &&
             (at + 1 == end || hit->location->address < at[1].address);
             hit++)
            add_site(row, hit->site);
    }
    return hit;
}

static int compare_function_sites(const void *left, const void *right)
{
    const struct location *a = ((const struct function_site *)left)->location,
                          *b = ((const struct function_site *)right)->location;
    return COMPARE(a->module, b->module) ?: COMPARE(a->start, b->start) ?: COMPARE(a->address, b->address);
}

static void list_code(FILE *out, struct hot_function *function, struct source_texts *texts)
{
    SCOPED(disassembly_clear)
    struct disassembly code = annotate_code(&function->selection, function->label, texts);
    if (code.piece_count == 0 || code.pieces[0].module == NO_ID ||
        label_is_listed(&function->selection, function->label))
        return;
    struct listing listing = {.notes =
                                  json_pack("[s]", "A slow instruction's time often shows on the next.")};
    sort(function->hits, function->hit_count, sizeof *function->hits, compare_function_sites);
    const struct function_site *hit = function->hits, *end = hit + function->hit_count;
    for (const struct annotated_piece *piece = code.pieces; piece < code.pieces + code.piece_count; piece++) {
        const char *host = texts->profile->functions[piece->function].name;
        add_row(&listing, (struct listed_row){.heading = text_format("in %s:", host)});
        while (hit + 1 < end && (hit->location->module != piece->module ||
                                 hit->location->address < piece->instructions->address))
            hit++;
        hit = hit < end ? list_piece(&listing, piece, hit, end) : end;
    }
    finish_listing(out, &listing, "disassembly", code.recursive);
}

static int hottest_first(const void *left, const void *right)
{
    const struct hot_function *a = left, *b = right;
    return COMPARE(b->heat, a->heat) ?: COMPARE(a->label, b->label);
}

static void add_heat(struct hot_function *functions, const struct selection *selection, enum metric first,
                     enum metric last)
{
    SCOPED(free_memory) struct sum *sums = sums_by_label(selection);
    for (uint32_t label = 0; label < selection->label_count; label++)
        for (enum metric metric = first; metric <= last; metric++)
            functions[label].heat += (4.0 * (double)weight_ns(&sums[label].exclusive, metric) +
                                      (double)weight_ns(&sums[label].inclusive, metric)) /
                                     (double)MAX(weight_ns(&selection->total, metric), 1);
}

/* The page can switch the metric and the order, so a function is hot if it is hot by any of them. */
static struct hot_function *rank_functions(const struct selection *selection)
{
    struct hot_function *functions = allocate(selection->label_count, sizeof *functions);
    for (uint32_t label = 0; label < selection->label_count; label++)
        functions[label].label = label;
    add_heat(functions, selection, METRIC_WALL, METRIC_CPU);
    for (uint32_t counter = 0; counter < selection->profile->run.counter_count; counter++) {
        SCOPED(destroy_selection) struct selection *counted = selection_with_counter(selection, counter);
        add_heat(functions, counted, METRIC_COUNT, METRIC_COUNT);
    }
    sort(functions, selection->label_count, sizeof *functions, hottest_first);
    return functions;
}

static void find_function_sites(struct hot_function *const *by_label, const struct profile *profile,
                                const struct intern_table *sites)
{
    for (uint32_t site = 0; site < sites->count; site++) {
        const struct path_step *step = intern_key(sites, site);
        struct hot_function *function = by_label[step->label];
        if (function && step->location != NO_ID)
            *APPEND(function->hits, function->hit_count) =
                (struct function_site){site, &profile->locations[step->location], step_place(profile, step)};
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
                (struct selection_entry){.path = own->path_count, .weight = weights[id]};
            *APPEND(own->paths, own->path_count) = *path;
        }
    }
}

char **page_listings(const struct report *report, const struct intern_table *sites)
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
    find_function_sites(by_label, selection->profile, sites);
    find_paths(by_label, selection);

    char **listings = allocate(selection->label_count, sizeof *listings);
    bool disassembles = disassembly_check(selection->profile, &(struct error){0});
    struct view_request request = {.selection = selection, .options = report->options};
    SCOPED(source_texts_clear) struct source_texts texts = listing_sources(&request);
    for (struct hot_function *function = functions; function < end; function++) {
        struct text_stream stream;
        list_source(text_stream_open(&stream), function, &texts);
        if (disassembles && !label_is_kernel(selection, function->label))
            list_code(stream.out, function, &texts);
        listings[function->label] = text_stream_close(&stream);
        free(function->hits);
        free(function->selection.paths);
        free(function->selection.entries);
    }
    return listings;
}
