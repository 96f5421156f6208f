#include "symbols/debug_files.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "elf/build_id_note.h"
#include "symbols/debuginfod.h"
#include "symbols/worker/progress.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <stdarg.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

enum rating { RATING_USELESS, RATING_SYMBOLS_ONLY, RATING_COMPLETE };

/* Keeps the best file so far, and ends at the first one that is rated complete. */
struct file_search {
    struct debug_finder *finder;
    enum rating (*rate)(const struct file_search *search, struct elf_file *file);
    struct bytes build_id;
    struct bytes start; /* of the wanted file */
    const char *link;   /* the name in .gnu_debuglink, or NULL */
    uint32_t checksum;
    split_file_test *test;
    void *context;

    struct elf_file *best;
    enum rating best_rating;
    bool notes_failures; /* in the finder */
};

void debug_finder_clear(struct debug_finder *finder)
{
    close_fd(&finder->root_fd);
    free(finder->module_path);
    free(finder->found_in_folder);
    free(finder->other_build);
    free(finder->denied);
}

bool has_debug_info(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

static char *folder_of(const char *path)
{
    size_t length = path_base_name(path) - path;
    return length > 0 ? text_format("%.*s", (int)length - 1, path) : text_copy(".");
}

static void note_failure(const struct file_search *search, char **first_path, const char *path)
{
    if (search->notes_failures && !*first_path)
        *first_path = text_copy(path);
}

/* Takes over `fd`, which may be -1. Tells whether the file is the best so far. */
static bool consider(struct file_search *search, int fd, const char *path)
{
    SCOPED(close_elf_file) struct elf_file *file = elf_file_load(fd, path);
    if (file)
        naming_note_file_size(file->contents.size);
    enum rating rating = file ? search->rate(search, file) : RATING_USELESS;
    if (rating <= search->best_rating)
        return false;
    elf_file_close(search->best);
    search->best = TAKE(file);
    search->best_rating = rating;
    return true;
}

PRINTF_LIKE(3) static void try_path(struct file_search *search, int root_fd, const char *format, ...)
{
    if (search->best_rating == RATING_COMPLETE || root_fd == -1)
        return;
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof path)
        return;
    naming_set_candidate(path);
    int fd = file_open_regular(root_fd, path);
    if (fd < 0 && errno == EACCES)
        note_failure(search, &search->finder->denied, path);
    if (consider(search, fd, path) && !search->test) {
        free(search->finder->found_in_folder);
        search->finder->found_in_folder = folder_of(path);
    }
    naming_set_candidate("");
}

/* For a recording there is no target, so its paths are tried on this machine. */
static int target_root(const struct debug_finder *finder)
{
    return finder->root_fd >= 0 ? finder->root_fd : AT_FDCWD;
}

static bool can_climb(const char *path)
{
    return strstr(path, "/../") || text_starts_with(path, "../");
}

/* Tries `path` below each folder of debug files: the user's, the target's, and this machine's. */
static void try_in_debug_folders(struct file_search *search, const char *path)
{
    const struct symbol_search *options = search->finder->search;
    if (can_climb(path))
        return;
    for (size_t i = 0; i < options->debug_dir_count; i++)
        try_path(search, AT_FDCWD, "%s/%s", options->debug_dirs[i], path);
    try_path(search, search->finder->root_fd, SYSTEM_DEBUG_FOLDER "/%s", path);
    try_path(search, AT_FDCWD, SYSTEM_DEBUG_FOLDER "/%s", path);
}

static void try_by_build_id(struct file_search *search, const char *ending)
{
    if (search->build_id.size == 0)
        return;
    SCOPED(free_memory) char *hex = build_id_to_hex(search->build_id);
    SCOPED(free_memory) char *path = text_format(".build-id/%.2s/%s%s", hex, hex + 2, ending);
    try_in_debug_folders(search, path);
}

/* Where people and packages put a file of that name that belongs to the module. */
static void try_by_name(struct file_search *search, const char *name, const char *ending)
{
    SCOPED(free_memory) char *folder = folder_of(search->finder->module_path);
    SCOPED(free_memory) char *path = text_format("%s/%s%s", folder, name, ending);
    try_in_debug_folders(search, path_base_name(path));
    try_path(search, target_root(search->finder), "%s", path);
    try_path(search, target_root(search->finder), "%s/.debug/%s", folder, path_base_name(path));
    try_in_debug_folders(search, path);
}

static void try_server(struct file_search *search, enum debuginfod_kind kind)
{
    if (!search->finder->may_download || search->build_id.size == 0 || search->best_rating == RATING_COMPLETE)
        return;
    naming_set_downloading(true);
    int fd = debuginfod_fetch(kind, search->build_id);
    naming_set_downloading(false);
    if (search->notes_failures)
        search->finder->download_error = fd < 0 ? -fd : ENOENT;
    consider(search, MAX(fd, -1), "the file from debuginfod");
}

