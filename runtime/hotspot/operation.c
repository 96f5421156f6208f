#include "runtime/hotspot/operation.h"

#include "base/memory.h"
#include "base/text.h"

/* "Executing VM operation: X", with "safepoint" before "VM" in new versions, and a cause after X in some.
 * When the operation ends, " done" is added. Handshakes hold up one thread at a time. */
static char *operation_in(const char *line)
{
    static const char lead[] = " VM operation: ";
    const char *name = strstr(line, lead);
    if (!name || strstr(line, "non-safepoint") || strstr(line, "Handshake") || text_ends_with(line, " done"))
        return NULL;
    name += strlen(lead);
    return *name ? text_format("%.*s", (int)strcspn(name, " "), name) : NULL;
}

char *hotspot_operation_on_stack(struct bytes stack)
{
    static const char start[] = "Executing ";
    for (const unsigned char *at; stack.size && (at = memmem(stack.at, stack.size, start, strlen(start)));) {
        bytes_take(&stack, (size_t)(at - stack.at));
        const char *line = bytes_string_at(stack, 0);
        char *name = line ? operation_in(line) : NULL;
        if (name)
            return name;
        bytes_take(&stack, strlen(start));
    }
    return NULL;
}
