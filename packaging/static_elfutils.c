/* The static libraries of elfutils 0.192, as on Debian 13, call these six functions and hold none of them.
 * Each is a function of <search.h>, on a structure that begins with the tree's root. The lock that may follow
 * the root is left alone, since no two threads share a handle. */
#include <elfutils/version.h>
#include <search.h>
#include <stddef.h>

#if _ELFUTILS_VERSION < 178
#error "A static build needs elfutils 0.178: before, libdw loads a shared library to read unwind tables."
#endif

#if _ELFUTILS_VERSION == 192

/* Weak, for a distribution that has mended its libraries. */
#define SUPPLY(declaration)            \
    __attribute__((weak)) declaration; \
    declaration

typedef int compare_keys(const void *, const void *);

SUPPLY(void eu_search_tree_init(void **root))
{
    *root = NULL;
}

SUPPLY(void *eu_tsearch(const void *key, void **root, compare_keys *compare))
{
    return tsearch(key, root, compare);
}

SUPPLY(void *eu_tfind(const void *key, void **root, compare_keys *compare))
{
    return tfind(key, root, compare);
}

SUPPLY(void *eu_tdelete(const void *key, void **root, compare_keys *compare))
{
    return tdelete(key, root, compare);
}

SUPPLY(void eu_tdestroy(void **root, void (*free_node)(void *)))
{
    tdestroy(*root, free_node);
    *root = NULL;
}

SUPPLY(void eu_search_tree_fini(void **root, void (*free_node)(void *)))
{
    eu_tdestroy(root, free_node);
}

#endif
