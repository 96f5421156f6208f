#include "symbols/dwarf/line_table.h"

#include "base/memory.h"

#include <dwarf.h>
#include <stdlib.h>

enum { ROWS_PER_MARK = 16 };

struct line_mark {
    struct line_row row;
    size_t program_left; /* after the instruction that gave the row */
};

struct machine {
    const struct line_header *header;
    struct bytes program;
    uint64_t address;
    struct line_row row;
};

enum step { STEP_NOTHING, STEP_ROW, STEP_END_OF_SEQUENCE };

static inline enum step run_extended(struct machine *machine)
{
    struct bytes operands = bytes_take(&machine->program, bytes_uleb(&machine->program));
    uint64_t opcode = bytes_unsigned(&operands, 1);
    if (opcode == DW_LNE_set_address)
        machine->address = bytes_unsigned(&operands, MIN(operands.size, sizeof machine->address));
    return opcode == DW_LNE_end_sequence ? STEP_END_OF_SEQUENCE : STEP_NOTHING;
}

static inline enum step run_standard(struct machine *machine, unsigned opcode)
{
    const struct line_header *header = machine->header;
    struct bytes *program = &machine->program;
    switch (opcode) {
    case DW_LNS_copy:
        return STEP_ROW;
    case DW_LNS_advance_pc:
        machine->address += bytes_uleb(program) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        machine->row.line += (uint32_t)bytes_sleb(program);
        break;
    case DW_LNS_set_file:
        machine->row.file = (uint32_t)bytes_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        machine->address += (UINT8_MAX - header->opcode_base) / header->line_range * header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        machine->address += bytes_unsigned(program, 2);
        break;
    default:
        for (unsigned left = header->operand_counts.at[opcode - 1]; left > 0 && program->size > 0; left--)
            bytes_uleb(program);
    }
    return STEP_NOTHING;
}

/* STEP_NOTHING at the program's end. */
static enum step run_to_next_row(struct machine *machine)
{
    const struct line_header *header = machine->header;
    enum step step = STEP_NOTHING;
    while (step == STEP_NOTHING && machine->program.size > 0) {
        unsigned opcode = bytes_unsigned(&machine->program, 1);
        if (opcode >= header->opcode_base) {
            uint8_t special = opcode - header->opcode_base;
            machine->address += special / header->line_range * header->instruction_size;
            machine->row.line += header->line_base + special % header->line_range;
            return STEP_ROW;
        }
        step = opcode == 0 ? run_extended(machine) : run_standard(machine, opcode);
    }
    return step;
}

static void end_stretch(struct line_table *table, uint64_t start, uint64_t end, struct line_mark mark)
{
    if (start >= end)
        return;
    ranges_add(&table->stretches, start, end, table->mark_count);
    *APPEND(table->marks, table->mark_count) = mark;
}

static void index_sequence(struct line_table *table, struct machine *machine)
{
    machine->address = 0;
    machine->row = (struct line_row){.file = 1, .line = 1};
    enum step step = run_to_next_row(machine);
    /* Linkers leave the rows of the code that they drop, at one end of the address space. */
    bool dropped = machine->address == 0 || machine->address >= UINT64_MAX - 1;
    while (step == STEP_ROW) {
        uint64_t start = machine->address;
        struct line_mark mark = {machine->row, machine->program.size};
        for (int i = 0; i < ROWS_PER_MARK && step == STEP_ROW; i++)
            step = run_to_next_row(machine);
        if (!dropped)
            end_stretch(table, start, machine->address, mark);
    }
}

void line_table_build(struct line_table *table, const struct line_header *header)
{
    struct machine machine = {.header = header, .program = header->program};
    while (machine.program.size > 0)
        index_sequence(table, &machine);
    ranges_sort(&table->stretches);
}

void line_table_clear(struct line_table *table)
{
    ranges_clear(&table->stretches);
    free(table->marks);
}

bool line_table_find(const struct line_table *table, const struct line_header *header, uint64_t address,
                     struct line_row *row)
{
    const struct range *stretch = ranges_find(&table->stretches, address);
    if (!stretch)
        return false;
    const struct line_mark *mark = &table->marks[stretch->value];
    struct bytes program = bytes_from(header->program, header->program.size - mark->program_left);
    struct machine machine = {header, program, stretch->start, mark->row};
    do
        *row = machine.row;
    while (run_to_next_row(&machine) == STEP_ROW && machine.address <= address);
    return true;
}
