#include "aggregate/recording/input.h"

#include "aggregate/archive.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <elf.h>

enum {
    /* Shared frames let a small file stand for any amount of memory. This counts inlined calls too. */
    FRAME_LIMIT = 1 << 28,
};

#define CODE_COLUMNS "id, module, start, size, bytes, notes_size, notes"
#define LOCATION_COLUMNS "id, module, address, code_start, code_end"

struct stored_frame {
    uint32_t caller, location;
    uint32_t steps; /* from the root, with inlined calls; at most FRAME_LIMIT */
};

struct stored_stack {
    uint32_t frame;
    bool truncated, holds_gil;
    const struct stack_context *context;
};

struct stack_tables {
    struct recording_input *input;
    struct profile *profile;
    struct id_map functions, locations;
    struct context_map contexts;
    const char **files;
    struct stored_frame *frames;
    struct stored_stack *stacks;
    struct place *places; /* of `placed_location`, so far */
    uint32_t file_count, frame_count, stack_count, place_count, placed_location;
    uint64_t steps;
};

static const char *file_at(struct stack_tables *tables, struct stored_row *row, int column)
{
    if (stored_is_null(row, column))
        return "";
    uint64_t id = stored_bits(row, column);
    return stored_require(row, column, id < tables->file_count) ? tables->files[id] : "";
}

static void read_file(void *context, struct stored_row *row)
{
    struct stack_tables *tables = context;
    *APPEND(tables->files, tables->file_count) = profile_text(tables->profile, stored_text(row, 1));
}

static void read_function(void *context, struct stored_row *row)
{
    struct stack_tables *tables = context;
    struct profile_function function = {
        .module = stored_optional_id(row, 1, &tables->input->modules),
        .name = stored_text(row, 2),
        .full_name = stored_text(row, 3),
        .file = file_at(tables, row, 4),
        .line = (uint32_t)stored_number(row, 5, UINT32_MAX),
        .named = stored_number(row, 6, 1),
    };
    id_map_add(&tables->functions, profile_add_function(tables->profile, function));
}

static void read_location(void *context, struct stored_row *row)
{
    struct stack_tables *tables = context;
    uint32_t module = stored_optional_id(row, 1, &tables->input->modules);
    /* Generated code has a row for each function that has been at an address. The kernel's
     * addresses count from each function's start. */
    enum module_kind kind = module == NO_ID ? MODULE_FILE : tables->profile->modules[module].kind;
    uint32_t version =
        kind == MODULE_ANONYMOUS || kind == MODULE_KERNEL ? tables->profile->location_count : 0;
    uint32_t id = profile_add_location(tables->profile, module, stored_bits(row, 2), version);
    id_map_add(&tables->locations, id);
    struct location *location = &tables->profile->locations[id];
    location->spins |= stored_number(row, 5, 1);
    if (location->place_count == 0) {
        location->start = stored_bits(row, 3);
        location->end = stored_bits(row, 4);
    }
}

static void keep_places(struct stack_tables *tables)
{
    if (tables->place_count && tables->profile->locations[tables->placed_location].place_count == 0)
        profile_set_places(tables->profile, tables->placed_location, tables->places, tables->place_count);
    tables->place_count = 0;
}

static void read_place(void *context, struct stored_row *row)
{
    struct stack_tables *tables = context;
    uint32_t location = stored_id(row, 0, &tables->locations);
    uint64_t level = stored_bits(row, 1);
    struct place place = {
        .function = stored_id(row, 2, &tables->functions),
        .file = file_at(tables, row, 3),
        .line = (uint32_t)stored_number(row, 4, UINT32_MAX),
    };
    if (level == 0)
        keep_places(tables);
    bool follows = level == tables->place_count && (level == 0 || location == tables->placed_location);
    if (!stored_require(row, 1, follows))
        return;
    const struct profile *profile = tables->profile;
    stored_require(row, 2, profile->functions[place.function].module == profile->locations[location].module);
    tables->placed_location = location;
    *APPEND(tables->places, tables->place_count) = place;
}

/* A frame may only refer to an earlier one, so no stack loops. */
static uint32_t frame_at(const struct stack_tables *tables, struct stored_row *row, int column)
{
    if (stored_is_null(row, column))
        return NO_ID;
    uint64_t id = stored_bits(row, column);
    return stored_require(row, column, id < tables->frame_count) ? (uint32_t)id : NO_ID;
}

static uint32_t steps_of(const struct stack_tables *tables, uint32_t frame)
{
    return frame == NO_ID ? 0 : tables->frames[frame].steps;
}

static void read_frame(void *context, struct stored_row *row)
{
    struct stack_tables *tables = context;
    struct stored_frame frame = {frame_at(tables, row, 1), stored_id(row, 2, &tables->locations), 0};
    if (!stored_ok(row))
        return;
    uint64_t steps = MAX(tables->profile->locations[frame.location].place_count, 1);
    frame.steps = (uint32_t)MIN(steps + steps_of(tables, frame.caller), FRAME_LIMIT);
    *APPEND(tables->frames, tables->frame_count) = frame;
}

