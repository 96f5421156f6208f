#include "runtime/python/frames.h"

#include "base/memory.h"

enum { LARGEST_FRAME = 128, WINDOW_BYTES = 4096, INSTRUCTION_BYTES = 2 };
enum { OWNED_BY_THREAD, OWNED_BY_GENERATOR, FIRST_ENTRY_OWNER = 3, LAST_OWNER = 4 };
/* From 3.14 on, a reference in a frame has flags in its lowest bits. */
enum { TAG_BITS = 3 };

static size_t frame_size(const struct python_layout *layout)
{
    return MIN(layout->minor >= 11 ? layout->frame_locals
                                   : MAX(layout->frame_state, layout->frame_instruction) + sizeof(int),
               LARGEST_FRAME);
}

static uint64_t owner_in(const struct python_layout *layout, struct bytes bytes)
{
    return layout->minor >= 11 ? bytes_number_at(bytes, layout->frame_owner, 1) : OWNED_BY_GENERATOR;
}

static bool is_entry_in(const struct python_layout *layout, struct bytes bytes)
{
    if (layout->minor >= 12)
        return owner_in(layout, bytes) >= FIRST_ENTRY_OWNER;
    /* The evaluation loop sets the depth of the frame's value stack to -1. */
    if (layout->minor == 10)
        return bytes_number_at(bytes, layout->frame_state, sizeof(int)) == UINT32_MAX;
    return bytes_number_at(bytes, layout->minor == 11 ? layout->frame_is_entry : layout->frame_state, 1);
}

static bool decode(const struct python_layout *layout, uint64_t address, struct bytes bytes,
                   struct python_frame *frame)
{
    uint64_t owner = owner_in(layout, bytes);
    bool is_marker = owner >= FIRST_ENTRY_OWNER;
    *frame = (struct python_frame){
        .address = address,
        .previous = word_in(bytes, layout->frame_previous),
        .globals = word_in(bytes, layout->frame_globals),
        .code = is_marker ? 0 : word_in(bytes, layout->frame_code) & ~(uint64_t)TAG_BITS,
        .instruction = bytes_number_at(bytes, layout->frame_instruction, layout->minor >= 11 ? 8 : 4),
        .bytecode_copy =
            layout->frame_bytecode_copy ? bytes_number_at(bytes, layout->frame_bytecode_copy, 4) : 0,
        .is_generator = layout->minor >= 11 && owner == OWNED_BY_GENERATOR,
        .is_entry = is_entry_in(layout, bytes),
    };
    return address % sizeof(uint64_t) == 0 && owner <= LAST_OWNER &&
           (is_marker ? layout->minor >= 12 : frame->code != 0);
}

bool python_frame_read(const struct python_reader *reader, uint64_t address, struct python_frame *frame)
{
    const struct python_layout *layout = &reader->runtime->layout;
    unsigned char buffer[LARGEST_FRAME];
    struct bytes bytes = {.at = buffer, .size = frame_size(layout)};
    return python_read(reader, address, buffer, bytes.size) && decode(layout, address, bytes, frame);
}

struct chain_reader {
    const struct python_reader *reader;
    struct python_frames frames;
    size_t most;
    uint64_t landmark; /* a frame that has been passed, which a loop would come back to */
    /* A page that has several frames. From 3.11 on, callers lie just before their callees. */
    uint64_t window_address;
    size_t window_size;
    unsigned char window[WINDOW_BYTES];
};

static bool read_frame(struct chain_reader *chain, uint64_t address, struct python_frame *frame)
{
    const struct python_layout *layout = &chain->reader->runtime->layout;
    size_t size = frame_size(layout);
    struct bytes bytes = bytes_slice((struct bytes){.at = chain->window, .size = chain->window_size},
                                     address - chain->window_address, size);
    if (bytes.size > 0)
        return decode(layout, address, bytes, frame);
    if (!python_frame_read(chain->reader, address, frame))
        return false;
    if (frame->code && !frame->is_generator && frame->previous / WINDOW_BYTES == address / WINDOW_BYTES) {
        chain->window_address = address - address % WINDOW_BYTES;
        chain->window_size = layout->minor >= 11 ? address % WINDOW_BYTES : WINDOW_BYTES;
        if (!python_read(chain->reader, chain->window_address, chain->window, chain->window_size))
            chain->window_size = 0;
    }
    return true;
}

/* Adds the frame at `*address`, and moves that on to its caller. */
static bool add_frame(struct chain_reader *chain, uint64_t *address)
{
    struct python_frames *frames = &chain->frames;
    struct python_frame frame;
    if (frames->count >= chain->most || *address == chain->landmark || !read_frame(chain, *address, &frame)) {
        frames->end = frames->count >= chain->most ? CHAIN_TOO_DEEP : CHAIN_BROKEN;
        return false;
    }
    *APPEND(frames->items, frames->count) = frame;
    if (powerof2(frames->count))
        chain->landmark = *address;
    *address = frame.previous;
    return true;
}

