/* The hook through which a runtime names its own code, from a table or a file that it keeps. */
#pragma once

#include "base/intern.h"
#include "elf/elf_file.h"
#include "symbols/symbols.h"

/* The first member of the runtime's own struct. It is asked before symbols and debug information. */
struct name_source {
    /* Fills the empty `places`, or returns false for an address that it has no name for. */
    bool (*lookup)(struct name_source *source, uint64_t address, struct place_list *places);
    /* Why names are missing or incomplete, as symbols_advice() gives it; or NULL. */
    const char *(*advice)(struct name_source *source);
    void (*destroy)(struct name_source *source);

    /* Only generated code has the rest. This reads what is new, for the two that follow. */
    void (*refresh)(struct name_source *source);
    /* As lookup(), at the time of a sample. Where several names could be true, it gives a place without one.
     */
    bool (*lookup_at)(struct name_source *source, uint64_t address, const struct map_stamp *stamp,
                      struct place_list *places);
    /* One stamp for all samples at `address` that are sure to get the same answer, now and later. */
    struct map_stamp (*simplify_stamp)(struct name_source *source, uint64_t address, struct map_stamp stamp);

    /* Where the function of that name begins, or 0. May be NULL. */
    uint64_t (*function_address)(struct name_source *source, const char *name);
};

/* The module that a source is opened for. `image` and `texts` outlive the source. */
struct name_source_input {
    const struct module_file *file;
    const struct elf_file *image; /* NULL for generated code */
    struct intern_table *texts;   /* keeps the text that the source gives */
};

static inline struct name_source *name_source_open(const struct symbol_search *search,
                                                   struct name_source_input module)
{
    return search->open_source ? search->open_source(&module) : NULL;
}
