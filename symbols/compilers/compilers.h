/* The symbols of compilers whose forms a C function can have too. Each is decoded only with evidence that
 * its compiler made it. C++, Rust and D need none, and are in symbols/demangle.c. */
#pragma once

#include "base/intern.h"

#include <stdio.h>

enum compiler {
    COMPILER_ADA,
    COMPILER_COBOL,
    COMPILER_CRYSTAL,
    COMPILER_FORTRAN,
    COMPILER_GCCGO,
    COMPILER_OLD_GCCGO, /* before 11 */
    COMPILER_HASKELL,
    COMPILER_MODULA2,
    COMPILER_NIM,
    COMPILER_OBJC,
    COMPILER_OCAML,
    COMPILER_PASCAL,
    COMPILER_COUNT,
};

/* What a module's symbols say of the compilers that built it. Zeroed at first. */
struct compiler_evidence {
    unsigned compilers;                             /* a bit for each */
    struct intern_table ada_units, modula2_modules; /* their names */
    struct intern_table c_functions;                /* static ones whose names end in '_', without that */
    bool in_other_file;                             /* than C's: that of the symbols being noted */
};

/* Take a symbol table's entries in their order, undefined ones too. A source file comes before its static
 * symbols. */
void evidence_note_file(struct compiler_evidence *evidence, const char *file);
void evidence_note_symbol(struct compiler_evidence *evidence, const char *symbol, bool is_static_function);
void evidence_clear(struct compiler_evidence *evidence);

static inline bool evidence_has(const struct compiler_evidence *evidence, enum compiler compiler)
{
    return evidence->compilers & 1U << compiler;
}

/* A function's name while it is written. Its full name is `name`, followed by `detail`. */
struct decoded_name {
    FILE *name;
    FILE *detail; /* what tells overloads and instances apart */
};

/* False, after writing anything, where `symbol` is not in that compiler's form. Those that take `evidence`
 * need more than the compiler's presence, and are given NULL where the language is known. */
typedef bool symbol_decoder(const char *symbol, const struct compiler_evidence *evidence,
                            struct decoded_name out);

symbol_decoder decode_ada, decode_cobol, decode_crystal, decode_fortran, decode_gccgo, decode_old_gccgo,
    decode_haskell, decode_modula2, decode_nim, decode_objc, decode_ocaml, decode_pascal;

/* Go's own compiler escapes some bytes of an import path. The caller frees the result. */
char *decode_go_escapes(const char *name);

/* The "_MOD_" in the symbol of a module's member, or NULL. */
const char *find_gfortran_separator(const char *symbol);
bool is_fortran_main_program(const char *symbol);

/* For the decoders. */

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* If `*at` begins with `prefix` and that many hex digits, writes what they stand for and passes them: with
 * two digits a byte, with more a character. */
bool take_hex_escape(const char **at, const char *prefix, int digits, FILE *out);
/* Where the text ends in "_123": that underscore. Otherwise NULL. */
const char *find_number_suffix(const char *text);
