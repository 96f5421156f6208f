#include "runtime/hotspot/interpreter.h"

#include "arch/hotspot.h"
#include "base/memory.h"
#include "base/text.h"

enum { MOST_CODELETS = 1024, MOST_CODELET_BYTES = 1 << 20, DESCRIPTION_SIZE = 128 };

static bool find_codelet(const struct hotspot_vm *vm, uint64_t pc, struct code_range *codelet,
                         char *description)
{
    uint64_t queue = hotspot_get(vm, 0, VM_INTERPRETER), header = hotspot_get(vm, queue, VM_QUEUE_BUFFER);
    uint64_t end = header + hotspot_get(vm, queue, VM_QUEUE_END);
    for (uint64_t count = 0, size; count < MOST_CODELETS && header <= pc && pc < end;
         count++, header += size) {
        size = hotspot_get(vm, header, VM_CODELET_BYTES);
        if (pc - header >= size)
            continue;
        *codelet = (struct code_range){
            roundup(header + vm->facts[VM_CODELET_HEADER_BYTES], arch_hotspot_code_alignment), header + size};
        return pc >= codelet->start && size <= MOST_CODELET_BYTES &&
               hotspot_text(vm->memory, hotspot_get(vm, header, VM_CODELET_DESCRIPTION), description,
                            DESCRIPTION_SIZE);
    }
    return false;
}

static const char *name_call(const char *description)
{
    if (strcmp(description, "monitorenter") == 0 || strstr(description, "zerolocals_synchronized"))
        return "monitorenter";
    if (text_ends_with(description, "newarray"))
        return "newarray";
    return text_starts_with(description, "safepoint entry") ? "safepoint" : NULL;
}

static bool leaves_frame(const struct instruction *instruction)
{
    return instruction->effect == EFFECT_LEAVE ||
           (instruction->effect == EFFECT_ASSIGN && instruction->reg == REGISTER_SP &&
            instruction->source == REGISTER_FP && instruction->amount == 0);
}

bool hotspot_interpreter_place(const struct hotspot_vm *vm, struct code *code, uint64_t pc,
                               struct interpreter_place *place)
{
    char description[DESCRIPTION_SIZE];
    *place = (struct interpreter_place){0};
    if (!find_codelet(vm, pc, &place->codelet, description))
        return false;
    place->call = name_call(description);
    place->is_deopt_entry = text_starts_with(description, "deoptimization entry");
    place->is_return_entry = place->is_deopt_entry || strstr(description, "return entry");
    bool is_entry = text_starts_with(description, "method entry"), has_left = false;
    if (is_entry) {
        size_t size = place->codelet.end - place->codelet.start;
        SCOPED(free_memory) unsigned char *copy = allocate(size, 1);
        size = arch_hotspot_frame_made_after(
            (struct bytes){copy, hotspot_read_some(vm->memory, place->codelet.start, copy, size), false});
        place->frame_made = size ? place->codelet.start + size : 0;
        if (!size || pc <= place->frame_made)
            return true;
    }
    if (place->is_return_entry)
        return place->has_frame = true;
    uint64_t address = place->frame_made ?: place->codelet.start;
    while (address < pc) {
        struct instruction instruction = code_decode(code, address);
        has_left = leaves_frame(&instruction) || (has_left && !ends_flow(instruction.effect));
        address += instruction.size;
    }
    place->frame_made = 0;
    place->has_frame = !has_left;
    return address == pc;
}
