/* Go's function table, as naming and unwinding read it. */
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(close_fd) int fd = write_input(ROOT "/app", data, size);
    SCOPED(close_elf_file) struct elf_file *file = elf_file_open(dup(fd));
    uint64_t addresses[ADDRESS_COUNT];
    pick_addresses(fd, PF_X, addresses);
    SCOPED(intern_clear) struct intern_table texts = {0};
    SCOPED(destroy_binary) struct binary *binary = binary_in_root(fd, &texts);
    if (!binary || !file)
        return 0;
    struct rule_reader *reader = rule_reader_create(file, runtime_open_rules);
    for (size_t i = 0; i < ADDRESS_COUNT; i++) {
        check_lookup(binary, QUERY_ALL, addresses[i]);
        if (i % 16 == 0)
            rule_reader_answer(reader, (struct rule_query){.position.pc = addresses[i]});
    }
    rule_reader_destroy(reader);
    binary_advice(binary);
    return 0;
}
