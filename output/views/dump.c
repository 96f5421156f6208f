#include "output/view.h"

static const struct column columns[] = {{.key = "line", .kind = COLUMN_NAME}, {0}};

static bool fill(struct table *table, const struct view_request *request, struct error *err)
{
    (void)err;
    const char *dump = request->selection->profile->run.dump;
    table->ordered = true;
    for (const char *line = dump, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        if (request->for_people)
            table_title(table, "%.*s", (int)(end - line), line);
        else
            table_add(table, &(struct row){.name = table_text(table, "%.*s", (int)(end - line), line)});
    }
    if (!*dump)
        table_note(table, "There is no dump here. `stakeout dump -o FILE` keeps one, and so does `watch` at "
                          "a trigger, if the target lives.");
    return true;
}

const struct view dump_view = {
    .name = "dump",
    .description = "the dump that `stakeout dump` or `watch` kept",
    .columns = columns,
    .fill = fill,
};
