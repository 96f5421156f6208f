/* An ELF file's headers, symbols, stubs and compressed sections, and the demangling of its names. */
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(close_fd) int fd = write_input(ROOT "/app", data, size);
    uint64_t code[ADDRESS_COUNT], variables[ADDRESS_COUNT];
    pick_addresses(fd, PF_X, code);
    pick_addresses(fd, PF_W, variables);
    SCOPED(intern_clear) struct intern_table texts = {0};
    SCOPED(destroy_binary) struct binary *binary = binary_in_root(fd, &texts);
    if (!binary)
        return 0;
    for (size_t i = 0; i < ADDRESS_COUNT; i++) {
        check_lookup(binary, QUERY_FUNCTION, code[i]);
        check_lookup(binary, QUERY_ALL, code[i]);
        check_lookup(binary, QUERY_VARIABLE, variables[i]);
    }
    unsigned char buffer[64];
    binary_read_code(binary, code[1], buffer, sizeof buffer);
    binary_advice(binary);
    return 0;
}
