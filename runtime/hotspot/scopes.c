#include "runtime/hotspot/scopes.h"

#include "arch/hotspot.h"
#include "base/memory.h"

enum { MOST_INLINED = 256, MOST_SCOPE_BYTES = 16, MOST_INSTRUCTIONS = 4096 };

void scope_frames_clear(struct scope_frames *scope)
{
    free(TAKE(scope->frames));
    scope->depth = 0;
}

static uint64_t record_field(const struct hotspot_vm *vm, const struct hotspot_blob *blob, size_t index,
                             enum hotspot_fact field)
{
    return index < blob->nmethod.pc_count
               ? hotspot_get(vm, blob->nmethod.pcs + index * vm->facts[VM_PC_BYTES], field)
               : 0;
}

static uint64_t record_pc(const struct hotspot_vm *vm, const struct hotspot_blob *blob, size_t index)
{
    return blob->code.start + (uint64_t)(int32_t)record_field(vm, blob, index, VM_PC_OFFSET);
}

/* How many lie at or below it. */
static size_t records_up_to(const struct hotspot_vm *vm, const struct hotspot_blob *blob, uint64_t pc)
{
    return COUNT_LEADING(i, blob->nmethod.pc_count, record_pc(vm, blob, i) <= pc);
}

uint32_t hotspot_scope_at(const struct hotspot_vm *vm, const struct hotspot_blob *blob, uint64_t pc)
{
    size_t index = records_up_to(vm, blob, pc) - 1;
    return record_pc(vm, blob, index) == pc ? (uint32_t)record_field(vm, blob, index, VM_PC_SCOPE) : 0;
}

/* For the poll that ends a loop, the innermost frame gets the line at which the loop begins. */
static bool read_scope(struct hotspot_methods *methods, const struct hotspot_blob *blob, uint32_t scope,
                       bool is_loop, struct scope_frames *result)
{
    const struct hotspot_vm *vm = methods->checks->vm;
    uint64_t address = 0;
    while (scope && result->depth < MOST_INLINED) {
        unsigned char copy[MOST_SCOPE_BYTES];
        struct bytes stream = {
            copy, hotspot_read_some(vm->memory, blob->nmethod.scopes + scope, copy, sizeof copy), false};
        scope = hotspot_unpack(vm, &stream);
        /* Both count from 1. The bytecode before the first stands for the method's entry. */
        uint64_t index = hotspot_unpack(vm, &stream);
        int32_t bytecode = (int32_t)(hotspot_unpack(vm, &stream) - 1);
        address = index ? hotspot_word(vm->memory, blob->nmethod.metadata + (index - 1) * sizeof address) : 0;
        const struct hotspot_method *method = stream.failed ? NULL : hotspot_method_find(methods, address);
        if (!method || bytecode > (int32_t)method->bytecode_count)
            return false;
        if (is_loop && result->depth == 0)
            bytecode = hotspot_method_loop_start(vm, method, bytecode);
        *APPEND(result->frames, result->depth) = hotspot_method_frame(method, MAX(bytecode, 0));
    }
    return !scope && address == blob->nmethod.method;
}

bool hotspot_scope_read(struct hotspot_methods *methods, const struct hotspot_blob *blob, uint32_t scope,
                        struct scope_frames *result)
{
    return read_scope(methods, blob, scope, false, result);
}

bool hotspot_is_poll(const struct code *code, uint64_t address)
{
    unsigned char bytes[MAX_INSTRUCTION_BYTES];
    return arch_hotspot_is_poll(
        (struct bytes){bytes, code->read(code->source, address, bytes, sizeof bytes), false});
}

/* The first recorded addresses on each way from one address on. */
struct flow {
    struct recorded {
        uint32_t scope;
        uint64_t after_poll; /* 0 for a call */
    } * found;
    size_t found_count;
    bool goes_elsewhere;      /* some way leads to none, or could not be followed */
    struct intern_table seen; /* the addresses on the way */
};

static void flow_clear(struct flow *flow)
{
    free(flow->found);
    intern_clear(&flow->seen);
}

/* True if the way ends at this instruction. */
static bool note_record(struct flow *flow, const struct hotspot_vm *vm, const struct hotspot_blob *blob,
                        struct code *code, uint64_t address, struct instruction instruction)
{
    uint64_t next = address + instruction.size;
    bool is_poll = hotspot_is_poll(code, address);
    uint32_t scope = is_poll || instruction.effect == EFFECT_CALL
                         ? hotspot_scope_at(vm, blob, is_poll ? address : next)
                         : 0;
    if (scope)
        *APPEND(flow->found, flow->found_count) = (struct recorded){scope, is_poll ? next : 0};
    return scope;
}

