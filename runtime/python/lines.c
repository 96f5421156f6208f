/* The three formats of a code object's table of lines. Each entry covers some bytecode, and moves the line.
 */
#include "runtime/python/code.h"

/* Up to 3.9: pairs of a step in the bytecode, and the step in lines that comes after it. */
static int64_t line_by_steps(struct bytes table, int64_t line, uint64_t offset)
{
    for (uint64_t at = 0; table.size > 0 && (at += bytes_unsigned(&table, 1)) <= offset;)
        line += bytes_signed(&table, 1);
    return line;
}

/* 3.10: pairs of a length, and the step in lines that comes before it. */
static int64_t line_by_ranges(struct bytes table, int64_t line, uint64_t offset)
{
    enum { NO_LINE = -128 };
    for (uint64_t end = 0; table.size > 0;) {
        end += bytes_unsigned(&table, 1);
        int64_t step = bytes_signed(&table, 1);
        line += step == NO_LINE ? 0 : step;
        if (offset < end)
            return step == NO_LINE ? 0 : line;
    }
    return 0;
}

/* Groups of six bits, the lowest first. The lowest bit of all is the sign. */
static int64_t take_step(struct bytes *table)
{
    enum { MORE = 64, BITS = 6, MOST_BITS = 36 };
    uint64_t value = 0;
    for (uint64_t byte = MORE, shift = 0; byte & MORE && shift < MOST_BITS; shift += BITS) {
        byte = bytes_unsigned(table, 1);
        value |= (byte & (MORE - 1)) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11 on. Only an entry's first byte has the top bit set. It gives the entry's form and its length in
 * instructions. */
static int64_t line_by_locations(struct bytes table, int64_t line, uint64_t offset)
{
    enum { FIRST_BYTE = 0x80, SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    for (uint64_t end = 0; table.size > 0;) {
        uint64_t first = bytes_unsigned(&table, 1), form = first >> 3 & 15;
        if (!(first & FIRST_BYTE))
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += take_step(&table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += (int64_t)form - SAME_LINE;
        end += 2 * ((first & 7) + 1);
        if (offset < end)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t python_code_line(const struct python_code *code, uint64_t offset)
{
    struct bytes table = {.at = code->parts[CODE_LINES].bytes, .size = code->parts[CODE_LINES].size};
    int64_t line = code->minor >= 11   ? line_by_locations(table, code->first_line, offset)
                   : code->minor == 10 ? line_by_ranges(table, code->first_line, offset)
                                       : line_by_steps(table, code->first_line, offset);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
