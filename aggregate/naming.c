#include "aggregate/naming.h"

#include "aggregate/archive.h"
#include "base/memory.h"
#include "base/scope.h"

static void set_names(struct profile *profile, uint32_t id, const struct symbol_answer *answer)
{
    SCOPED(free_memory) struct place *places = allocate(answer->place_count, sizeof *places);
    for (size_t i = 0; i < answer->place_count; i++) {
        const struct symbol_place *place = &answer->places[i];
        struct profile_function function = {
            .module = profile->locations[id].module,
            .name = place->function.name,
            .full_name = place->function.full_name,
            .file = place->function.file,
            .line = place->function.line,
            .named = place->function.named,
        };
        places[i] = (struct place){profile_add_function(profile, function), place->line, place->file};
    }
    profile_set_places(profile, id, places, answer->place_count);
}

static void keep_code(struct archive *archive, const struct location *location, struct symbols *symbols)
{
    uint64_t size = location->end - location->start;
    if (size > ARCHIVE_CODE_LIMIT || archive_find_code(archive, location->module, location->start))
        return;
    SCOPED(free_memory) unsigned char *bytes = reallocate(NULL, size, 1);
    size = symbols_read_code(symbols, location->start, bytes, size);
    if (size)
        archive_add_code(archive, (struct archive_code){
                                      location->module, location->start, packed_create(bytes, size), {0}});
}

void profile_name_location(struct profile *profile, uint32_t id, struct symbols *symbols)
{
    struct location *location = &profile->locations[id];
    struct symbol_answer answer = symbols_lookup(symbols, location->address);
    set_names(profile, id, &answer);
    location->start = answer.start;
    location->end = answer.end;
    if (profile->archive)
        keep_code(profile->archive, location, symbols);
}
