#include "symbols/advice.h"

#include "base/text.h"
#include "symbols/read_error.h"

#include <string.h>

#define OR_A_COPY ", or use --debug-dir with a copy of that build"
/* /proc/PID/map_files asks for that. */
#define AS_ADMIN "run stakeout as root with CAP_SYS_ADMIN" OR_A_COPY

const char *obstacle_advice(enum file_obstacle obstacle)
{
    switch (obstacle) {
    case OBSTACLE_DELETED:
        return "its file was deleted or replaced after it was loaded; " AS_ADMIN;
    case OBSTACLE_OVERWRITTEN:
        return "its file was overwritten after it was loaded; restart the process" OR_A_COPY;
    case OBSTACLE_MEMFD:
        return "it was loaded from a memfd that cannot be opened; " AS_ADMIN;
    case OBSTACLE_DENIED:
        return "no permission to read its file; run stakeout with CAP_DAC_READ_SEARCH" OR_A_COPY;
    case OBSTACLE_HIDDEN:
        return "its path leads to another file or to none in the process's mount namespace; " AS_ADMIN;
    case OBSTACLE_NO_MATCH:
        return "no file is of the build in the core; use --debug-dir with a copy of that build, or "
               "--debuginfod";
    default:
        return NULL;
    }
}

static char *stripped_advice(const struct elf_file *file, const struct debug_finder *finder)
{
    if (file->build_id.size == 0 && !elf_file_section(file, ".gnu_debuglink"))
        return text_copy("stripped, and without a build-id to find its symbols by; run an unstripped build");
    if (finder->download_error && finder->download_error != ENOENT)
        return text_format("stripped, and asking debuginfod failed: %s", strerror(finder->download_error));
    if (finder->denied)
        return text_format("stripped, and there is no permission to look for its debug file at %s",
                           finder->denied);
    /* Servers know files only by their build-id. */
    return text_format("stripped%s; install its debug package, or use --debug-dir%s",
                       finder->download_error ? ", and no debuginfod server has its symbols" : "",
                       finder->search->debuginfod || file->build_id.size == 0 ? "" : " or --debuginfod");
}

char *missing_names_advice(const struct elf_file *file, enum file_obstacle obstacle, bool has_all_symbols,
                           const struct debug_finder *finder)
{
    /* A file's successor at its path is of another build too, and is not the cause. */
    if (obstacle)
        return has_all_symbols ? NULL : text_copy(obstacle_advice(obstacle));
    if (finder->other_build && strcmp(finder->other_build, finder->module_path) != 0) {
        struct error err = {0};
        read_error_note(&err, "debug information", finder->other_build,
                        file->build_id.size > 0 ? "it is of another build: its build-id does not match"
                                                : "it is of another build: its checksum does not match");
        return text_copy(err.message);
    }
    return has_all_symbols ? NULL : stripped_advice(file, finder);
}
