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
    free(archive->users);
    intern_clear(&archive->code_ids);
    intern_clear(&archive->source_ids);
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
    uint32_t id = intern(&archive->source_ids, source.path, strlen(source.path), &added);
    if (added)
        *APPEND(archive->sources, archive->source_count) = (struct archive_source){0};
    struct archive_source *kept = &archive->sources[id];
    if (!added && (kept->text.size || !source.text.size)) {
        packed_clear(&source.text);
        return;
    }
    packed_clear(&kept->text);
    *kept = source;
}

void archive_set_user(struct archive *archive, uint32_t module, uid_t user)
{
    while (archive->user_count <= module)
        *APPEND(archive->users, archive->user_count) = NO_ID;
    /* Where merged recordings disagree, any other user is safer than root. */
    if (archive->users[module] == NO_ID || archive->users[module] == 0)
        archive->users[module] = user;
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

uid_t archive_user(const struct archive *archive, uint32_t module)
{
    return archive && module < archive->user_count ? archive->users[module] : NO_ID;
}
