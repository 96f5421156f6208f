/* How Python frames are named and shown. This needs no target. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The module of the frames that stand for the interpreter's built-in functions. */
#define BUILT_IN_MODULE "[built-in]"

/* Whether it lies in the standard library or among installed packages. */
bool python_is_library_path(const char *path);

/* The folder of the top-level package that has this file, or else the file. `module` is its __name__, which
 * is needed only outside the library, or NULL. The caller frees the result. */
char *python_package_path(const char *file, const char *module);

/* How much of a function's name comes before its file's, as "Parser.next" does in "Parser.next (parser.py)".
 */
size_t python_name_length(const char *name, const char *file);
