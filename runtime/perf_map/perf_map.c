/* Names for a JIT's code, as they were at the time of a sample.
 *
 * A perf map has no times. But a runtime lists code before it runs it, so the name at a sample is that of the
 * last line that the file then had. Where the writer has shown that it lists code late, a line that follows
 * may be the true one too, and a name is given only if all of those agree. */
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/perf_map/jit_names.h"
#include "runtime/perf_map/map_file.h"
#include "runtime/runtime.h"

/* The last line for `address` in (after, until] ends at `found`, which is `after` where there is none. */
struct line_search {
    uint64_t address, after, until, found;
};

struct perf_map {
    struct name_source source;
    struct map_file file;
    /* The latest, by address. Each change of the map would otherwise search all its neighbours' lines again.
     */
    struct line_search searches[509];
    uint32_t last_program;
    bool ran_before_lines; /* generated code was sampled while the map was empty */
    bool met_stale_map, missed_address, met_doubt;
};

/* A stamp as positions in the file. Only lines after `floor` are about the code that was sampled. */
struct stamp_range {
    const struct map_edition *before_edition, *after_edition;
    uint64_t floor, before, after;
};

/* The edition that tells what was true in `state`, or NULL. A snapshot that was written over before we could
 * read it is as good as never taken, so `state` then becomes the one before. */
static const struct map_edition *find_edition(const struct map_file *file, struct map_state *state)
{
    const struct map_edition *edition = map_file_edition(file, *state);
    if (edition || !file->is_snapshot || map_state_equal(*state, UNKNOWN_MAP_STATE))
        return edition;
    edition = map_file_last_edition(file);
    while (edition->last.modified_ns > state->modified_ns)
        edition--;
    *state = edition->last;
    return edition;
}

/* False if the file was written over before we could read it, or was too large. */
static bool find_range(const struct map_file *file, struct map_stamp stamp, struct stamp_range *range)
{
    const struct map_edition *before = find_edition(file, &stamp.before),
                             *after = find_edition(file, &stamp.after),
                             *stale = map_file_edition(file, stamp.stale);
    if (!before || !after || after->position + stamp.after.size > file->unread_from)
        return false;
    uint64_t floor = MAX(before->position, stale && stale >= before ? stale->position + stamp.stale.size : 0);
    *range = (struct stamp_range){before, after, floor, before->position + stamp.before.size,
                                  after->position + stamp.after.size};
    return true;
}

/* The earliest state of `edition` in which `address` has the same line as at `position`. */
static struct map_state earliest_state(struct perf_map *map, const struct map_edition *edition,
                                       uint64_t address, uint64_t position)
{
    struct line_search *search = &map->searches[address % COUNT_OF(map->searches)];
    if (search->address != address || search->after != edition->position || search->found > position)
        *search = (struct line_search){address, edition->position, edition->position, edition->position};
    if (search->until < position) {
        const struct map_line *line = map_lines_last(&map->file.lines, address, search->until, position);
        search->found = line ? line->position : search->found;
        search->until = position;
    }
    return (struct map_state){edition->first.modified_ns, search->found - edition->position};
}

static struct map_stamp simplify_stamp(struct name_source *source, uint64_t address, struct map_stamp stamp)
{
    struct perf_map *map = (struct perf_map *)source;
    struct stamp_range range;
    map->last_program = MAX(map->last_program, stamp.program);
    if (!find_range(&map->file, stamp, &range))
        return UNKNOWN_MAP_STAMP;
    map->ran_before_lines |= range.after <= range.floor && !stamp.is_forked;
    map->met_stale_map = stamp.stale.size > 0 && map_state_equal(stamp.stale, stamp.after);
    stamp.before = earliest_state(map, range.before_edition, address, range.before);
    stamp.after = earliest_state(map, range.after_edition, address, range.after);
    return stamp;
}

static bool is_written_late(const struct perf_map *map)
{
    return map->ran_before_lines || map->file.is_buffered || map->file.is_snapshot;
}

/* Otherwise, a later line is about code that has taken the place of unlisted code, such as a parent's or that
 * of a program that has since called exec. */
