#include "symbols/kernel_symbols.h"

#include "arch/syscall.h"
#include "base/clock.h"
#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

/* Reading takes up to a tenth of a second. Code is loaded seldom, and some never gets a symbol. */
#define READ_AGAIN_AFTER_NS (2 * NS_PER_S)

/* The last line of a stack, before Linux 5.2. */
#define END_OF_STACK "0xffffffffffffffff"

enum { UNKNOWN_FUNCTION };

struct kernel_symbol {
    uint64_t start;
    uint32_t name;  /* offset in `names`, which is also the order of the file */
    uint32_t owner; /* the same number for all of one loadable module; 0 for the kernel's own */
};

struct kernel_symbols {
    uint32_t module;
    struct kernel_symbol *table; /* by address */
    size_t count;
    char *names;
    uint64_t read_ns;
    struct intern_table functions; /* those that a frame has had; the id is the frame's version */
};

/* One of the form "ffffffff81000000 T name\t[owner]", for code. */
struct kallsyms_line {
    uint64_t address;
    const char *name, *owner;
};

static bool next_line(FILE *file, char **buffer, size_t *capacity, struct kallsyms_line *line)
{
    while (getline(buffer, capacity, file) > 0) {
        char *rest;
        line->address = strtoull(*buffer, &rest, 16);
        if (strlen(rest) < 4 || !strchr("tTwW", rest[1]))
            continue;
        rest += 3;
        line->name = strsep(&rest, "\t\n");
        line->owner = rest ?: "";
        /* The padding in front of a function holds the return address of a last call in the one before. */
        if (!text_starts_with(line->name, "__pfx_"))
            return true;
    }
    return false;
}

static FILE *open_kallsyms(void)
{
    return fopen("/proc/kallsyms", "re");
}

enum kallsyms_access kallsyms_access(void)
{
    SCOPED(close_file) FILE *file = open_kallsyms();
    SCOPED(free_memory) char *buffer = NULL;
    struct kallsyms_line line;
    if (!file || !next_line(file, &buffer, &(size_t){0}, &line))
        return KALLSYMS_MISSING;
    return line.address ? KALLSYMS_READABLE : KALLSYMS_HIDDEN;
}

/* Of several names for one address the kernel prints the first, so that comes last, where a search ends. */
static int by_address(const void *left, const void *right)
{
    const struct kernel_symbol *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(b->name, a->name);
}

static void read_table(struct kernel_symbols *symbols)
{
    SCOPED(close_file) FILE *file = open_kallsyms();
    SCOPED(free_memory) char *buffer = NULL;
    SCOPED(intern_clear) struct intern_table owners = {0};
    size_t capacity = 0, names_size = 0;
    intern(&owners, "", 0, NULL);
    symbols->count = 0;
    for (struct kallsyms_line line; file && next_line(file, &buffer, &capacity, &line);) {
        *APPEND(symbols->table, symbols->count) = (struct kernel_symbol){
            line.address, (uint32_t)names_size, intern(&owners, line.owner, strlen(line.owner), NULL)};
        do
            *APPEND(symbols->names, names_size) = *line.name;
        while (*line.name++);
    }
    sort(symbols->table, symbols->count, sizeof *symbols->table, by_address);
    symbols->read_ns = monotonic_ns();
}

/* The file has no sizes. A symbol ends at the next of the same owner; BPF programs share one, but lie apart.
 * Beyond the page of any other, code may have been loaded since we read the file. */
static bool covers(const struct kernel_symbols *symbols, size_t index, uint64_t address)
{
    const struct kernel_symbol *symbol = &symbols->table[index];
    bool is_bpf = symbol->owner && text_starts_with(symbols->names + symbol->name, "bpf_");
    if (index + 1 < symbols->count && symbol[1].owner == symbol->owner && !is_bpf)
        return true;
    return address / (uint64_t)getpagesize() == symbol->start / (uint64_t)getpagesize();
}

static const struct kernel_symbol *find(const struct kernel_symbols *symbols, uint64_t address)
{
    size_t before = COUNT_LEADING(i, symbols->count, symbols->table[i].start <= address);
    return before > 0 && covers(symbols, before - 1, address) ? &symbols->table[before - 1] : NULL;
}

/* Copies that the compiler has made, as "name.isra.0" and "name.cold", are one function. */
static struct frame frame_in(struct kernel_symbols *symbols, const char *name, uint64_t offset)
{
    uint32_t function = intern(&symbols->functions, name, strcspn(name, ".+ \n"), NULL);
    return (struct frame){offset, symbols->module,
                          .version = function <= MAX_FRAME_VERSION ? function : UNKNOWN_FUNCTION};
}

static struct frame frame_at(struct kernel_symbols *symbols, uint64_t address)
{
    const struct kernel_symbol *symbol = find(symbols, address);
    if (!symbol && (!symbols->read_ns || monotonic_ns() > symbols->read_ns + READ_AGAIN_AFTER_NS)) {
        read_table(symbols);
        symbol = find(symbols, address);
    }
    return symbol ? frame_in(symbols, symbols->names + symbol->name, address - symbol->start)
                  : frame_in(symbols, KERNEL_MODULE_NAME, 0);
}

struct frame *kernel_frames_at(struct kernel_symbols *symbols, const uint64_t *pcs, size_t depth)
{
    struct frame *frames = reallocate(NULL, depth, sizeof *frames);
    for (size_t i = 0; i < depth; i++) {
        bool is_return_address =
            i > 0 && !arch_is_kernel_interrupt_entry(kernel_function_name(symbols, frames[i - 1]));
        frames[i] = frame_at(symbols, pcs[i] - is_return_address);
    }
    return frames;
}

struct frame *kernel_frames_in(struct kernel_symbols *symbols, const char *text, size_t *depth)
{
    struct frame *frames = NULL;
    *depth = 0;
    /* `wchan` is the innermost function alone, and its callers are unknown. */
    if (!text_starts_with(text, "[<")) {
        *APPEND(frames, *depth) = frame_in(symbols, text, 0);
        *APPEND(frames, *depth) = frame_in(symbols, KERNEL_MODULE_NAME, 0);
    }
    /* Each line is "[<0>] name+0x78b/0x830 [owner]", or has an address where the code has no symbol. */
    for (const char *name = text; (name = strstr(name, ">] "));) {
        name += strlen(">] ");
        const char *offset = name + strcspn(name, "+\n");
        if (*offset == '+')
            *APPEND(frames, *depth) = frame_in(symbols, name, excess(strtoull(offset + 1, NULL, 16), 1));
        else if (!text_starts_with(name, END_OF_STACK))
            *APPEND(frames, *depth) = frame_in(symbols, KERNEL_MODULE_NAME, 0);
    }
    return frames;
}

const char *kernel_function_name(const struct kernel_symbols *symbols, struct frame frame)
{
    return intern_key(&symbols->functions, frame.version);
}

struct kernel_symbols *kernel_symbols_create(uint32_t module)
{
    struct kernel_symbols *symbols = NEW(struct kernel_symbols);
    symbols->module = module;
    intern_text(&symbols->functions, KERNEL_MODULE_NAME);
    return symbols;
}

void kernel_symbols_destroy(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    free(symbols->table);
    free(symbols->names);
    intern_clear(&symbols->functions);
    free(symbols);
}
