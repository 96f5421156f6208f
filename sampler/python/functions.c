#include "sampler/python/functions.h"

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/timed_task.h"
#include "runtime/python/python.h"
#include "runtime/runtime.h"
#include "symbols/symbols.h"
#include "target/live/memory.h"

struct package {
    uint32_t module, function_count;
    size_t folder_length; /* of the path up to its own name */
};

/* The keys of packages and files begin with the user, with whose rights their source is read. */
struct python_functions {
    struct channel_writer *channel;
    struct unwinder *unwinder;
    struct intern_table package_keys, file_keys, function_keys;
    struct package *packages;
    uint32_t *file_packages;
    struct frame *frames; /* by function, at line 0 */
    size_t package_count, file_count, function_count;
};

struct python_functions *python_functions_create(struct channel_writer *channel, struct unwinder *unwinder)
{
    struct python_functions *functions = NEW(struct python_functions);
    *functions = (struct python_functions){.channel = channel, .unwinder = unwinder};
    return functions;
}

static uint32_t intern_path(struct intern_table *keys, const struct sampled_process *process,
                            const char *path, bool *is_new)
{
    SCOPED(free_memory) char *key = text_format("%u %s", address_space_process(process->space)->uid, path);
    return intern(keys, key, strlen(key), is_new);
}

static uint32_t find_package(struct python_functions *functions, const struct sampled_process *process,
                             const char *path)
{
    bool is_new;
    uint32_t id = intern_path(&functions->package_keys, process, path, &is_new);
    if (is_new)
        *APPEND(functions->packages, functions->package_count) = (struct package){
            unwinder_add_listed_module(functions->unwinder, address_space_process(process->space),
                                       MODULE_PYTHON, path),
            .folder_length = (size_t)(path_base_name(path) - path)};
    return id;
}

struct module_name_job {
    struct python_target target;
    uint64_t globals;
    char name[PATH_MAX / 4];
};

static void read_module_name(void *data)
{
    struct module_name_job *job = data;
    struct heap_reader heap = heap_reader_for(&job->target, NULL);
    SCOPED(free_memory)
    char *name = python_string(&heap.reader, python_dict_find(&heap.reader, job->globals, "__name__"));
    snprintf(job->name, sizeof job->name, "%s", name ?: "");
}

static uint32_t find_package_of_file(struct python_functions *functions,
                                     const struct sampled_process *process,
                                     const struct python_target *target, const char *file, uint64_t globals)
{
    bool is_new;
    uint32_t id = intern_path(&functions->file_keys, process, file, &is_new);
    if (is_new) {
        struct module_name_job job = {*target, globals, ""};
        struct timed_task task = {read_module_name, NULL, target->pid, target->tid, WALK_READ_TIMEOUT_NS};
        bool is_named = !python_is_library_path(file) && timed_task_run(&task, &job, sizeof job);
        SCOPED(free_memory) char *path = python_package_path(file, is_named ? job.name : NULL);
        *APPEND(functions->file_packages, functions->file_count) = find_package(functions, process, path);
    }
    return functions->file_packages[id];
}

/* Rounded up, since a script is often written just before it is run. */
static int64_t start_time_s(const struct sampled_process *process)
{
    uint64_t age_ns = excess(clock_ns(CLOCK_BOOTTIME), process->start_ns);
    return (int64_t)(excess(clock_ns(CLOCK_REALTIME), age_ns) / NS_PER_S) + 1;
}

static uint32_t find_function(struct python_functions *functions, const struct sampled_process *process,
                              uint32_t package_id, struct symbol_function function)
{
    struct package *package = &functions->packages[package_id];
    /* The texts, each ended by a zero, are both the key and the tail of the message. */
    SCOPED(free_memory)
    char *key =
        text_format("%u%c%s%c%s%c%s", package_id, 0, function.name, 0, function.full_name, 0, function.file);
    size_t skipped = strlen(key) + 1;
    size_t size = strlen(function.name) + strlen(function.full_name) + strlen(function.file) + 3;
    bool is_new;
    uint32_t id = intern(&functions->function_keys, key, skipped + size, &is_new);
    if (is_new) {
        struct wire_function message = {package->module, function.line, start_time_s(process)};
        channel_add(functions->channel, WIRE_FUNCTION, &message, sizeof message, key + skipped, size);
        *APPEND(functions->frames, functions->function_count) = (struct frame){
            listed_address(package->function_count++, 0), package->module, .kind = FRAME_PYTHON};
    }
    return id;
}

static uint32_t find_function_of_call(struct python_functions *functions,
                                      const struct sampled_process *process,
                                      const struct python_target *target, const struct python_call *call)
{
    const struct python_code *code = call->code;
    SCOPED(free_memory) char *own_name = python_data_text(&code->parts[CODE_NAME]);
    SCOPED(free_memory) char *file = python_data_text(&code->parts[CODE_FILE]);
    uint32_t package = find_package_of_file(functions, process, target, file, call->globals);
    SCOPED(free_memory) char *name = text_format("%s (%s)", own_name, path_base_name(file));
    SCOPED(free_memory)
    char *full_name = text_format("%s (%s:%u)", own_name, file + functions->packages[package].folder_length,
                                  code->first_line);
    return find_function(functions, process, package,
                         (struct symbol_function){name, full_name, file, code->first_line, true});
}

struct frame python_frame_of_call(struct python_functions *functions, const struct sampled_process *process,
                                  const struct python_target *target, const struct python_call *call)
{
    if (!call->code->note)
        call->code->note = 1 + (uint64_t)find_function_of_call(functions, process, target, call);
    struct frame frame = functions->frames[call->code->note - 1];
    frame.address += listed_address(0, python_code_line(call->code, call->offset));
    return frame;
}

struct frame python_frame_of_built_in(struct python_functions *functions,
                                      const struct sampled_process *process, const char *name)
{
    uint32_t id = find_function(functions, process, find_package(functions, process, BUILT_IN_MODULE),
                                (struct symbol_function){name, name, "", 0, true});
    return functions->frames[id];
}