static bool may_be_listed_later(const struct perf_map *map, const struct map_stamp *stamp)
{
    return (is_written_late(map) || !stamp->before.modified_ns) && !stamp->is_forked &&
           stamp->program == map->last_program;
}

/* Whether all lines for `address` in (after, until] have that name. */
static bool lines_agree(const struct map_lines *lines, uint64_t address, const char *name, uint64_t after,
                        uint64_t until)
{
    for (const struct map_line *line; (line = map_lines_last(lines, address, after, until));
         until = line->position - 1)
        if (line->name != name)
            return false;
    return true;
}

static bool look_up_at(struct name_source *source, uint64_t address, const struct map_stamp *stamp,
                       struct place_list *places)
{
    struct perf_map *map = (struct perf_map *)source;
    const struct map_lines *lines = &map->file.lines;
    struct stamp_range range;
    if (!find_range(&map->file, *stamp, &range)) {
        map->met_doubt |= lines->count > 0;
        return false;
    }
    uint64_t until = is_written_late(map)
                         ? map_edition_end(MIN(range.after_edition + 1, map_file_last_edition(&map->file)))
                         : range.after;
    const struct map_line *line = map_lines_last(lines, address, range.floor, range.before);
    if (!line && may_be_listed_later(map, stamp))
        line = map_lines_last(lines, address, range.floor, until);
    map->missed_address |= !line;
    if (!line)
        return false;
    struct symbol_place *place = APPEND(places->items, places->count);
    *place = (struct symbol_place){0};
    if (!lines_agree(lines, address, line->name, MAX(range.floor, range.before), until)) {
        map->met_doubt = true;
        return true;
    }
    struct symbol_function function = function_from_jit_name(map->file.texts, line->name);
    *place = (struct symbol_place){function, function.file, function.line};
    places->start = line->start;
    places->end = line->end;
    return true;
}

static void refresh(struct name_source *source)
{
    map_file_refresh(&((struct perf_map *)source)->file);
}

static bool look_up_now(struct name_source *source, uint64_t address, struct place_list *places)
{
    refresh(source);
    struct map_state now = map_file_last_edition(&((struct perf_map *)source)->file)->last;
    return look_up_at(source, address, &(struct map_stamp){.before = now, .after = now}, places);
}

static const char *advise(struct name_source *source)
{
    const struct perf_map *map = (struct perf_map *)source;
    const struct map_file *file = &map->file;
    refresh(source);
    if (file->unread_from != UINT64_MAX)
        return "its perf map has grown too large to be read";
    if (file->lines.count > 0 && !map->met_stale_map)
        return map->met_doubt ? "some addresses were reused, and the perf map does not tell when"
               : map->missed_address
                   ? "some code is not in the perf map; for Java, run `jcmd PID Compiler.perfmap` again"
                   : NULL;
    SCOPED(free_memory)
    char *advice =
        file->is_foreign
            ? text_format("%s is not used, since it belongs to neither the process's user nor root",
                          file->path)
        : file->open_error == EINVAL || file->open_error == EISDIR
            ? text_format("%s is not used, since it is not a regular file", file->path)
        : file->open_error && file->open_error != ENOENT
            ? text_format("%s cannot be opened: %s", file->path, strerror(file->open_error))
        : map->met_stale_map
            ? text_format("%s is not used, since it is older than the program", file->path)
            : text_format(
                  "its runtime has put no names in %s; start Node with --perf-basic-prof "
                  "--interpreted-frames-native-stack, .NET with DOTNET_PerfMapEnabled=3, or Java with "
                  "-XX:+PreserveFramePointer and run `jcmd PID Compiler.perfmap`",
                  file->path);
    return intern_text(file->texts, advice);
}

static void destroy(struct name_source *source)
{
    map_file_close(&((struct perf_map *)source)->file);
    free(source);
}

static struct name_source *open_names(const struct name_source_input *module)
{
    if (module->file->kind != MODULE_ANONYMOUS)
        return NULL;
    struct perf_map *map = NEW(struct perf_map);
    map->source = (struct name_source){look_up_now, advise,     destroy,
                                       refresh,     look_up_at, .simplify_stamp = simplify_stamp};
    map_file_open(&map->file, module->file, module->texts);
    return &map->source;
}

const struct runtime perf_map_runtime = {.open_names = open_names};