static void read_stack(void *context, struct stored_row *row)
{
    struct stack_tables *tables = context;
    struct stored_stack stack = {frame_at(tables, row, 1), stored_number(row, 2, 1), stored_number(row, 3, 1),
                                 NULL};
    if (!stored_is_null(row, 4) && stored_require(row, 4, stored_bits(row, 4) < tables->contexts.count))
        stack.context = tables->contexts.contexts[stored_bits(row, 4)];
    tables->steps += steps_of(tables, stack.frame);
    *APPEND(tables->stacks, tables->stack_count) = stack;
}

static void read_code(struct stack_tables *tables, struct stored_row *row, uint16_t machine)
{
    struct archive_code code = {
        .module = stored_id(row, 1, &tables->input->modules),
        .machine = machine,
        .start = stored_bits(row, 2),
        .bytes = stored_packed(row, 3, ARCHIVE_CODE_LIMIT),
        .notes = stored_packed(row, 5, ARCHIVE_TEXT_LIMIT),
    };
    archive_add_code(tables->profile->archive, code);
}

static void read_x86_64_code(void *context, struct stored_row *row)
{
    read_code(context, row, EM_X86_64);
}

static void read_aarch64_code(void *context, struct stored_row *row)
{
    read_code(context, row, EM_AARCH64);
}

static void read_source(void *context, struct stored_row *row)
{
    struct stack_tables *tables = context;
    struct archive_source source = {
        .path = file_at(tables, row, 1),
        .stamp.built_s = (int64_t)stored_bits(row, 2),
        .modified_s = (int64_t)stored_bits(row, 4),
        .text = stored_packed(row, 5, ARCHIVE_TEXT_LIMIT),
    };
    source.stamp.has_md5 = stored_bytes(row, 3, source.stamp.md5, sizeof source.stamp.md5);
    archive_add_source(tables->profile->archive, source);
}

static bool read_places(struct stack_tables *tables, struct error *err)
{
    if (!reader_each_row(&tables->input->reader, "places", "location, level, function, file, line",
                         "ORDER BY location, level", read_place, tables, err))
        return false;
    keep_places(tables);
    return true;
}

static bool add_stacks(struct stack_tables *tables, struct error *err)
{
    if (tables->steps >= FRAME_LIMIT)
        return fail(err, "%s is too large: its distinct stacks have more than %d frames",
                    tables->input->reader.name, FRAME_LIMIT);
    SCOPED(free_memory) uint32_t *locations = allocate(tables->frame_count, sizeof *locations);
    for (uint32_t id = 0; id < tables->stack_count; id++) {
        size_t depth = 0;
        for (uint32_t frame = tables->stacks[id].frame; frame != NO_ID; frame = tables->frames[frame].caller)
            locations[depth++] = tables->frames[frame].location;
        bool truncated = tables->stacks[id].truncated || depth == 0;
        struct stack stack = {locations, (uint32_t)depth, truncated, tables->stacks[id].holds_gil,
                              tables->stacks[id].context};
        id_map_add(&tables->input->stacks, profile_intern_stack(tables->profile, stack));
    }
    return true;
}

static void tables_clear(struct stack_tables *tables)
{
    free(tables->functions.ids);
    free(tables->locations.ids);
    free((void *)tables->files);
    free((void *)tables->contexts.contexts);
    free(tables->frames);
    free(tables->stacks);
    free(tables->places);
}

bool input_read_stacks(struct recording_input *input, struct profile *profile, struct error *err)
{
    SCOPED(tables_clear) struct stack_tables tables = {.input = input, .profile = profile};
    bool tells_spins = reader_has_column(&input->reader, "locations", "spins");
    bool has_aarch64_code = reader_has_column(&input->reader, "aarch64_code", "id");
    const struct table_reading names[] = {
        {"files", "id, path", read_file},
        {"functions", "id, module, name, full_name, file, line, named", read_function},
        {"locations", tells_spins ? LOCATION_COLUMNS ", spins" : LOCATION_COLUMNS ", 0", read_location},
        {"code", CODE_COLUMNS, read_x86_64_code},
        {"sources", "id, file, built_s, md5, modified_s, size, text", read_source},
        {has_aarch64_code ? "aarch64_code" : NULL, CODE_COLUMNS, read_aarch64_code},
        {0},
    };
    bool tells_gil = reader_has_column(&input->reader, "stacks", "holds_gil");
    bool has_contexts = reader_has_column(&input->reader, "stacks", "context");
    SCOPED(free_memory)
    char *stack_columns = text_format("id, frame, truncated, %s, %s", tells_gil ? "holds_gil" : "0",
                                      has_contexts ? "context" : "NULL");
    const struct table_reading stacks[] = {
        {"frames", "id, caller, location", read_frame},
        {"stacks", stack_columns, read_stack},
        {0},
    };
    return reader_each_table(&input->reader, names, &tables, err) && read_places(&tables, err) &&
           (!has_contexts || input_read_contexts(input, profile, &tables.contexts, err)) &&
           reader_each_table(&input->reader, stacks, &tables, err) && add_stacks(&tables, err);
}
