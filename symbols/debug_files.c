#include "symbols/debug_files.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/debuginfod.h"
#include "symbols/worker/progress.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <stdarg.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

enum worth { WORTH_NOTHING, WORTH_KEEPING, WORTH_STOPPING };

/* One search. It ends at the first file that is worth stopping for. */
struct hunt {
    struct debug_finder *finder;
    enum worth (*appraise)(const struct hunt *hunt, struct elf_file *file);
    struct bytes build_id;
    const char *link; /* the name in .gnu_debuglink, or NULL */
    uint32_t checksum;
    split_file_test *test;
    void *context;

    struct elf_file *best;
    enum worth best_worth;
};

void debug_finder_clear(struct debug_finder *finder)
{
    close_fd(&finder->root_fd);
    free(finder->module_path);
    free(finder->found_in_folder);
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

/* Takes over `fd`, which may be -1. Tells whether the file is the best so far. */
static bool consider(struct hunt *hunt, int fd, const char *path)
{
    SCOPED(close_elf_file) struct elf_file *file = elf_file_load(fd, path);
    if (file)
        progress_note_file_size(file->contents.size);
    enum worth worth = file ? hunt->appraise(hunt, file) : WORTH_NOTHING;
    if (worth <= hunt->best_worth)
        return false;
    elf_file_close(hunt->best);
    hunt->best = TAKE(file);
    hunt->best_worth = worth;
    return true;
}

PRINTF_LIKE(3) static void try_path(struct hunt *hunt, int root_fd, const char *format, ...)
{
    if (hunt->best_worth == WORTH_STOPPING || root_fd == -1)
        return;
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    progress_set_candidate(path);
    if (length < (int)sizeof path && consider(hunt, file_open_regular(root_fd, path), path) && !hunt->test) {
        free(hunt->finder->found_in_folder);
        hunt->finder->found_in_folder = folder_of(path);
    }
    progress_set_candidate("");
}

/* A recording has no target any more: its paths are tried on this machine. */
static int target_root(const struct debug_finder *finder)
{
    return finder->root_fd >= 0 ? finder->root_fd : AT_FDCWD;
}

static bool can_climb(const char *path)
{
    return strstr(path, "/../") || text_starts_with(path, "../");
}

/* Tries `path` below each folder of debug files: the user's, the target's, and this machine's. */
static void try_in_debug_folders(struct hunt *hunt, const char *path)
{
    const struct symbol_search *search = hunt->finder->search;
    if (can_climb(path))
        return;
    for (size_t i = 0; i < search->debug_dir_count; i++)
        try_path(hunt, AT_FDCWD, "%s/%s", search->debug_dirs[i], path);
    try_path(hunt, hunt->finder->root_fd, SYSTEM_DEBUG_FOLDER "/%s", path);
    try_path(hunt, AT_FDCWD, SYSTEM_DEBUG_FOLDER "/%s", path);
}

static void try_by_build_id(struct hunt *hunt, const char *ending)
{
    if (hunt->build_id.size == 0)
        return;
    SCOPED(free_memory) char *hex = build_id_to_hex(hunt->build_id);
    SCOPED(free_memory) char *path = text_format(".build-id/%.2s/%s%s", hex, hex + 2, ending);
    try_in_debug_folders(hunt, path);
}

/* Where people and packages put a file of that name that belongs to the module. */
static void try_by_name(struct hunt *hunt, const char *name, const char *ending)
{
    SCOPED(free_memory) char *folder = folder_of(hunt->finder->module_path);
    SCOPED(free_memory) char *path = text_format("%s/%s%s", folder, name, ending);
    try_in_debug_folders(hunt, path_base_name(path));
    try_path(hunt, target_root(hunt->finder), "%s", path);
    try_path(hunt, target_root(hunt->finder), "%s/.debug/%s", folder, path_base_name(path));
    try_in_debug_folders(hunt, path);
}

static void try_server(struct hunt *hunt, enum debuginfod_kind kind)
{
    if (!hunt->finder->may_download || hunt->build_id.size == 0 || hunt->best_worth == WORTH_STOPPING)
        return;
    progress_set_downloading(true);
    int fd = debuginfod_fetch(kind, hunt->build_id);
    progress_set_downloading(false);
    consider(hunt, fd, "the file from debuginfod");
}

static bool is_same_build(const struct hunt *hunt, const struct elf_file *file)
{
    if (hunt->build_id.size > 0)
        return bytes_equal(file->build_id, hunt->build_id);
    return hunt->link && libdeflate_crc32(0, file->contents.at, file->contents.size) == hunt->checksum;
}

static enum worth appraise_debug_file(const struct hunt *hunt, struct elf_file *file)
{
    enum worth worth = elf_file_section_of_type(file, SHT_SYMTAB) ? WORTH_KEEPING : WORTH_NOTHING;
    if (has_debug_info(file))
        worth = WORTH_STOPPING;
    return worth > hunt->best_worth && is_same_build(hunt, file) ? worth : WORTH_NOTHING;
}

/* A file name, padding to four bytes, and a CRC-32. */
static void read_debug_link(struct hunt *hunt, const struct elf_file *binary)
{
    const struct elf_section *section = elf_file_section(binary, ".gnu_debuglink");
    const char *name = section ? bytes_string_at(section->stored, 0) : NULL;
    if (name) {
        hunt->link = path_base_name(name);
        hunt->checksum =
            bytes_number_at(section->stored, roundup(strlen(name) + 1, 4), sizeof hunt->checksum);
    }
}

static void try_debug_files(struct hunt *hunt)
{
    const char *name = path_base_name(hunt->finder->module_path);
    try_by_build_id(hunt, ".debug");
    if (hunt->link)
        try_by_name(hunt, hunt->link, "");
    if (hunt->build_id.size > 0) {
        try_by_name(hunt, name, ".debug");
        try_by_name(hunt, name, "");
    }
    try_server(hunt, DEBUGINFOD_DEBUG_FILE);
}

struct elf_file *find_debug_file(struct debug_finder *finder, const struct elf_file *binary)
{
    struct hunt hunt = {finder, appraise_debug_file, .build_id = binary->build_id};
    read_debug_link(&hunt, binary);
    try_debug_files(&hunt);
    return hunt.best;
}

static enum worth appraise_by_build_id(const struct hunt *hunt, struct elf_file *file)
{
    return is_same_build(hunt, file) ? WORTH_STOPPING : WORTH_NOTHING;
}

struct elf_file *find_shared_debug_file(struct debug_finder *finder, struct bytes link)
{
    const char *path = bytes_text(&link), *below_debug_folder = strstr(path, ".dwz/");
    struct hunt hunt = {finder, appraise_by_build_id, .build_id = bytes_slice(link, 0, link.size)};
    try_by_build_id(&hunt, ".debug");
    if (below_debug_folder)
        try_in_debug_folders(&hunt, below_debug_folder);
    if (path[0] == '/')
        try_path(&hunt, target_root(finder), "%s", path);
    SCOPED(free_memory)
    char *folder =
        finder->found_in_folder ? text_copy(finder->found_in_folder) : folder_of(finder->module_path);
    try_path(&hunt, target_root(finder), "%s/%s", folder, path);
    try_by_name(&hunt, path_base_name(path), "");
    try_server(&hunt, DEBUGINFOD_DEBUG_FILE);
    return hunt.best;
}

struct elf_file *find_binary(struct debug_finder *finder, struct bytes build_id)
{
    struct hunt hunt = {finder, appraise_by_build_id, .build_id = build_id};
    try_by_name(&hunt, path_base_name(finder->module_path), "");
    try_by_build_id(&hunt, "");
    try_server(&hunt, DEBUGINFOD_EXECUTABLE);
    try_debug_files(&hunt);
    return hunt.best;
}

static enum worth appraise_split_file(const struct hunt *hunt, struct elf_file *file)
{
    return hunt->test(hunt->context, file) ? WORTH_STOPPING : WORTH_NOTHING;
}

struct elf_file *find_split_file(struct debug_finder *finder, const char *path, split_file_test *test,
                                 void *context)
{
    struct hunt hunt = {finder, appraise_split_file, .test = test, .context = context};
    try_path(&hunt, target_root(finder), "%s", path);
    try_by_name(&hunt, path_base_name(path), "");
    return hunt.best;
}
