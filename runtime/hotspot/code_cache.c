#include "runtime/hotspot/code_cache.h"

#include "base/clock.h"
#include "base/memory.h"

enum { MOST_HOPS = 1 << 16, MOST_FRAME_WORDS = 1 << 17 };
static const uint64_t MOST_CODE_HEAP_BYTES = 1U << 31;

static void add_heap(struct hotspot_code_cache *cache, uint64_t address)
{
    const struct hotspot_vm *vm = cache->checks->vm;
    uint64_t memory = hotspot_address(vm, address, VM_CODE_HEAP_MEMORY);
    struct code_heap heap = {
        hotspot_get(vm, memory, VM_SPACE_START), hotspot_get(vm, memory, VM_SPACE_END),
        hotspot_get(vm, hotspot_address(vm, address, VM_CODE_HEAP_SEGMENT_MAP), VM_SPACE_START),
        (unsigned)hotspot_get(vm, address, VM_CODE_HEAP_SEGMENT_SHIFT)};
    if (heap.start && heap.end - heap.start <= MOST_CODE_HEAP_BYTES && heap.segment_map &&
        heap.segment_shift > 0 && heap.segment_shift < 32)
        cache->heaps[cache->heap_count++] = heap;
}

void hotspot_code_cache_find_heaps(struct hotspot_code_cache *cache)
{
    const struct hotspot_vm *vm = cache->checks->vm;
    uint64_t list = hotspot_get(vm, 0, VM_CODE_HEAPS);
    size_t count = MIN(hotspot_get(vm, list, VM_LIST_LENGTH), MOST_CODE_HEAPS);
    cache->heap_count = 0;
    if (vm->has[VM_ONLY_CODE_HEAP])
        return add_heap(cache, hotspot_get(vm, 0, VM_ONLY_CODE_HEAP));
    for (size_t i = 0; i < count; i++)
        add_heap(cache, hotspot_word(vm->memory, hotspot_get(vm, list, VM_LIST_ITEMS) + i * sizeof list));
    /* With some missing, the rest would never be looked for. */
    cache->heap_count = cache->heap_count == count ? count : 0;
}

static const struct code_heap *find_heap(const struct hotspot_code_cache *cache, uint64_t address)
{
    for (const struct code_heap *heap = cache->heaps; heap < cache->heaps + cache->heap_count; heap++)
        if (address >= heap->start && address < heap->end)
            return heap;
    return NULL;
}

bool hotspot_code_cache_contains(const struct hotspot_code_cache *cache, uint64_t address)
{
    return find_heap(cache, address);
}

/* The map has a byte for each segment: how far back to look next for the start of its block. 0 on failure. */
static uint64_t find_block(const struct hotspot_code_cache *cache, uint64_t address)
{
    enum { FREE_SEGMENT = 0xff };
    const struct code_heap *heap = find_heap(cache, address);
    uint64_t segment = heap ? (address - heap->start) >> heap->segment_shift : 0;
    uint8_t hop;
    for (int hops = 0; heap && hops < MOST_HOPS; hops++, segment -= hop) {
        if (!hotspot_read(cache->checks->vm->memory, heap->segment_map + segment, &hop, sizeof hop) ||
            hop == FREE_SEGMENT || hop > segment)
            break;
        if (hop == 0)
            return heap->start + (segment << heap->segment_shift);
    }
    return 0;
}

/* One version has an address where another has an offset from `base`. */
static uint64_t address_or_offset(const struct hotspot_vm *vm, uint64_t blob, enum hotspot_fact address,
                                  uint64_t base, enum hotspot_fact offset)
{
    return vm->has[address] ? hotspot_get(vm, blob, address) : base + hotspot_get(vm, blob, offset);
}

