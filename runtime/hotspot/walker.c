#include "runtime/hotspot/walker.h"

#include "arch/hotspot.h"
#include "base/memory.h"
#include "runtime/hotspot/hotspot.h"
#include "runtime/hotspot/sites.h"
#include "runtime/hotspot/threads.h"

/* Far more than the 65,535 locals and as many operands of a method. */
enum { MOST_FRAME_BYTES = 4 << 20 };

struct hotspot_walker {
    struct vm_walker operations;
    struct vm_host host;
    struct hotspot_vm *vm;
    struct hotspot_checks checks;
    struct hotspot_methods methods;
    struct hotspot_code_cache code_cache;
    struct hotspot_thread_index threads;
};

/* What the frame before this one was. */
enum callee { CALLEE_NATIVE, CALLEE_STUB, CALLEE_JAVA };

struct crossing {
    struct hotspot_walker *walker;
    struct walk_state *state;
    struct vm_position at;
    bool has_sp;        /* otherwise `at.sp` is only a bound from below */
    bool has_registers; /* besides sp and fp, as the first frame has */
    enum callee callee;
};

static bool refuse(struct crossing *crossing)
{
    return vm_walk_end(crossing->state, WALK_NO_RULE);
}

/* Its JavaThread, or 0. */
static uint64_t find_thread(struct hotspot_walker *walker, pid_t tid)
{
    const struct target_process *process = walker->host.process;
    struct thread_status status;
    if (process->inner_pid != process->pid)
        tid = process->target->thread_status(process->target, process->pid, tid, &status)
                  ? status.tids[status.namespace_depth]
                  : 0;
    return hotspot_thread_find(&walker->threads, walker->vm, tid, walker->checks.taken_ns);
}

/* Each walk reads the process through its own thread. */
static uint64_t walked_thread(struct crossing *crossing)
{
    return find_thread(crossing->walker, crossing->walker->host.process->tid);
}

/* An address beyond the stack is garbage, and must not end the walk as if the copy were too small. */
static bool read_stack(struct crossing *crossing, uint64_t address, uint64_t *word)
{
    if (address - crossing->at.sp >= MOST_FRAME_BYTES)
        return refuse(crossing);
    if (vm_walk_read(crossing->state, address, word))
        return true;
    uint64_t top = hotspot_get(crossing->walker->vm, walked_thread(crossing), VM_THREAD_STACK_TOP);
    return top && address >= top ? refuse(crossing) : false;
}

/* A blocked thread does not show fp, and a JNI function need not save it. The VM has noted it for the
 * thread's last call out of Java. */
static bool need_fp(struct crossing *crossing)
{
    const struct hotspot_vm *vm = crossing->walker->vm;
    if (!crossing->at.has_fp) {
        uint64_t anchor = hotspot_address(vm, walked_thread(crossing), VM_THREAD_ANCHOR);
        crossing->at.fp = hotspot_get(vm, anchor, VM_ANCHOR_FP);
        crossing->at.has_fp = crossing->at.fp && hotspot_get(vm, anchor, VM_ANCHOR_SP) == crossing->at.sp;
    }
    return crossing->at.has_fp || vm_walk_end(crossing->state, WALK_NEEDS_REGISTER);
}

static bool read_register(struct crossing *crossing, unsigned number, uint64_t *value)
{
    *value = number == REGISTER_SP ? crossing->at.sp : crossing->at.fp;
    if (number == REGISTER_SP || number == REGISTER_FP)
        return number == REGISTER_SP ? crossing->has_sp : crossing->at.has_fp;
    bool is_kept = !crossing->at.code.is_return || PRESERVED_REGISTERS >> number & 1;
    return crossing->has_registers && is_kept && vm_walk_register(crossing->state, number, value);
}

/* A failure sets why the walk ends, in case it does. */
static bool evaluate(struct crossing *crossing, struct symbolic symbolic, uint64_t *value)
{
    if (symbolic.origin < FIRST_REGISTERS ||
        !read_register(crossing, symbolic.origin - FIRST_REGISTERS, value))
        return vm_walk_end(crossing->state, symbolic.origin == FIRST_FP ? WALK_NEEDS_REGISTER : WALK_NO_RULE);
    *value += (uint64_t)symbolic.offsets[0];
    for (size_t i = 1; i <= symbolic.loads; i++) {
        if (!read_stack(crossing, *value, value))
            return false;
        *value += (uint64_t)symbolic.offsets[i];
    }
    return true;
}

static bool add_frame(struct crossing *crossing, struct frame frame)
{
    return vm_walk_add(crossing->state, frame, crossing->at.sp);
}

/* The least that the caller's sp can be: just above the return address, if that is on the stack. */
static uint64_t least_caller_sp(struct crossing *crossing, const struct hotspot_exit *exit)
{
    uint64_t slot;
    return evaluate(crossing, symbolic_address(exit->pc), &slot) ? slot + WORD_BYTES : crossing->at.sp;
}

