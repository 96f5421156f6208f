#include "symbols/dwarf/line_table.h"

#include "base/memory.h"

#include <dwarf.h>
#include <stdlib.h>

enum { ROWS_PER_CHECKPOINT = 16 };

struct line_checkpoint {
    struct line_row row;
    size_t program_left; /* after the instruction that gave the row */
};

struct line_state {
    const struct line_header *header;
    struct bytes program;
    uint64_t address;
    struct line_row row;
};

enum line_step { STEP_NOTHING, STEP_ROW, STEP_END_OF_SEQUENCE };

static inline enum line_step run_extended(struct line_state *state)
{
    struct bytes operands = bytes_take(&state->program, bytes_uleb(&state->program));
    uint64_t opcode = bytes_unsigned(&operands, 1);
    if (opcode == DW_LNE_set_address)
        state->address = bytes_unsigned(&operands, MIN(operands.size, sizeof state->address));
    return opcode == DW_LNE_end_sequence ? STEP_END_OF_SEQUENCE : STEP_NOTHING;
}

static inline enum line_step run_standard(struct line_state *state, unsigned opcode)
{
    const struct line_header *header = state->header;
    struct bytes *program = &state->program;
    switch (opcode) {
    case DW_LNS_copy:
        return STEP_ROW;
    case DW_LNS_advance_pc:
        state->address += bytes_uleb(program) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        state->row.line += (uint32_t)bytes_sleb(program);
        break;
    case DW_LNS_set_file:
        state->row.file = (uint32_t)bytes_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        state->address += (UINT8_MAX - header->opcode_base) / header->line_range * header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        state->address += bytes_unsigned(program, 2);
        break;
    default:
        for (unsigned left = header->operand_counts.at[opcode - 1]; left > 0 && program->size > 0; left--)
            bytes_uleb(program);
    }
    return STEP_NOTHING;
}

/* STEP_NOTHING at the program's end. */
static enum line_step run_to_next_row(struct line_state *state)
{
    const struct line_header *header = state->header;
    enum line_step step = STEP_NOTHING;
    while (step == STEP_NOTHING && state->program.size > 0) {
        unsigned opcode = bytes_unsigned(&state->program, 1);
        if (opcode >= header->opcode_base) {
            uint8_t special = opcode - header->opcode_base;
            state->address += special / header->line_range * header->instruction_size;
            state->row.line += header->line_base + special % header->line_range;
            return STEP_ROW;
        }
        step = opcode == 0 ? run_extended(state) : run_standard(state, opcode);
    }
    return step;
}

static void add_span(struct line_table *table, uint64_t start, uint64_t end,
                     struct line_checkpoint checkpoint)
{
    if (start >= end)
        return;
    ranges_add(&table->spans, start, end, table->checkpoint_count);
    *APPEND(table->checkpoints, table->checkpoint_count) = checkpoint;
}

static void index_sequence(struct line_table *table, struct line_state *state)
{
    state->address = 0;
    state->row = (struct line_row){.file = 1, .line = 1};
    enum line_step step = run_to_next_row(state);
    /* Linkers leave the rows of the code that they drop, at one end of the address space. */
    bool dropped = state->address == 0 || state->address >= UINT64_MAX - 1;
    while (step == STEP_ROW) {
        uint64_t start = state->address;
        struct line_checkpoint checkpoint = {state->row, state->program.size};
        for (int i = 0; i < ROWS_PER_CHECKPOINT && step == STEP_ROW; i++)
            step = run_to_next_row(state);
        if (!dropped)
            add_span(table, start, state->address, checkpoint);
    }
}

void line_table_build(struct line_table *table, const struct line_header *header)
{
    struct line_state state = {.header = header, .program = header->program};
    while (state.program.size > 0)
        index_sequence(table, &state);
    ranges_sort(&table->spans);
}

void line_table_clear(struct line_table *table)
{
    ranges_clear(&table->spans);
    free(table->checkpoints);
}

bool line_table_find(const struct line_table *table, const struct line_header *header, uint64_t address,
                     struct line_row *row)
{
    const struct range *span = ranges_find(&table->spans, address);
    if (!span)
        return false;
    const struct line_checkpoint *checkpoint = &table->checkpoints[span->value];
    struct bytes program = bytes_from(header->program, header->program.size - checkpoint->program_left);
    struct line_state state = {header, program, span->start, checkpoint->row};
    do
        *row = state.row;
    while (run_to_next_row(&state) == STEP_ROW && state.address <= address);
    return true;
}
