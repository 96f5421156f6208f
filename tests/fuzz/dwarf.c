/* Debug information. A second ELF file in the input serves as the .dwo file, the package and dwz's file. */
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *second = size > 0 ? memmem(data + 1, size - 1, ELFMAG, SELFMAG) : NULL;
    size_t first_size = second ? (size_t)(second - data) : size;
    SCOPED(close_fd) int fd = write_input(ROOT "/app", data, first_size);
    close(write_input(ROOT "/second.dwo", data + first_size, size - first_size));
    require(symlink("second.dwo", ROOT "/app.dwp") == 0 || errno == EEXIST);

    uint64_t addresses[ADDRESS_COUNT];
    pick_addresses(fd, PF_X, addresses);
    SCOPED(intern_clear) struct intern_table texts = {0};
    SCOPED(destroy_binary) struct binary *binary = binary_in_root(fd, &texts);
    if (!binary)
        return 0;
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        check_lookup(binary, QUERY_ALL, addresses[i]);
    binary_advice(binary);
    return 0;
}
