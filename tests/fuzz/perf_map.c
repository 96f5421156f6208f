/* A perf map that grows, and the spellings of its names. */
#include "tests/fuzz/fuzzer.h"

static void look_up_each_line(struct name_source *map, const uint8_t *data, size_t size)
{
    SCOPED(free_memory) char *text = memcpy(allocate(size + 1, 1), data, size);
    for (char *rest = text; rest;) {
        uint64_t address = strtoull(strsep(&rest, "\n"), NULL, 16);
        SCOPED(place_list_clear) struct place_list places = {0};
        map->lookup(map, address, &places);
        check_places(&places, address);
        /* As a sample sees it that came before the map. */
        struct map_stamp stamp = map->simplify_stamp(map, address, (struct map_stamp){0});
        SCOPED(place_list_clear) struct place_list earlier = {0};
        map->lookup_at(map, address, &stamp, &earlier);
        require(earlier.count <= 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    close(write_input(ROOT "/tmp/perf-1.map", data, size / 2));
    SCOPED(intern_clear) struct intern_table texts = {0};
    struct module_file file = module_in_root(-1);
    struct name_source *map = runtime_open_names(&(struct name_source_input){&file, .texts = &texts});
    map->advice(map);
    close(write_input(ROOT "/tmp/perf-1.map", data, size));
    look_up_each_line(map, data, size);
    map->advice(map);
    map->destroy(map);
    return 0;
}
