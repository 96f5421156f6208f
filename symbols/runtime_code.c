#include "symbols/runtime_code.h"

#include "base/text.h"

#include <string.h>

bool is_runtime_name(const char *name)
{
    static const char *const prefixes[] = {"std::", "core::", "alloc::", "runtime.", NULL};
    return text_starts_with_any(name, prefixes);
}

bool is_runtime_source(const char *path)
{
    static const char *const folders[] = {"/usr/include/", "/usr/local/include/", "/usr/lib/gcc/",
                                          "/usr/lib/llvm", "/usr/lib/clang/",     "/usr/lib/go",
                                          "/usr/share/go", "/usr/local/go/",      "/usr/src/rustc",
                                          "/rustc/",       "/rust/deps/",         NULL};
    return text_starts_with_any(path, folders) || strstr(path, "/include/c++/") ||
           strstr(path, "/.cargo/registry/");
}
