#include "runtime/hotspot/methods.h"

#include "base/clock.h"
#include "base/memory.h"
#include "runtime/hotspot/classes.h"
#include "runtime/hotspot/names.h"
#include "runtime/runtime.h"

enum { MOST_METHODS = 1 << 16, MOST_LINE_TABLE_BYTES = 1 << 16 };

static int32_t unpack_signed(const struct hotspot_vm *vm, struct bytes *stream)
{
    uint32_t zigzag = hotspot_unpack(vm, stream);
    return (int32_t)(zigzag >> 1 ^ -(zigzag & 1));
}

/* The table follows the bytecodes. Most entries are one byte, with both steps from the entry before. It is
 * part of the identity: a class that is edited and loaded again may differ in nothing else. */
static bool read_lines(struct hotspot_checks *checks, struct hotspot_method *method, uint64_t body)
{
    enum { END = 0, LONG_ENTRY = 0xff, LINE_BITS = 3 };
    const struct hotspot_vm *vm = checks->vm;
    if (!(hotspot_get(vm, body, VM_BODY_FLAGS) & vm->facts[VM_HAS_LINE_TABLE]))
        return true;
    uint64_t start = method->bytecodes + method->bytecode_count;
    size_t size =
        MIN(excess(body + hotspot_get(vm, body, VM_BODY_WORDS) * sizeof body, start), MOST_LINE_TABLE_BYTES);
    SCOPED(free_memory) unsigned char *copy = allocate(size, 1);
    struct bytes stream = {copy, hotspot_read_some(vm->memory, start, copy, size), false};
    struct line_start entry = {0};
    for (uint32_t byte; (byte = (uint32_t)bytes_unsigned(&stream, 1)) != END;) {
        entry.bytecode += byte == LONG_ENTRY ? (uint32_t)unpack_signed(vm, &stream) : byte >> LINE_BITS;
        entry.line += byte == LONG_ENTRY ? (uint32_t)unpack_signed(vm, &stream) : byte % (1 << LINE_BITS);
        if (entry.line > UINT16_MAX)
            return false;
        *APPEND(method->lines, method->line_count) = entry;
    }
    if (!stream.failed)
        hotspot_identity_add(checks, &method->identity, start, (size_t)(stream.at - copy));
    return !stream.failed;
}

static uint32_t first_line(const struct hotspot_method *method)
{
    uint32_t line = method->line_count ? method->lines->line : 0;
    for (size_t i = 0; i < method->line_count; i++)
        line = MIN(line, method->lines[i].line);
    return line;
}

/* A name that becomes part of the identity. `slot` has the address of its Symbol. */
static char *read_name(struct hotspot_checks *checks, struct hotspot_identity *identity, uint64_t slot)
{
    const struct hotspot_vm *vm = checks->vm;
    uint64_t symbol = hotspot_word(vm->memory, slot);
    char *name = hotspot_symbol(vm, symbol);
    if (name) {
        hotspot_identity_add(checks, identity, slot, sizeof symbol);
        hotspot_identity_add(checks, identity, hotspot_address(vm, symbol, VM_SYMBOL_BODY),
                             hotspot_identity_get(checks, identity, symbol, VM_SYMBOL_LENGTH));
    }
    return name;
}

