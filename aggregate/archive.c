#include "aggregate/archive.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

void archive_attach(struct profile *profile, bool with_source)
{
    if (!profile->archive)
        profile->archive = NEW(struct archive);
    profile->archive->with_source |= with_source;
}

static void code_clear(struct archive_code *code)
{
    packed_clear(&code->bytes);
    packed_clear(&code->notes);
}

void archive_destroy(struct archive *archive)
{
    if (!archive)
        return;
    for (uint32_t id = 0; id < archive->code_count; id++)
        code_clear(&archive->code[id]);
    for (uint32_t id = 0; id < archive->source_count; id++)
        packed_clear(&archive->sources[id].text);
    free(archive->code);
    free(archive->sources);
    free(archive->origins);
    intern_clear(&archive->code_ids);
    intern_clear(&archive->source_ids);
    intern_clear(&archive->paths_tried);
    free(archive);
}

void archive_add_code(struct archive *archive, struct archive_code code)
{
    bool added;
    uint64_t key[] = {code.module, code.start};
    intern(&archive->code_ids, key, sizeof key, &added);
    if (added)
        *APPEND(archive->code, archive->code_count) = code;
    else
        code_clear(&code);
}

void archive_add_source(struct archive *archive, struct archive_source source)
{
    bool added;
    intern(&archive->source_ids, source.path, strlen(source.path), &added);
    if (added)
        *APPEND(archive->sources, archive->source_count) = source;
    else
        packed_clear(&source.text);
}

void archive_set_origin(struct archive *archive, uint32_t module, struct module_origin origin)
{
    while (archive->origin_count <= module)
        *APPEND(archive->origins, archive->origin_count) = (struct module_origin){0};
    if (!archive->origins[module].known)
        archive->origins[module] = origin;
}

const struct archive_code *archive_find_code(const struct archive *archive, uint32_t module, uint64_t start)
{
    uint64_t key[] = {module, start};
    uint32_t id = archive ? intern_find(&archive->code_ids, key, sizeof key) : NO_ID;
    return id == NO_ID ? NULL : &archive->code[id];
}

const struct archive_source *archive_find_source(const struct archive *archive, const char *path)
{
    uint32_t id = archive ? intern_find(&archive->source_ids, path, strlen(path)) : NO_ID;
    return id == NO_ID ? NULL : &archive->sources[id];
}

struct module_origin archive_origin(const struct archive *archive, uint32_t module)
{
    return archive && module < archive->origin_count ? archive->origins[module] : (struct module_origin){0};
}
