#include "cli/module_troubles.h"

#include "base/scope.h"
#include "base/text_stream.h"
#include "cli/message.h"

enum { MOST_NAMED = 3 };

/* "a, b, c and 4 more files", or "" where no module has that trouble. */
static char *list_modules(const struct session *session, enum module_trouble trouble)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    uint32_t count = 0;
    for (uint32_t id = 0; id < session->module_count; id++)
        if (session->modules[id].trouble == trouble && count++ < MOST_NAMED)
            fprintf(out, "%s%s", count > 1 ? ", " : "", session->modules[id].path);
    if (count > MOST_NAMED)
        fprintf(out, " and %u more", count - MOST_NAMED);
    return text_stream_close(&stream);
}

static void print_cut(const struct session *session, enum module_trouble trouble, const char *cause)
{
    SCOPED(free_memory) char *list = list_modules(session, trouble);
    if (*list)
        message("stacks through %s may be truncated: %s", list, cause);
}

void module_troubles_print(const struct session *session)
{
    print_cut(session, TROUBLE_CRASH, "reading the unwind tables crashed");
    print_cut(session, TROUBLE_SLOW, "reading the unwind tables took too long, as on a hung file system");
    print_cut(session, TROUBLE_NO_WORKER,
              "no process could be started to read unwind tables; see `ulimit -u`");
    uint32_t unopened = 0;
    for (uint32_t id = 0; id < session->module_count; id++)
        unopened += session->modules[id].trouble == TROUBLE_NO_DESCRIPTOR;
    if (unopened)
        message("too many open files: %u of the programs and libraries may lack names or callers; raise the "
                "hard limit of `ulimit -n`",
                unopened);
}
