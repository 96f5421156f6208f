#include "cli/watch/exec_command.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/script.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0;
}

static bool can_run(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name);
    SCOPED(free_memory) char *folders = text_copy(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        SCOPED(free_memory) char *path = text_format("%s/%s", *folder ? folder : ".", name);
        if (is_program(path))
            return true;
    }
    return false;
}

bool exec_command_parse(struct exec_command *command, const char *typed, struct error *err)
{
    *command = (struct exec_command){.text = text_copy(typed)};
    if (!script_split_words(command->text, &command->words, &command->word_count))
        return fail_usage(err, "--exec: a quote is not closed");
    if (command->word_count == 0)
        return fail_usage(err, "--exec: \"%s\" names no program", typed);
    if (can_run(command->words[0]))
        return true;
    fail_usage(err, "--exec: found no program \"%s\" that may be run", command->words[0]);
    return fail_hint(err, "no shell reads the command: put pipes, variables and ~ into a script");
}

void exec_command_clear(struct exec_command *command)
{
    free((void *)command->words);
    free(command->text);
}

static bool has_name_of(const char *variable, char *const *others, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(variable, others[i], strcspn(others[i], "=") + 1) == 0)
            return true;
    return false;
}

/* Ours, with these added. The caller frees the array. */
static char **environment_with(char *const *added, size_t added_count)
{
    char **variables = NULL;
    size_t count = 0;
    for (char **variable = environ; *variable; variable++)
        if (!has_name_of(*variable, added, added_count))
            *APPEND(variables, count) = *variable;
    for (size_t i = 0; i < added_count; i++)
        *APPEND(variables, count) = added[i];
    *APPEND(variables, count) = NULL;
    return variables;
}

/* In a process group of its own, so that the Ctrl-C that ends the run does not cut an upload short. Returns
 * an errno. */
static int spawn(pid_t *pid, char *const *arguments, char *const *variables)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int code = posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

pid_t exec_command_start(const struct exec_command *command, const struct watch_file *file)
{
    SCOPED(free_memory) char **arguments = allocate(command->word_count + 2, sizeof *arguments);
    memcpy((void *)arguments, (void *)command->words, command->word_count * sizeof *arguments);
    arguments[command->word_count] = file->path;
    SCOPED(free_memory) char *trigger = text_format("STAKEOUT_TRIGGER=%s", file->trigger);
    SCOPED(free_memory) char *from = text_format("STAKEOUT_FROM=%" PRIu64, file->from_ns / NS_PER_S);
    SCOPED(free_memory) char *until = text_format("STAKEOUT_UNTIL=%" PRIu64, file->until_ns / NS_PER_S);
    char *const added[] = {trigger, from, until};
    SCOPED(free_memory) char **variables = environment_with(added, COUNT_OF(added));
    pid_t pid;
    int code = spawn(&pid, arguments, variables);
    if (code)
        message("cannot run %s for %s: %s", arguments[0], file->path, strerror(code));
    return code ? 0 : pid;
}

bool exec_command_has_ended(const struct exec_command *command, pid_t pid, const char *path)
{
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) == 0)
        return false;
    if (WIFSIGNALED(status))
        message("%s was ended by a signal (%s), for %s", command->words[0], strsignal(WTERMSIG(status)),
                path);
    else if (WEXITSTATUS(status))
        message("%s failed with status %d, for %s", command->words[0], WEXITSTATUS(status), path);
    return true;
}
