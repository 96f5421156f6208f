#include "target/event_name.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

static const char *const synonyms[][2] = {
    {"cycles", "cpu-cycles"},
    {"branches", "branch-instructions"},
    {"stalled-cycles-frontend", "idle-cycles-frontend"},
    {"stalled-cycles-backend", "idle-cycles-backend"},
    {"page-faults", "faults"},
    {"context-switches", "cs"},
    {"cpu-migrations", "migrations"},
};

bool event_name_is(const char *text, size_t length, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcmp(name, synonyms[i][0]) == 0 || strcmp(name, synonyms[i][1]) == 0)
            return text_span_is(text, length, synonyms[i][0]) || text_span_is(text, length, synonyms[i][1]);
    return text_span_is(text, length, name);
}

bool event_names_agree(const char *one, const char *other)
{
    size_t length = strcspn(one, ":"), other_length = strcspn(other, ":");
    SCOPED(free_memory) char *bare = text_format("%.*s", (int)other_length, other);
    return event_name_is(one, length, bare) && strcmp(one + length, other + other_length) == 0;
}
