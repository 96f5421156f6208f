#include "sampler/python/functions.h"

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/python/python.h"
#include "runtime/runtime.h"
#include "symbols/symbols.h"

/* The keys of files begin with the user, with whose rights their source is read. */
struct python_functions {
    struct listed_functions *listed;
    struct intern_table file_keys, texts;
    const char **file_packages;
    size_t file_count;
    struct intern_table frames; /* at line 0, by the low half of a code's note */
    uint32_t generation;        /* of the listed functions, for all of the above; the note's high half */
};

struct python_functions *python_functions_create(struct listed_functions *listed)
{
    struct python_functions *functions = NEW(struct python_functions);
    functions->listed = listed;
    return functions;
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

static const char *find_package_of_file(struct python_functions *functions,
                                        const struct sampled_process *process,
                                        const struct python_target *target, const char *file,
                                        uint64_t globals)
{
    bool is_new;
    SCOPED(free_memory) char *key = text_format("%u %s", address_space_process(process->space)->uid, file);
    uint32_t id = intern(&functions->file_keys, key, strlen(key), &is_new);
    if (is_new) {
        struct module_name_job job = {*target, globals, ""};
        bool is_named = !python_is_library_path(file) &&
                        python_task_run(target, read_module_name, NULL, &job, sizeof job);
        SCOPED(free_memory) char *path = python_package_path(file, is_named ? job.name : NULL);
        *APPEND(functions->file_packages, functions->file_count) = intern_text(&functions->texts, path);
    }
    return functions->file_packages[id];
}

static struct frame find_function(struct python_functions *functions, const struct sampled_process *process,
                                  const char *package, struct symbol_function function)
{
    struct frame frame = listed_function_frame(functions->listed, process, MODULE_PYTHON, package, function);
    frame.kind = FRAME_PYTHON;
    return frame;
}

static uint32_t find_function_of_call(struct python_functions *functions,
                                      const struct sampled_process *process,
                                      const struct python_target *target, const struct python_call *call)
{
    const struct python_code *code = call->code;
    SCOPED(free_memory) char *own_name = python_data_text(&code->parts[CODE_NAME]);
    SCOPED(free_memory) char *file = python_data_text(&code->parts[CODE_FILE]);
    const char *package = find_package_of_file(functions, process, target, file, call->globals);
    SCOPED(free_memory) char *name = text_format("%s (%s)", own_name, path_base_name(file));
    SCOPED(free_memory)
    char *full_name =
        text_format("%s (%s:%u)", own_name, file + (path_base_name(package) - package), code->first_line);
    struct frame frame = find_function(
        functions, process, package, (struct symbol_function){name, full_name, file, code->first_line, true});
    return intern(&functions->frames, &frame, sizeof frame, NULL);
}

static void follow_generation(struct python_functions *functions)
{
    uint32_t generation = listed_functions_generation(functions->listed);
    if (generation == functions->generation)
        return;
    intern_clear(&functions->file_keys);
    intern_clear(&functions->texts);
    intern_clear(&functions->frames);
    free((void *)functions->file_packages);
    *functions = (struct python_functions){functions->listed, .generation = generation};
}

struct frame python_frame_of_call(struct python_functions *functions, const struct sampled_process *process,
                                  const struct python_target *target, const struct python_call *call)
{
    follow_generation(functions);
    if (!call->code->note || call->code->note >> 32 != functions->generation)
        call->code->note = (uint64_t)functions->generation << 32 |
                           (1 + find_function_of_call(functions, process, target, call));
    struct frame frame =
        *(const struct frame *)intern_key(&functions->frames, (uint32_t)call->code->note - 1);
    frame.address += listed_address(0, python_code_line(call->code, call->offset));
    return frame;
}

struct frame python_frame_of_built_in(struct python_functions *functions,
                                      const struct sampled_process *process, const char *name)
{
    return find_function(functions, process, BUILT_IN_MODULE,
                         (struct symbol_function){name, name, "", 0, true});
}