static bool is_same_build(const struct file_search *search, const struct elf_file *file)
{
    if (search->build_id.size > 0)
        return bytes_equal(file->build_id, search->build_id);
    return search->link && libdeflate_crc32(0, file->contents.at, file->contents.size) == search->checksum;
}

static enum rating rate_debug_file(const struct file_search *search, struct elf_file *file)
{
    enum rating rating = elf_file_section_of_type(file, SHT_SYMTAB) ? RATING_SYMBOLS_ONLY : RATING_USELESS;
    if (has_debug_info(file))
        rating = RATING_COMPLETE;
    if (rating <= search->best_rating)
        return RATING_USELESS;
    if (is_same_build(search, file))
        return rating;
    note_failure(search, &search->finder->other_build, file->path);
    return RATING_USELESS;
}

/* A file name, padding to four bytes, and a CRC-32. */
static void read_debug_link(struct file_search *search, const struct elf_file *binary)
{
    const struct elf_section *section = elf_file_section(binary, ".gnu_debuglink");
    const char *name = section ? bytes_string_at(section->stored, 0) : NULL;
    if (name) {
        search->link = path_base_name(name);
        search->checksum =
            bytes_number_at(section->stored, roundup(strlen(name) + 1, 4), sizeof search->checksum);
    }
}

static void try_debug_files(struct file_search *search)
{
    const char *name = path_base_name(search->finder->module_path);
    try_by_build_id(search, ".debug");
    if (search->link)
        try_by_name(search, search->link, "");
    if (search->build_id.size > 0) {
        try_by_name(search, name, ".debug");
        try_by_name(search, name, "");
    }
    try_server(search, DEBUGINFOD_DEBUG_FILE);
}

struct elf_file *find_debug_file(struct debug_finder *finder, const struct elf_file *binary)
{
    struct file_search search = {finder, rate_debug_file, .build_id = binary->build_id,
                                 .notes_failures = true};
    read_debug_link(&search, binary);
    try_debug_files(&search);
    return search.best;
}

static enum rating rate_by_build_id(const struct file_search *search, struct elf_file *file)
{
    return is_same_build(search, file) ? RATING_COMPLETE : RATING_USELESS;
}

struct elf_file *find_dwz_file(struct debug_finder *finder, struct bytes link)
{
    const char *path = bytes_text(&link), *below_debug_folder = strstr(path, ".dwz/");
    struct file_search search = {finder, rate_by_build_id, .build_id = bytes_slice(link, 0, link.size)};
    try_by_build_id(&search, ".debug");
    if (below_debug_folder)
        try_in_debug_folders(&search, below_debug_folder);
    if (path[0] == '/')
        try_path(&search, target_root(finder), "%s", path);
    SCOPED(free_memory)
    char *folder =
        finder->found_in_folder ? text_copy(finder->found_in_folder) : folder_of(finder->module_path);
    try_path(&search, target_root(finder), "%s/%s", folder, path);
    try_by_name(&search, path_base_name(path), "");
    try_server(&search, DEBUGINFOD_DEBUG_FILE);
    return search.best;
}

static void try_binaries(struct file_search *search)
{
    try_by_name(search, path_base_name(search->finder->module_path), "");
    try_by_build_id(search, "");
    try_server(search, DEBUGINFOD_EXECUTABLE);
}

struct elf_file *find_binary(struct debug_finder *finder, struct bytes build_id)
{
    struct file_search search = {finder, rate_by_build_id, .build_id = build_id};
    try_binaries(&search);
    try_debug_files(&search);
    return search.best;
}

static enum rating rate_by_start(const struct file_search *search, struct elf_file *file)
{
    struct bytes start = bytes_slice(file->contents, 0, MIN(file->contents.size, MAX_SIGNATURE_BYTES));
    if (file->is_debug_only)
        return RATING_USELESS;
    if (elf_starts_match(search->start, start))
        return RATING_COMPLETE;
    note_failure(search, &search->finder->other_build, file->path);
    return RATING_USELESS;
}

struct elf_file *find_binary_by_start(struct debug_finder *finder, struct bytes start)
{
    struct bytes build_id = elf_start_build_id(start);
    struct file_search search = {
        finder, rate_by_start, .build_id = build_id.size <= MAX_BUILD_ID_BYTES ? build_id : (struct bytes){0},
        .start = start, .notes_failures = true};
    try_binaries(&search);
    return search.best;
}

static enum rating rate_split_file(const struct file_search *search, struct elf_file *file)
{
    return search->test(search->context, file) ? RATING_COMPLETE : RATING_USELESS;
}

struct elf_file *find_split_file(struct debug_finder *finder, const char *path, split_file_test *test,
                                 void *context)
{
    struct file_search search = {finder, rate_split_file, .test = test, .context = context};
    try_path(&search, target_root(finder), "%s", path);
    try_by_name(&search, path_base_name(path), "");
    return search.best;
}
