#include "runtime/hotspot/sites.h"

#include "base/memory.h"
#include "runtime/hotspot/hotspot.h"
#include "runtime/hotspot/interpreter.h"
#include "runtime/hotspot/scopes.h"

enum { FIRST_WITH_VIRTUAL_THREADS = 19 };

struct site_reader {
    struct hotspot_methods *methods;
    const struct hotspot_vm *vm;
    const struct hotspot_blob *blob;
    struct code_position position;
    struct code code;
    struct scope_frames scope;
};

static bool follows_call(const struct site_reader *reader)
{
    struct nearby_code around = code_read_nearby(&reader->code, reader->position.pc);
    return arch_follows_call(&around);
}

static void simulate(struct site_reader *reader, struct hotspot_site *site)
{
    site->has_exit = hotspot_exit_find(reader->vm, reader->blob, &reader->code, reader->blob->code, 0,
                                       reader->position, &site->exit);
}

static void set_exit(struct hotspot_site *site, unsigned base, int64_t offset)
{
    site->exit = hotspot_exit_at(base, offset);
    site->has_exit = offset >= FRAME_RECORD_BYTES;
}

/* A call without a record is of a stub or of the VM, and registers may have been pushed for it. */
static bool read_compiled(struct site_reader *reader, struct hotspot_site *site)
{
    struct code_position position = reader->position;
    struct code_range stubs = reader->blob->nmethod.call_stubs;
    if (!position.is_return && position.pc >= stubs.start && position.pc < stubs.end) {
        site->exit = hotspot_exit_at_entry();
        return site->has_exit = true;
    }
    uint32_t scope = position.is_return ? hotspot_scope_at(reader->vm, reader->blob, position.pc) : 0;
    if (scope) {
        site->may_call_java = true;
        set_exit(site, REGISTER_SP, reader->blob->frame_bytes);
        return hotspot_scope_read(reader->methods, reader->blob, scope, &reader->scope);
    }
    if (position.is_return && !follows_call(reader))
        return false;
    /* The handler for exceptions follows those stubs, and has the frame in place. */
    if (position.pc >= stubs.end && position.pc < reader->blob->nmethod.deopt_handlers[0])
        set_exit(site, REGISTER_SP, reader->blob->frame_bytes);
    else
        simulate(reader, site);
    return hotspot_scope_around(reader->methods, reader->blob, &reader->code, position.pc, &reader->scope);
}

static bool read_native_wrapper(struct site_reader *reader, struct hotspot_site *site)
{
    const struct hotspot_method *method = hotspot_method_find(reader->methods, reader->blob->nmethod.method);
    if (!method || (reader->position.is_return && !follows_call(reader)))
        return false;
    *APPEND(reader->scope.frames, reader->scope.depth) = method->frame;
    /* That of Continuation.enterSpecial runs a virtual thread. */
    site->may_call_java = reader->vm->version >= FIRST_WITH_VIRTUAL_THREADS;
    simulate(reader, site);
    return true;
}

static void add_stub_frame(struct site_reader *reader, const char *name)
{
    *APPEND(reader->scope.frames, reader->scope.depth) = hotspot_stub_frame(reader->methods->host, name);
}

static bool read_interpreter(struct site_reader *reader, struct hotspot_site *site)
{
    struct interpreter_place place;
    if (!hotspot_interpreter_place(reader->vm, &reader->code, reader->position.pc, &place))
        return false;
    site->is_interpreted = place.has_frame;
    site->is_deopt_entry = place.is_deopt_entry;
    site->may_call_java = place.is_return_entry;
    if (place.call && place.has_frame && reader->position.is_return)
        add_stub_frame(reader, place.call);
    if (!place.has_frame)
        site->has_exit = hotspot_exit_find(reader->vm, reader->blob, &reader->code, place.codelet,
                                           place.frame_made, reader->position, &site->exit);
    return !reader->position.is_return || place.is_return_entry || follows_call(reader);
}

struct frame hotspot_stub_frame(const struct vm_host *host, const char *name)
{
    return host->list_function(host, MODULE_JAVA, HOTSPOT_STUB_MODULE,
                               (struct symbol_function){name, name, "", 0, true});
}

static bool read_stub(struct site_reader *reader, struct hotspot_site *site)
{
    const struct hotspot_blob *blob = reader->blob;
    bool is_return = reader->position.is_return;
    if (is_return && !follows_call(reader))
        return false;
    bool is_call_stub = reader->position.pc == hotspot_get(reader->vm, 0, VM_CALL_STUB_RETURN);
    site->may_call_java = is_call_stub || strcasestr(blob->name, "upcall");
    if (is_return && site->may_call_java)
        set_exit(site, REGISTER_FP, FRAME_RECORD_BYTES);
    else if (is_return && blob->frame_bytes > 0)
        set_exit(site, REGISTER_SP, blob->frame_bytes);
    else
        simulate(reader, site);
    add_stub_frame(reader, is_call_stub ? "call_stub" : blob->name);
    return true;
}

static struct hotspot_site *read_site(struct hotspot_methods *methods, const struct hotspot_blob *blob,
                                      struct code_position position)
{
    const struct hotspot_vm *vm = methods->checks->vm;
    struct site_reader reader = {methods, vm, blob, position,
                                 .code = {hotspot_read_some, .source = vm->memory}};
    struct hotspot_site found = {0}, *site = NULL;
    if (blob->kind == BLOB_COMPILED         ? read_compiled(&reader, &found)
        : blob->kind == BLOB_NATIVE_WRAPPER ? read_native_wrapper(&reader, &found)
        : blob->kind == BLOB_INTERPRETER    ? read_interpreter(&reader, &found)
                                            : read_stub(&reader, &found)) {
        site = allocate(1, sizeof *site + reader.scope.depth * sizeof *site->frames);
        *site = found;
        for (; site->depth < reader.scope.depth; site->depth++)
            site->frames[site->depth] = reader.scope.frames[site->depth];
    }
    scope_frames_clear(&reader.scope);
    return site;
}

const struct hotspot_site *hotspot_site_find(struct hotspot_methods *methods, struct hotspot_blob *blob,
                                             struct code_position position)
{
    uint64_t key = position.pc << 1 | position.is_return;
    bool is_new;
    uint32_t id = intern(&blob->positions, &key, sizeof key, &is_new);
    if (is_new)
        *APPEND(blob->sites, blob->site_count) = NULL;
    if (!blob->sites[id]) {
        hotspot_identity_extend(methods->checks, &blob->identity);
        blob->sites[id] = read_site(methods, blob, position);
    }
    return blob->sites[id];
}