static bool read_method(struct hotspot_methods *methods, struct hotspot_method *method, uint64_t address)
{
    struct hotspot_checks *checks = methods->checks;
    const struct hotspot_vm *vm = checks->vm;
    struct hotspot_identity *identity = &method->identity;
    identity->can_recur = true;
    uint64_t body = hotspot_identity_get(checks, identity, address, VM_METHOD_BODY);
    uint64_t pool = hotspot_identity_get(checks, identity, body, VM_BODY_POOL);
    uint64_t klass = hotspot_identity_get(checks, identity, pool, VM_POOL_HOLDER);
    /* The old version of a redefined method keeps a pool of its own, with the same holder. */
    if (!klass || hotspot_get(vm, hotspot_get(vm, klass, VM_KLASS_POOL), VM_POOL_HOLDER) != klass)
        return false;
    method->bytecodes = body + vm->facts[VM_BODY_BYTES];
    method->bytecode_count = (uint32_t)hotspot_identity_get(checks, identity, body, VM_BODY_CODE_BYTES);
    SCOPED(free_memory)
    char *class_name = read_name(checks, identity, hotspot_address(vm, klass, VM_KLASS_NAME));
    SCOPED(free_memory)
    char *name = read_name(
        checks, identity,
        hotspot_pool_entry(vm, pool, hotspot_identity_get(checks, identity, body, VM_BODY_NAME_INDEX)));
    SCOPED(free_memory)
    char *signature =
        hotspot_pool_text(vm, pool, hotspot_identity_get(checks, identity, body, VM_BODY_SIGNATURE_INDEX));
    SCOPED(free_memory)
    char *file = hotspot_pool_text(vm, pool,
                                   hotspot_get(vm, pool, VM_POOL_SOURCE_INDEX)
                                       ?: hotspot_get(vm, klass, VM_KLASS_SOURCE_INDEX));
    if (!class_name || !name || !signature || *signature != '(' || !read_lines(checks, method, body))
        return false;
    SCOPED(hotspot_names_clear)
    struct hotspot_names names =
        hotspot_names_create((struct hotspot_spelling){class_name, name, signature, file});
    method->frame = methods->host->list_function(
        methods->host, MODULE_JAVA, names.package,
        (struct symbol_function){names.name, names.full_name, names.path, first_line(method), true});
    method->frame.kind = FRAME_JAVA;
    return true;
}

static void method_clear(struct hotspot_methods *methods, struct hotspot_method *method)
{
    hotspot_identity_clear(methods->checks, &method->identity);
    free(method->lines);
    *method = (struct hotspot_method){0};
}

static struct hotspot_method *find_or_read(struct hotspot_methods *methods, uint64_t address)
{
    if (!address || address % sizeof address != 0)
        return NULL;
    bool is_new;
    uint32_t id = intern(&methods->addresses, &address, sizeof address, &is_new);
    if (is_new)
        *APPEND(methods->items, methods->count) = NEW(struct hotspot_method);
    struct hotspot_method *method = methods->items[id];
    if (!method->identity.read_ns || method->identity.has_changed) {
        method_clear(methods, method);
        if (!read_method(methods, method, address)) {
            method_clear(methods, method);
            return NULL;
        }
    }
    return method;
}

const struct hotspot_method *hotspot_method_find(struct hotspot_methods *methods, uint64_t address)
{
    struct hotspot_method *method = find_or_read(methods, address);
    if (method)
        hotspot_identity_use(methods->checks, &method->identity);
    return method;
}

const struct hotspot_method *hotspot_method_meet(struct hotspot_methods *methods, uint64_t address)
{
    struct hotspot_method *method = find_or_read(methods, address);
    if (method)
        hotspot_identity_meet(methods->checks, &method->identity);
    return method;
}

void hotspot_methods_trim(struct hotspot_methods *methods)
{
    if (methods->count > MOST_METHODS)
        hotspot_methods_clear(methods);
}

void hotspot_methods_clear(struct hotspot_methods *methods)
{
    for (size_t i = 0; i < methods->count; i++) {
        method_clear(methods, methods->items[i]);
        free(methods->items[i]);
    }
    free((void *)TAKE(methods->items));
    methods->count = 0;
    intern_clear(&methods->addresses);
}

/* The entries are in no order. As in the VM, the first exact one counts, or else the nearest before. */
struct frame hotspot_method_frame(const struct hotspot_method *method, int32_t bytecode)
{
    struct line_start best = {0};
    for (size_t i = 0; bytecode >= 0 && i < method->line_count; i++) {
        if (method->lines[i].bytecode <= (uint32_t)bytecode && method->lines[i].bytecode >= best.bytecode)
            best = method->lines[i];
        if (method->lines[i].bytecode == (uint32_t)bytecode)
            break;
    }
    struct frame frame = method->frame;
    frame.address += listed_address(0, best.line);
    return frame;
}

int32_t hotspot_method_loop_start(const struct hotspot_vm *vm, const struct hotspot_method *method,
                                  int32_t bytecode)
{
    enum { IFEQ = 153, GOTO = 167, IFNULL = 198, IFNONNULL = 199 };
    unsigned char code[3];
    if (bytecode < 0 ||
        !hotspot_read(vm->memory, method->bytecodes + (uint64_t)bytecode, code, sizeof code) ||
        !((*code >= IFEQ && *code <= GOTO) || *code == IFNULL || *code == IFNONNULL))
        return bytecode;
    return bytecode + MIN((int16_t)(code[1] << 8 | code[2]), 0);
}