static void set_anchors(struct python_frames *frames, size_t first, uint64_t anchor)
{
    for (size_t i = first; i < frames->count; i++)
        frames->items[i].anchor = anchor;
}

/* 3.11: each call of the evaluation loop has a _PyCFrame on the native stack, which points to its innermost
 * frame. `is_entry` alone would mislead, since throw() links a generator's frame in without such a call. */
static void follow_cframes(struct chain_reader *chain, uint64_t cframe)
{
    const struct python_reader *reader = chain->reader;
    const struct python_layout *layout = &reader->runtime->layout;
    struct python_frames *frames = &chain->frames;
    for (uint64_t at = python_read_word(reader, cframe, layout->cframe_frame); at;) {
        uint64_t outer = python_read_word(reader, cframe, layout->cframe_previous);
        uint64_t end = python_read_word(reader, outer, layout->cframe_frame);
        size_t first = frames->count;
        while (at != end && add_frame(chain, &at))
            continue;
        if (frames->end == CHAIN_WHOLE &&
            (frames->count == first || !frames->items[frames->count - 1].is_entry))
            frames->end = CHAIN_BROKEN;
        if (frames->end == CHAIN_BROKEN)
            frames->count = first;
        set_anchors(frames, first, cframe);
        if (frames->end != CHAIN_WHOLE)
            return;
        cframe = outer;
    }
}

/* From 3.12 on, each call of the evaluation loop adds a frame that lies on the native stack. */
static void follow_markers(struct chain_reader *chain, uint64_t at)
{
    struct python_frames *frames = &chain->frames;
    size_t first = 0;
    for (uint64_t address = at; at && add_frame(chain, &at); address = at)
        if (frames->items[frames->count - 1].is_entry) {
            set_anchors(frames, first, address);
            first = frames->count;
        }
    if (frames->end != CHAIN_TOO_DEEP && first < frames->count) {
        frames->end = CHAIN_BROKEN;
        frames->count = first;
    }
}

struct python_frames python_frames_list(const struct python_reader *reader,
                                        const struct python_thread *thread, size_t most)
{
    const struct python_layout *layout = &reader->runtime->layout;
    struct chain_reader chain = {.reader = reader, .most = most};
    if (layout->minor >= 12)
        follow_markers(&chain, layout->minor == 12
                                   ? python_read_word(reader, thread->frame, layout->cframe_frame)
                                   : thread->frame);
    else if (layout->minor == 11)
        follow_cframes(&chain, thread->frame);
    else
        for (uint64_t at = thread->frame; at && add_frame(&chain, &at);)
            continue;
    return chain.frames;
}

uint64_t python_bytecode_slot(const struct python_frame *frame, uint64_t copies)
{
    /* The array's length comes first. */
    return copies + (1 + (uint64_t)frame->bytecode_copy) * sizeof(uint64_t);
}

static uint64_t find_bytecode(const struct python_reader *reader, const struct python_frame *frame)
{
    const struct python_layout *layout = &reader->runtime->layout;
    if (!frame->bytecode_copy)
        return frame->code + layout->code_bytecode;
    uint64_t copies = python_read_word(reader, frame->code, layout->code_bytecode_copies);
    return python_read_word(reader, python_bytecode_slot(frame, copies), 0);
}

enum frame_progress python_frame_offset(const struct python_reader *reader, const struct python_frame *frame,
                                        const struct python_code *code, uint64_t bytecode, uint64_t *offset)
{
    unsigned minor = reader->runtime->layout.minor;
    int64_t at = minor >= 11 ? (int64_t)(frame->instruction - (bytecode ?: find_bytecode(reader, frame)))
                             : (int64_t)(int32_t)frame->instruction * (minor == 10 ? INSTRUCTION_BYTES : 1);
    /* Up to 3.12, a frame that has not begun points before its first instruction. */
    if (at < -INSTRUCTION_BYTES || at >= (int64_t)code->size)
        return FRAME_IS_WRONG;
    *offset = (uint64_t)MAX(at, 0);
    return minor >= 11 && !frame->is_generator && at < (int64_t)code->first_traceable ? FRAME_IS_SET_UP
                                                                                      : FRAME_RUNS;
}

uint64_t python_frame_local_at(const struct python_reader *reader, const struct python_frame *frame,
                               size_t index)
{
    const struct python_layout *layout = &reader->runtime->layout;
    uint64_t object =
        python_read_word(reader, frame->address + layout->frame_locals, (int64_t)(index * sizeof object));
    object &= ~(uint64_t)TAG_BITS;
    return python_type_is(reader, object, "cell") ? python_read_word(reader, object, layout->object_size)
                                                  : object;
}

uint64_t python_frame_local(const struct python_reader *reader, const struct python_frame *frame,
                            const struct python_code *code, const char *name)
{
    size_t count, index = 0;
    SCOPED(free_memory) uint64_t *names = python_tuple_items(reader, code->local_names, &count);
    while (index < count && !python_string_is(reader, names[index], name))
        index++;
    return index < count ? python_frame_local_at(reader, frame, index) : 0;
}
