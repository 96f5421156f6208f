/* An ELF file's headers, symbols, stubs and compressed sections, and the demangling of its names. */
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(close_fd) int fd = write_input(ROOT "/app", data, size);
    uint64_t code[ADDRESS_COUNT], variables[ADDRESS_COUNT];
    pick_addresses(fd, PF_X, code);
    pick_addresses(fd, PF_W, variables);
    struct symbols *symbols = symbols_in_root(fd);
    for (size_t i = 0; i < ADDRESS_COUNT; i++) {
        symbols_function_name(symbols, code[i]);
        check_lookup(symbols, code[i]);
        symbols_variable_name(symbols, variables[i], &(uint64_t){0});
    }
    unsigned char buffer[64];
    symbols_read_code(symbols, code[1], buffer, sizeof buffer);
    symbols_advice(symbols);
    symbols_destroy(symbols);
    return 0;
}