static struct flow follow(const struct hotspot_vm *vm, const struct hotspot_blob *blob, struct code *code,
                          uint64_t start)
{
    struct flow flow = {0};
    intern(&flow.seen, &start, sizeof start, NULL);
    for (uint32_t id = 0; id < flow.seen.count; id++) {
        uint64_t address = *(const uint64_t *)intern_key(&flow.seen, id);
        if (id > MOST_INSTRUCTIONS || address < blob->code.start || address >= blob->code.end) {
            flow.goes_elsewhere = true;
            continue;
        }
        struct instruction instruction = code_decode(code, address);
        enum effect effect = instruction.effect;
        uint64_t next = address + instruction.size;
        if (note_record(&flow, vm, blob, code, address, instruction))
            continue;
        if (effect == EFFECT_BRANCH || effect == EFFECT_JUMP)
            intern(&flow.seen, &instruction.target, sizeof next, NULL);
        if (!ends_flow(effect))
            intern(&flow.seen, &next, sizeof next, NULL);
        flow.goes_elsewhere |= ends_flow(effect) && effect != EFFECT_JUMP && effect != EFFECT_HALT;
    }
    return flow;
}

static bool is_same_method(struct frame a, struct frame b)
{
    return a.module == b.module && a.address / listed_address(1, 0) == b.address / listed_address(1, 0);
}

/* Both have the same outermost method. An empty `common` takes all of `other`. */
static void keep_common(struct scope_frames *common, struct scope_frames *other)
{
    if (common->depth == 0) {
        *common = (struct scope_frames){TAKE(other->frames), other->depth};
        return;
    }
    size_t kept = 0;
    for (bool has_same_line = true; has_same_line && kept < MIN(common->depth, other->depth); kept++) {
        struct frame *ours = &common->frames[common->depth - 1 - kept],
                     theirs = other->frames[other->depth - 1 - kept];
        if (!is_same_method(*ours, theirs))
            break;
        has_same_line = ours->address == theirs.address;
        ours->address -= has_same_line ? 0 : ours->address % listed_address(1, 0);
    }
    memmove(common->frames, common->frames + common->depth - kept, kept * sizeof *common->frames);
    common->depth = kept;
}

/* Scope 0 stands for some place in the method itself. */
static bool add_scope(struct hotspot_methods *methods, const struct hotspot_blob *blob, uint32_t scope,
                      bool is_loop, struct scope_frames *common)
{
    SCOPED(scope_frames_clear) struct scope_frames other = {0};
    const struct hotspot_method *method = hotspot_method_find(methods, blob->nmethod.method);
    if (!method || (scope && !read_scope(methods, blob, scope, is_loop, &other)))
        return false;
    if (!scope)
        *APPEND(other.frames, other.depth) = method->frame;
    keep_common(common, &other);
    return common->depth > 0;
}

/* Code from which a poll is reached, and which is reached from that poll again, lies in the loop that the
 * poll ends. Other code lies between the record before it and those that follow. */
bool hotspot_scope_around(struct hotspot_methods *methods, const struct hotspot_blob *blob, struct code *code,
                          uint64_t pc, struct scope_frames *result)
{
    enum { MOST_LOOPS = 8 };
    const struct hotspot_vm *vm = methods->checks->vm;
    size_t before = records_up_to(vm, blob, pc);
    /* With this flag there is a record at the end of each run of instructions from one place. */
    if (vm->flags.debug_non_safepoints)
        return add_scope(methods, blob, (uint32_t)record_field(vm, blob, before, VM_PC_SCOPE), false, result);
    SCOPED(flow_clear) struct flow flow = follow(vm, blob, code, pc);
    for (size_t i = 0, loops = 0; i < flow.found_count && loops < MOST_LOOPS; i++) {
        if (!flow.found[i].after_poll)
            continue;
        loops++;
        SCOPED(flow_clear) struct flow back = follow(vm, blob, code, flow.found[i].after_poll);
        if (intern_find(&back.seen, &pc, sizeof pc) != NO_ID &&
            !add_scope(methods, blob, flow.found[i].scope, true, result))
            return false;
    }
    if (result->depth > 0)
        return true;
    bool is_sound =
        add_scope(methods, blob, (uint32_t)record_field(vm, blob, before - 1, VM_PC_SCOPE), false, result);
    if (record_pc(vm, blob, before - 1) == pc)
        return is_sound;
    for (size_t i = 0; i < flow.found_count; i++)
        is_sound = is_sound && add_scope(methods, blob, flow.found[i].scope, false, result);
    return is_sound && (!flow.goes_elsewhere || add_scope(methods, blob, 0, false, result));
}