/* An interpreted caller needs no sp, and an adapter has often lost it. */
static bool take_exit(struct crossing *crossing, const struct hotspot_exit *exit, enum callee callee)
{
    struct vm_position caller = {.code.is_return = true};
    if (!evaluate(crossing, exit->pc, &caller.code.pc))
        return false;
    caller.code.pc = vm_walk_strip_signature(crossing->state, caller.code.pc);
    caller.has_fp = evaluate(crossing, exit->fp, &caller.fp);
    bool has_sp = evaluate(crossing, exit->sp, &caller.sp) && caller.sp - crossing->at.sp < MOST_FRAME_BYTES;
    caller.sp = has_sp ? caller.sp : least_caller_sp(crossing, exit);
    /* After the first frame each sp is higher, so a walk cannot loop. */
    if (caller.sp == crossing->at.sp && !crossing->has_registers)
        return refuse(crossing);
    *crossing = (struct crossing){crossing->walker, crossing->state, caller, has_sp, false, callee};
    return true;
}

/* The register is ahead of the frame's slot, which is written only for calls. JDK 8 puts an index there
 * during a collection. */
static bool find_bytecode(struct crossing *crossing, const struct hotspot_method *method, uint64_t slot,
                          int32_t *bytecode)
{
    uint64_t pointer;
    *bytecode = NO_BYTECODE;
    if (method->bytecode_count == 0)
        return true;
    if (!read_register(crossing, arch_hotspot_registers(crossing->walker->vm->version).bytecode_pointer,
                       &pointer) ||
        pointer - method->bytecodes >= method->bytecode_count) {
        if (!read_stack(crossing, slot, &pointer))
            return false;
        pointer += crossing->walker->vm->version == 8 && pointer <= UINT16_MAX ? method->bytecodes : 0;
    }
    *bytecode = (int32_t)(pointer - method->bytecodes);
    return pointer - method->bytecodes < method->bytecode_count || refuse(crossing);
}

static bool leave_interpreted(struct crossing *crossing)
{
    struct interpreted_layout layout = arch_hotspot_interpreted_layout(crossing->walker->vm->version);
    if (!need_fp(crossing))
        return false;
    uint64_t fp = crossing->at.fp, address;
    int32_t bytecode = 0;
    /* The method's entry may still be pushing the frame's words. */
    bool is_whole = fp + (uint64_t)layout.lowest >= crossing->at.sp;
    if (is_whole
            ? !read_stack(crossing, fp + (uint64_t)layout.method, &address)
            : !evaluate(crossing,
                        symbolic_register(arch_hotspot_registers(crossing->walker->vm->version).method, 0),
                        &address))
        return false;
    const struct hotspot_method *method = hotspot_method_meet(&crossing->walker->methods, address);
    if (!method)
        return refuse(crossing);
    if (is_whole && !find_bytecode(crossing, method, fp + (uint64_t)layout.bytecode_pointer, &bytecode))
        return false;
    struct hotspot_exit exit = hotspot_exit_at(REGISTER_FP, FRAME_RECORD_BYTES);
    exit.sp = symbolic_load(symbolic_register(REGISTER_FP, layout.sender_sp));
    return add_frame(crossing, hotspot_method_frame(method, bytecode)) &&
           take_exit(crossing, &exit, CALLEE_JAVA);
}

/* For the interpreter's code outside a frame. */
static bool leave_frameless(struct crossing *crossing, const struct hotspot_site *site)
{
    uint64_t address;
    const struct hotspot_method *method =
        site->exit.method.origin && evaluate(crossing, site->exit.method, &address)
            ? hotspot_method_meet(&crossing->walker->methods, address)
            : NULL;
    if (method && !add_frame(crossing, hotspot_method_frame(method, 0)))
        return false;
    return site->has_exit ? take_exit(crossing, &site->exit, CALLEE_JAVA) : refuse(crossing);
}

static bool leave_generated(struct crossing *crossing, const struct hotspot_blob *blob,
                            const struct hotspot_site *site)
{
    struct hotspot_exit exit = site->exit;
    bool is_java = blob->kind != BLOB_STUB;
    /* Only a JNI function leaves fp unknown, and that is called with nothing else on the stack. */
    if (blob->kind == BLOB_NATIVE_WRAPPER && !crossing->at.has_fp)
        exit = hotspot_exit_at(REGISTER_SP, blob->frame_bytes);
    return site->has_exit ? take_exit(crossing, &exit, is_java ? CALLEE_JAVA : CALLEE_STUB)
                          : refuse(crossing);
}

