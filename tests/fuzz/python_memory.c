/* An interpreter's memory. The input is all of it, repeated at every address, so that no pointer leads
 * nowhere. */
#include "runtime/python/locks.h"
#include "runtime/python/python.h"
#include "runtime/python/stack.h"
#include "runtime/python/tasks.h"
#include "tests/fuzz/fuzzer.h"

enum { HEADER_BYTES = 16, DEPTH = 8, MOST_FRAMES = 256, MOST_READ_BYTES = 4 << 20 };

static size_t bytes_left;

static void read_input(const struct python_reader *reader, struct memory_piece *pieces, size_t count)
{
    const struct bytes *memory = reader->source;
    for (struct memory_piece *piece = pieces; piece < pieces + count; piece++) {
        struct bytes found = bytes_slice(*memory, piece->address % memory->size, piece->size);
        piece->is_read = found.size > 0 && found.size + HEADER_BYTES <= bytes_left;
        if (piece->is_read) {
            memcpy(piece->buffer, found.at, found.size);
            bytes_left -= found.size + HEADER_BYTES;
        }
    }
}

static void place_stack(const struct python_stack *stack, const uint8_t *choices)
{
    uint8_t roles[DEPTH];
    uint64_t sps[DEPTH];
    for (size_t i = 0; i < DEPTH; i++) {
        roles[i] = choices[i] % (NATIVE_EVALUATION + 1);
        sps[i] = i << 9;
    }
    struct placement placement =
        python_stack_place(stack, &(struct native_stack){roles, sps, DEPTH, choices[0] < 200});
    require(placement.native_depth <= DEPTH &&
            (stack->end == CHAIN_WHOLE || placement.outcome != PLACED_WHOLE));
    for (size_t i = 0; i < placement.count; i++) {
        const struct placed_call *placed = &placement.calls[i];
        require(placed->level <= placement.native_depth && (i == 0 || placed[-1].level <= placed->level));
        SCOPED(free_memory) char *file = python_data_text(&placed->call->code->parts[CODE_FILE]);
        SCOPED(free_memory) char *name = python_data_text(&placed->call->code->parts[CODE_NAME]);
        free(python_package_path(file, name));
        python_code_line(placed->call->code, placed->call->offset);
    }
    free(placement.calls);
}

/* `object` stands for whatever a dump would start from. */
static void read_waits(const struct python_reader *reader, uint64_t object)
{
    struct python_frame frame;
    struct python_lock lock;
    if (python_frame_read(reader, object, &frame) && python_lock_find(reader, &frame, object, &lock)) {
        SCOPED(free_memory) char *module = NULL;
        python_module_lock_owner(reader, &frame, lock.object, &module);
        python_joined_thread(reader, &frame, object);
        free(python_lock_global_name(reader, &frame, lock.object));
        free(python_lock_local_name(reader, &frame, lock.object));
    }
    struct python_task task;
    if (python_task_read(reader, object, &task))
        free(python_task_name(reader, &task));
    free(python_tasks_list(reader, 0, &(struct python_thread){.address = object}, 1, UINT64_MAX,
                           &(size_t){0}));
    free(python_set_items(reader, object, &(size_t){0}));
    python_unsigned(reader, object);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct code_cache *cache;
    if (size <= HEADER_BYTES)
        return 0;
    struct bytes memory = {.at = data + HEADER_BYTES, .size = size - HEADER_BYTES};
    struct python_runtime runtime = {.address = memory.size};
    if (!python_layout_find(data[0], memory, &runtime.layout))
        return 0;
    bytes_left = MOST_READ_BYTES;
    cache = cache ?: code_cache_create();
    struct python_reader reader = {&runtime, read_input, &memory, 0, 0};
    struct python_stack_request request = {
        .pthread = data[1], .most_frames = MOST_FRAMES, .most_new_codes = DEPTH};
    SCOPED(destroy_python_stack) struct python_stack *stack = python_stack_read(&reader, cache, &request);
    place_stack(stack, data + HEADER_BYTES - DEPTH);
    free(python_threads_list(&reader, &(size_t){0}));
    free(python_thread_name(&reader, python_thread_registry(&reader) ?: data[2] * 8, data[1]));
    read_waits(&reader, (uint64_t)data[3] * 8);
    return 0;
}