/* The tables follow the code up to JDK 22. Then most move to a block of their own, and in 25 the rest too. */
static void read_nmethod(struct hotspot_checks *checks, struct hotspot_blob *blob, uint64_t header)
{
    const struct hotspot_vm *vm = checks->vm;
    struct nmethod *nmethod = &blob->nmethod;
    bool is_split = vm->has[VM_NMETHOD_IMMUTABLE_DATA];
    uint64_t tables = is_split ? hotspot_get(vm, header, VM_NMETHOD_IMMUTABLE_DATA) : header;
    hotspot_identity_get(checks, &blob->identity, header, VM_NMETHOD_ID);
    nmethod->method = hotspot_identity_get(checks, &blob->identity, header, VM_NMETHOD_METHOD);
    nmethod->pcs = tables + hotspot_get(vm, header, VM_NMETHOD_PCS_OFFSET);
    nmethod->scopes = address_or_offset(vm, header, VM_NMETHOD_SCOPES, tables, VM_NMETHOD_SCOPES_OFFSET);
    uint64_t pcs_end =
        is_split ? nmethod->scopes : header + hotspot_get(vm, header, VM_NMETHOD_DEPENDENCIES_OFFSET);
    nmethod->pc_count = excess(pcs_end, nmethod->pcs) / MAX(vm->facts[VM_PC_BYTES], 1);
    uint64_t metadata_offset = hotspot_get(vm, header, VM_NMETHOD_METADATA_OFFSET);
    nmethod->metadata = vm->has[VM_BLOB_MUTABLE_DATA] ? hotspot_get(vm, header, VM_BLOB_MUTABLE_DATA) +
                                                            hotspot_get(vm, header, VM_BLOB_RELOCATION_BYTES)
                        : is_split ? blob->code.end + (uint16_t)metadata_offset
                                   : header + metadata_offset;
    nmethod->deopt_handlers[0] =
        address_or_offset(vm, header, VM_NMETHOD_DEOPT, header, VM_NMETHOD_DEOPT_OFFSET);
    nmethod->deopt_handlers[1] =
        address_or_offset(vm, header, VM_NMETHOD_HANDLE_DEOPT, header, VM_NMETHOD_HANDLE_DEOPT_OFFSET);
    nmethod->call_stubs = (struct code_range){
        header + hotspot_get(vm, header, VM_NMETHOD_STUBS_OFFSET),
        MIN(header + hotspot_get(vm, header, VM_NMETHOD_EXCEPTION_OFFSET), nmethod->deopt_handlers[0])};
    nmethod->saved_pc_offset = (int32_t)hotspot_get(vm, header, VM_NMETHOD_SAVED_PC_OFFSET);
}

static enum blob_kind kind_of(const char *name)
{
    static const struct {
        const char *name;
        enum blob_kind kind;
    } kinds[] = {{"nmethod", BLOB_COMPILED},
                 {"native nmethod", BLOB_NATIVE_WRAPPER},
                 {"Interpreter", BLOB_INTERPRETER},
                 {"vtable chunks", BLOB_DISPATCH},
                 {"InlineCacheBuffer", BLOB_DISPATCH},
                 {"I2C/C2I adapters", BLOB_ADAPTER},
                 {"MethodHandles adapters", BLOB_ADAPTER}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return kinds[i].kind;
    /* These find a call's method. JDK 25 has added words before and after their names. */
    static const char *const resolvers[] = {"resolve_", "wrong_method", "ic_miss"};
    for (size_t i = 0; i < COUNT_OF(resolvers); i++)
        if (strstr(name, resolvers[i]))
            return BLOB_DISPATCH;
    return BLOB_STUB;
}

/* A block that is freed keeps its contents, and may lose only its end to the next blob. */
static bool read_blob(struct hotspot_checks *checks, struct hotspot_blob *blob, uint64_t block)
{
    const struct hotspot_vm *vm = checks->vm;
    struct hotspot_identity *identity = &blob->identity;
    uint64_t header = block + vm->facts[VM_BLOCK_HEADER_BYTES];
    if (!hotspot_identity_get(checks, identity, block, VM_BLOCK_IS_USED) ||
        !hotspot_text(vm->memory, hotspot_identity_get(checks, identity, header, VM_BLOB_NAME), blob->name,
                      sizeof blob->name))
        return false;
    blob->kind = kind_of(blob->name);
    blob->start = block;
    blob->end = header + hotspot_identity_get(checks, identity, header, VM_BLOB_BYTES);
    blob->code = (struct code_range){address_or_offset(vm, header, VM_BLOB_CODE, header, VM_BLOB_CODE_OFFSET),
                                     header + hotspot_get(vm, header, VM_BLOB_DATA_OFFSET)};
    int64_t frame_words = (int32_t)hotspot_get(vm, header, VM_BLOB_FRAME_WORDS);
    blob->frame_bytes = frame_words * WORD_BYTES;
    if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_WRAPPER)
        read_nmethod(checks, blob, header);
    return blob->code.start > header && blob->code.end <= blob->end && frame_words < MOST_FRAME_WORDS;
}