/* A frame that is to be deoptimized returns to a handler, and has its own pc in a slot. */
static bool undo_deoptimization(struct crossing *crossing, const struct hotspot_blob *blob)
{
    struct code_position *code = &crossing->at.code;
    const uint64_t *handlers = blob->nmethod.deopt_handlers;
    if (blob->kind != BLOB_COMPILED || (code->pc != handlers[0] && code->pc != handlers[1]))
        return true;
    code->is_return = true;
    return read_stack(crossing, crossing->at.sp + (uint64_t)blob->nmethod.saved_pc_offset, &code->pc) &&
           (code->pc - blob->code.start < blob->code.end - blob->code.start || refuse(crossing));
}

static bool leave_frame(struct crossing *crossing)
{
    struct hotspot_walker *walker = crossing->walker;
    struct hotspot_blob *blob = hotspot_blob_find(&walker->code_cache, crossing->at.code.pc);
    if (!blob)
        return refuse(crossing);
    if (!undo_deoptimization(crossing, blob))
        return false;
    const struct hotspot_site *site = hotspot_site_find(&walker->methods, blob, crossing->at.code);
    /* The stub that deoptimizes calls the VM before it has filled the new frames. */
    if (!site || (crossing->callee == CALLEE_JAVA && !site->may_call_java) ||
        (crossing->callee == CALLEE_STUB && site->is_deopt_entry))
        return refuse(crossing);
    for (size_t i = 0; i < site->depth; i++)
        if (!add_frame(crossing, site->frames[i]))
            return false;
    return site->is_interpreted             ? leave_interpreted(crossing)
           : blob->kind == BLOB_INTERPRETER ? leave_frameless(crossing, site)
                                            : leave_generated(crossing, blob, site);
}

static bool owns(struct vm_walker *operations, uint64_t address)
{
    return hotspot_code_cache_contains(&((struct hotspot_walker *)operations)->code_cache, address);
}

static bool cross(struct vm_walker *operations, struct walk_state *state, struct vm_position *position)
{
    struct crossing crossing = {
        (struct hotspot_walker *)operations, state, *position, true, true, CALLEE_NATIVE};
    bool goes_on = true;
    while (goes_on && owns(operations, crossing.at.code.pc))
        goes_on = leave_frame(&crossing);
    /* Native code enters Java only through a stub. */
    goes_on = goes_on && ((crossing.callee == CALLEE_STUB && crossing.has_sp) || refuse(&crossing));
    /* A walk without any frame would be dropped as stale, not marked. */
    if (!goes_on && vm_walk_depth(state) == 0)
        add_frame(&crossing, hotspot_stub_frame(&crossing.walker->host, "[generated]"));
    *position = crossing.at;
    return goes_on;
}

static void begin(struct vm_walker *operations, uint64_t taken_ns, bool may_have_moved)
{
    struct hotspot_walker *walker = (struct hotspot_walker *)operations;
    hotspot_methods_trim(&walker->methods);
    hotspot_checks_begin(&walker->checks, taken_ns, may_have_moved);
    if (walker->code_cache.heap_count == 0 && hotspot_vm_has_started(walker->vm))
        hotspot_code_cache_find_heaps(&walker->code_cache);
}

static enum vm_verdict end(struct vm_walker *operations)
{
    return hotspot_checks_end(&((struct hotspot_walker *)operations)->checks);
}

static char *thread_name(struct vm_walker *operations, pid_t tid, const char *kernel_name, bool has_name,
                         size_t most)
{
    struct hotspot_walker *walker = (struct hotspot_walker *)operations;
    walker->host.process->tid = tid; /* the thread of the last walk may have ended */
    uint64_t thread = walker->vm->heap ? find_thread(walker, tid) : 0;
    SCOPED(free_memory)
    char *name = thread ? hotspot_thread_name(walker->vm, thread, kernel_name, most) : NULL;
    /* When main() returns, its thread joins the VM again under this name, only to wait. */
    return name && has_name && strcmp(name, "DestroyJavaVM") == 0 ? NULL : TAKE(name);
}

static void destroy(struct vm_walker *operations)
{
    struct hotspot_walker *walker = (struct hotspot_walker *)operations;
    hotspot_thread_index_clear(&walker->threads);
    hotspot_code_cache_clear(&walker->code_cache);
    hotspot_methods_clear(&walker->methods);
    hotspot_checks_clear(&walker->checks);
    hotspot_vm_close(walker->vm);
    free(walker);
}

struct vm_walker *hotspot_walker_open(const struct vm_host *host, const struct vm_exports *exports,
                                      uint64_t bias)
{
    struct hotspot_vm *vm = hotspot_vm_open(host->process, exports, bias);
    if (!vm)
        return NULL;
    struct hotspot_walker *walker = NEW(struct hotspot_walker);
    *walker = (struct hotspot_walker){.operations = {begin, owns, cross, end, thread_name, destroy},
                                      .host = *host,
                                      .vm = vm,
                                      .checks.vm = vm,
                                      .methods = {&walker->checks, .host = &walker->host},
                                      .code_cache.checks = &walker->checks};
    return &walker->operations;
}
