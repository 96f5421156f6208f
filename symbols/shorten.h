/* Makes demangled names short enough to read. Each function edits `name` in place and returns it. */
#pragma once

/* Drops template arguments, parameters, qualifiers, ABI tags and namespaces that nobody writes. The name must
 * not begin with a return type. */
char *shorten_cxx(char *name);
/* The same, and names a template and its member of the same name once. */
char *shorten_d(char *name);
/* Drops generic arguments; `<Type as Trait>::method` becomes `Type::method`. */
char *shorten_rust(char *name);
/* Drops type arguments. */
char *shorten_go(char *name);
