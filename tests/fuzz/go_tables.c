/* Go's function table, as naming and unwinding read it. */
#include "tests/fuzz/fuzzer.h"
#include "unwind/go_frames.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(close_fd) int fd = write_input(ROOT "/app", data, size);
    SCOPED(close_elf_file) struct elf_file *file = elf_file_load(dup(fd), "");
    SCOPED(free_memory) struct go_frames *frames = file ? go_frames_create(file) : NULL;
    uint64_t addresses[ADDRESS_COUNT];
    pick_addresses(fd, PF_X, addresses);
    SCOPED(intern_clear) struct intern_table texts = {0};
    SCOPED(destroy_binary) struct binary *binary = binary_in_root(fd, &texts);
    if (!binary)
        return 0;
    for (size_t i = 0; i < ADDRESS_COUNT; i++) {
        check_lookup(binary, QUERY_ALL, addresses[i]);
        struct go_frame frame;
        if (frames && i % 4 == 0 && go_frames_find(frames, addresses[i], &frame))
            require(frame.size >= 0);
    }
    binary_advice(binary);
    return 0;
}
