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
    struct symbols *symbols = symbols_in_root(fd);
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        check_lookup(symbols, addresses[i]);
    symbols_advice(symbols);
    symbols_destroy(symbols);
    return 0;
}
