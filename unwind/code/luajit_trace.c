#include "unwind/code/luajit_trace.h"

#include "base/memory.h"

enum { MAX_INSTRUCTIONS = 4000 };

/* Each trace begins by storing its number. 0 if none does before `pc`. */
static uint64_t find_head(struct code *code, struct code_range within, uint64_t pc)
{
    unsigned char bytes[CODE_WINDOW_BYTES + MAX_INSTRUCTION_BYTES];
    for (uint64_t end = pc + 1; end > within.start;) {
        size_t count = MIN(end - within.start, CODE_WINDOW_BYTES);
        end -= count;
        size_t size = code->read(code->source, end, bytes, sizeof bytes);
        for (size_t at = MIN(count, size); at-- > 0;)
            if (arch_stores_trace_number((struct bytes){.at = bytes + at, .size = size - at}))
                return end + at;
    }
    return 0;
}

/* The room that the trace has made just before its head. False if that head is not the one that leads to
 * `pc`. */
static bool room_from_head(struct code *code, uint64_t head, uint64_t pc, int64_t *room)
{
    struct nearby_code around = code_read_nearby(code, head);
    *room = arch_room_made_before(&around);
    uint64_t address = head;
    while (address < pc) {
        struct instruction instruction = code_decode(code, address);
        if (ends_flow(instruction.effect))
            return false;
        if (instruction.effect == EFFECT_ASSIGN && instruction.reg == REGISTER_SP)
            *room -= instruction.amount;
        address += instruction.size;
    }
    return address == pc;
}

/* The most that sp rises on the way on, where no guard fails. */
static int64_t room_from_links(struct code *code, uint64_t address)
{
    int64_t rise = 0, most = 0;
    for (int count = 0; count < MAX_INSTRUCTIONS; count++) {
        struct instruction instruction = code_decode(code, address);
        if (instruction.effect == EFFECT_PUSH ||
            (ends_flow(instruction.effect) && instruction.effect != EFFECT_JUMP) || replaces_sp(&instruction))
            break;
        if (instruction.effect == EFFECT_ASSIGN && instruction.reg == REGISTER_SP)
            rise += instruction.amount;
        most = MAX(most, rise);
        address = instruction.effect == EFFECT_JUMP ? instruction.target : address + instruction.size;
    }
    return most;
}

/* A root trace has made all its room itself. A side trace has its parent's too, but ends in a link to another
 * trace or to the interpreter, before which it gives back all of it. */
bool layout_from_luajit_trace(struct code *code, struct code_range within, uint64_t pc,
                              struct frame_layout *layout)
{
    uint64_t head = find_head(code, within, pc);
    int64_t room;
    if (!head || !room_from_head(code, head, pc, &room))
        return false;
    room = MAX(room, room_from_links(code, pc));
    *layout = frame_layout_at(REGISTER_SP, room + LUAJIT_FRAME_BYTES, FRAME_RECORD_BYTES);
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (PRESERVED_REGISTERS >> number & 1 && number != REGISTER_FP)
            layout->registers[number] = (struct symbolic){0};
    return true;
}
