#include "symbols/dwarf/die_tree.h"

#include "base/memory.h"
#include "symbols/ranges.h"

#include <stdlib.h>

enum { MAX_DEPTH = 1024 };

struct die_walk die_walk_begin(Dwarf_Die *root)
{
    struct die_walk walk = {0};
    int outcome = dwarf_child(root, &walk.die);
    walk.depth = outcome == 0;
    walk.failed = outcome < 0;
    return walk;
}

void die_walk_next(struct die_walk *walk, bool into_children)
{
    Dwarf_Die next = {0};
    if (into_children && walk->depth < MAX_DEPTH && dwarf_child(&walk->die, &next) == 0) {
        *walk = (struct die_walk){next, .depth = walk->depth + 1};
        return;
    }
    int outcome = dwarf_siblingof(&walk->die, &next);
    if (outcome == 0) {
        walk->die = next;
        return;
    }
    if (outcome < 0 || !next.addr) {
        *walk = (struct die_walk){.failed = outcome < 0};
        return;
    }
    /* After a last child libdw points at the zero that ends the list. Asking for the parent's sibling instead
     * would read all the children again. A page of zeros follows the sections, so this stays in bounds. */
    unsigned char *at = next.addr;
    for (; walk->depth > 0 && *at == 0; at++)
        walk->depth--;
    /* dwarf_die_addr_die() crashes on an address past the last unit if dwz's file has no units. */
    Dwarf_Off offset = dwarf_dieoffset(&walk->die) + (at - (unsigned char *)walk->die.addr);
    Dwarf_CU *cu = walk->die.cu;
    if (walk->depth > 0 && (!dwarf_offdie(dwarf_cu_getdwarf(cu), offset, &walk->die) || walk->die.cu != cu))
        walk->depth = 0;
}

/* The children of one entry that have children themselves, as ranges of offsets. It grows on demand. */
struct child_list {
    struct ranges parents;
    struct die_walk rest;
};

static const struct range *find_child_around(struct pointer_map *child_lists, Dwarf_Die *parent,
                                             Dwarf_Die *die)
{
    bool added;
    struct child_list *child_list = pointer_map_get(child_lists, parent->addr, sizeof *child_list, &added);
    if (added)
        child_list->rest = die_walk_begin(parent);
    while (child_list->rest.depth > 0 && child_list->rest.die.addr < die->addr) {
        Dwarf_Die child = child_list->rest.die;
        bool has_children = dwarf_haschildren(&child_list->rest.die) > 0;
        die_walk_next(&child_list->rest, false);
        uint64_t end = child_list->rest.depth > 0 ? dwarf_dieoffset(&child_list->rest.die) : UINT64_MAX;
        if (has_children)
            ranges_add(&child_list->parents, dwarf_dieoffset(&child), end, 0);
    }
    uint64_t offset = dwarf_dieoffset(die);
    const struct range *around = ranges_last_before(&child_list->parents, offset);
    return around && around->start < offset && offset < around->end ? around : NULL;
}

size_t die_ancestors(struct pointer_map *child_lists, Dwarf_Die *die, Dwarf_Die ancestors[MAX_ANCESTORS])
{
    Dwarf_Die parent;
    if (!dwarf_diecu(die, &parent, NULL, NULL))
        return 0;
    size_t count = 0;
    for (const struct range *child;
         count < MAX_ANCESTORS && (child = find_child_around(child_lists, &parent, die));) {
        if (!dwarf_offdie(dwarf_cu_getdwarf(die->cu), child->start, &parent))
            break;
        ancestors[count++] = parent;
    }
    return count;
}

static void clear_child_list(void *child_list)
{
    ranges_clear(&((struct child_list *)child_list)->parents);
}

void child_lists_clear(struct pointer_map *child_lists)
{
    pointer_map_clear(child_lists, clear_child_list);
}

bool die_follow(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if (!dwarf_hasattr(die, name) || !dwarf_formref_die(dwarf_attr(die, name, &attribute), &target))
        return false;
    *die = target;
    return true;
}
