/* Names addresses of one file, without a process.
 *
 *     name_addresses [--debug-dir DIR]... [--debuginfod] [--root DIR] [--as PATH] [--background] FILE
 *     name_addresses [--debug-dir DIR]... [--debuginfod] --build-id HEX PATH
 *     name_addresses --root DIR --uid UID --jit PID
 *
 * It answers each line of its input, and ends each answer with an empty line:
 *
 *     HEX            a line per place: name, full name, file, line, declaring file and line, start, end
 *     quick HEX      the function symbol
 *     variable HEX   the variable and the offset into it
 *     source PATH    unknown, same, changed or newer
 *     advice
 */
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/runtime.h"
#include "symbols/symbols.h"

#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

static void print_places(struct symbol_answer answer)
{
    for (const struct symbol_place *place = answer.places; place < answer.places + answer.place_count;
         place++)
        printf("%s\t%s\t%s\t%u\t%s\t%u\t%" PRIx64 "\t%" PRIx64 "\n", place->function.name,
               place->function.full_name, place->file ?: "", place->line, place->function.file ?: "",
               place->function.line, answer.start, answer.end);
}

static void print_source_state(struct symbols *symbols, const char *path)
{
    static const char *const words[] = {[SOURCE_UNKNOWN] = "unknown",
                                        [SOURCE_SAME] = "same",
                                        [SOURCE_CHANGED] = "changed",
                                        [SOURCE_NEWER] = "newer"};
    SCOPED(close_fd) int fd = open(path, O_RDONLY);
    size_t size;
    SCOPED(free_memory) char *text = file_read_all(fd, SIZE_MAX, &size);
    struct source_stamp stamp = symbols_source_stamp(symbols, path);
    struct stat status;
    if (text && fstat(fd, &status) == 0)
        puts(words[source_stamp_compare(&stamp, text, size, status.st_mtime)]);
}

static void answer(struct symbols *symbols, const char *question)
{
    const char *space = strchr(question, ' '), *subject = space ? space + 1 : question, *name;
    uint64_t address = strtoull(subject, NULL, 16), offset;
    if (strcmp(question, "advice") == 0) {
        if ((name = symbols_advice(symbols)))
            puts(name);
    } else if (text_starts_with(question, "quick ")) {
        if ((name = symbols_function_name(symbols, address)))
            puts(name);
    } else if (text_starts_with(question, "variable ")) {
        if ((name = symbols_variable_name(symbols, address, &offset)))
            printf("%s+%" PRIu64 "\n", name, offset);
    } else {
        print_source_state(symbols, subject);
    }
    putchar('\n');
}

static void answer_addresses(struct symbols *symbols, const uint64_t *addresses, size_t count)
{
    SCOPED(destroy_symbol_batch)
    struct symbol_batch *batch = symbol_batch_create(symbols, QUERY_ALL, addresses, count);
    for (size_t i = 0; i < count; i++) {
        print_places(symbol_batch_next(batch));
        putchar('\n');
    }
}

/* From a file, consecutive addresses are looked up together, as for a profile. */
static void answer_all(struct symbols *symbols)
{
    struct stat input;
    bool is_conversation = fstat(STDIN_FILENO, &input) == 0 && !S_ISREG(input.st_mode);
    SCOPED(free_memory) uint64_t *addresses = NULL;
    size_t count = 0;
    for (char line[PATH_MAX], *end; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        uint64_t address = strtoull(line, &end, 16);
        if (!*end)
            *APPEND(addresses, count) = address;
        if (*end || is_conversation) {
            answer_addresses(symbols, addresses, count);
            count = 0;
        }
        if (*end)
            answer(symbols, line);
        if (is_conversation)
            fflush(stdout);
    }
    answer_addresses(symbols, addresses, count);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"debug-dir", required_argument, NULL, 'd'},
        {"debuginfod", no_argument, NULL, 'D'},
        {"root", required_argument, NULL, 'r'},
        {"as", required_argument, NULL, 'a'},
        {"build-id", required_argument, NULL, 'b'},
        {"uid", required_argument, NULL, 'u'},
        {"jit", required_argument, NULL, 'j'},
        {"background", no_argument, NULL, 'B'},
        {0},
    };
    const char *folders[argc], *build_id = NULL, *root = "/";
    struct symbol_search search = {.debug_dirs = folders, .open_source = runtime_open_names};
    struct module_file file = {.kind = MODULE_FILE, .path = argv[argc - 1], .uid = getuid()};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'd')
            folders[search.debug_dir_count++] = optarg;
        else if (option == 'D')
            search.debuginfod = true;
        else if (option == 'B')
            symbols_set_background(true);
        else if (option == 'r')
            root = optarg;
        else if (option == 'a')
            file.path = optarg;
        else if (option == 'b')
            build_id = optarg;
        else if (option == 'u')
            file.uid = strtoul(optarg, NULL, 10);
        else if (option == 'j')
            file =
                (struct module_file){MODULE_ANONYMOUS, "[jit]", .inner_pid = atoi(optarg), .uid = file.uid};
        else
            return 2;
    }
    file.fd = optind < argc ? open(argv[optind], O_RDONLY) : -1;
    file.root_fd = open(root, O_PATH);
    struct symbols *symbols =
        build_id ? symbols_create_by_build_id(build_id, file.path, &search) : symbols_create(&file, &search);
    if (!symbols)
        return 1;
    answer_all(symbols);
    symbols_destroy(symbols);
    return 0;
}
