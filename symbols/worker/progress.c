#include "symbols/worker/progress.h"

#include "base/intern.h"

#include <string.h>
#include <sys/mman.h>

/* A test may run the parsers without a worker. */
static struct naming_progress unshared, *progress = &unshared;
static struct intern_table skipped_symbols;

struct naming_progress *naming_share(void)
{
    void *memory = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (progress != &unshared)
        munmap(progress, sizeof *progress);
    return progress = memory;
}

void naming_skip_symbol(const char *symbol)
{
    intern_text(&skipped_symbols, symbol);
}

static void copy_text(char *buffer, size_t size, const char *text)
{
    *(char *)mempcpy(buffer, text, strnlen(text, size - 1)) = '\0';
}

/* There is one writer, so these need none of the locked instructions that ++ and = would give. */
#define STORE(field, value) atomic_store_explicit(&progress->field, value, memory_order_relaxed)

bool naming_is_in_background(void)
{
    return progress->is_background;
}

void naming_begin_address(void)
{
    STORE(addresses_begun, progress->addresses_begun + 1);
    naming_begin_part(PART_MODULE, "");
}

bool naming_begin_part(enum naming_part part, const char *path)
{
    if (progress->skipped_parts & part)
        return false;
    progress->part = part;
    copy_text(progress->path, sizeof progress->path, path);
    return true;
}

bool naming_begin_demangling(const char *symbol)
{
    if (progress->skipped_parts & PART_DEMANGLING ||
        (skipped_symbols.count > 0 && intern_find(&skipped_symbols, symbol, strlen(symbol)) != NO_ID))
        return false;
    copy_text(progress->symbol, sizeof progress->symbol, symbol);
    STORE(symbols_begun, progress->symbols_begun + 1);
    STORE(is_demangling, true);
    return true;
}

void naming_end_demangling(void)
{
    STORE(is_demangling, false);
}

void naming_set_candidate(const char *path)
{
    copy_text(progress->candidate, sizeof progress->candidate, path);
}

void naming_set_downloading(bool is_downloading)
{
    STORE(is_downloading, is_downloading);
}

void naming_note_file_size(uint64_t size)
{
    if (size > progress->largest_file_bytes)
        STORE(largest_file_bytes, size);
}
