/* From the names in files to the names that people read. */
#pragma once

#include "base/intern.h"
#include "symbols/compilers/compilers.h"
#include "symbols/symbols.h"

/* Whether `symbol` is in the form of C++, Rust or D. */
bool is_mangled(const char *symbol);
/* The length of a symbol without its version and without the suffix of a compiler's clone. */
size_t symbol_stem_length(const char *symbol);
/* A function with the two names that `symbol` stands for, kept in `texts`. */
struct symbol_function function_from_symbol(struct intern_table *texts, const char *symbol);
/* The same, also for the compilers of which the symbol's module has evidence. `has_entry` says that debug
 * information has the function, in a unit that is neither Ada nor Fortran. */
struct symbol_function function_from_module_symbol(struct intern_table *texts, const char *symbol,
                                                   const struct compiler_evidence *evidence, bool has_entry);
/* The same where the compiler is known: one whose decoder can do without evidence. */
struct symbol_function function_from_decoder(struct intern_table *texts, symbol_decoder *decode,
                                             const char *symbol);
/* The same for a name of Go's, which is not mangled, and in which ".cold" is no suffix. */
struct symbol_function function_from_go_name(struct intern_table *texts, const char *name);