static void blob_destroy(struct hotspot_checks *checks, struct hotspot_blob *blob)
{
    hotspot_identity_clear(checks, &blob->identity);
    intern_clear(&blob->positions);
    for (size_t i = 0; i < blob->site_count; i++)
        free(blob->sites[i]);
    free((void *)blob->sites);
    free(blob);
}

static void remove_blob(struct hotspot_code_cache *cache, size_t index)
{
    struct hotspot_blob **slot = &cache->blobs[index];
    blob_destroy(cache->checks, *slot);
    memmove((void *)slot, (void *)(slot + 1), (--cache->blob_count - index) * sizeof(struct hotspot_blob *));
}

/* Of the first blob that ends above the address. */
static size_t index_of(const struct hotspot_code_cache *cache, uint64_t address)
{
    return COUNT_LEADING(i, cache->blob_count, cache->blobs[i]->end <= address);
}

static void insert_blob(struct hotspot_code_cache *cache, struct hotspot_blob *blob)
{
    size_t index = index_of(cache, blob->start);
    while (index < cache->blob_count && cache->blobs[index]->start < blob->end) {
        if (!cache->blobs[index]->identity.has_changed)
            hotspot_identity_note_replaced(cache->checks, &cache->blobs[index]->identity);
        remove_blob(cache, index);
    }
    *APPEND(cache->blobs, cache->blob_count) = NULL;
    struct hotspot_blob **slot = &cache->blobs[index];
    memmove((void *)(slot + 1), (void *)slot,
            (cache->blob_count - 1 - index) * sizeof(struct hotspot_blob *));
    *slot = blob;
}

static struct hotspot_blob *add_blob(struct hotspot_code_cache *cache, uint64_t address)
{
    uint64_t block = find_block(cache, address);
    struct hotspot_blob *blob = NEW(struct hotspot_blob);
    if (!block || !read_blob(cache->checks, blob, block) || address >= blob->end) {
        blob_destroy(cache->checks, blob);
        return NULL;
    }
    insert_blob(cache, blob);
    return blob;
}

struct hotspot_blob *hotspot_blob_find(struct hotspot_code_cache *cache, uint64_t address)
{
    size_t index = index_of(cache, address);
    struct hotspot_blob *blob =
        index < cache->blob_count && cache->blobs[index]->start <= address ? cache->blobs[index] : NULL;
    if (blob && blob->identity.has_changed) {
        remove_blob(cache, index);
        blob = NULL;
    }
    if (!blob && !(blob = add_blob(cache, address)))
        return NULL;
    hotspot_identity_meet(cache->checks, &blob->identity);
    return address >= blob->code.start && address < blob->code.end ? blob : NULL;
}

void hotspot_code_cache_clear(struct hotspot_code_cache *cache)
{
    while (cache->blob_count > 0)
        remove_blob(cache, cache->blob_count - 1);
    free((void *)TAKE(cache->blobs));
}
