#include "symbols/symbols.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/advice.h"
#include "symbols/read_error.h"
#include "symbols/worker/client.h"

#include <fcntl.h>
#include <inttypes.h>

/* Enough to make the cost of an exchange small, and few enough for the reply to stay in the CPU's cache. */
enum { ADDRESSES_PER_REQUEST = 512, STAMPS_PER_REQUEST = MAX_TAIL_BYTES / sizeof(struct stamped_address) };

/* A JIT's names can change at any time. This is long enough for one dump. */
#define JIT_ANSWER_LIFE_NS NS_PER_S

struct kept_answer {
    struct symbol_answer answer;
    uint64_t time_ns;
};

struct symbols {
    struct client_module module;
    uid_t user;
    struct intern_table texts;

    /* Dumps ask the same few things for every thread, so the answers to single lookups are kept. */
    struct intern_table questions;
    struct kept_answer *answers; /* by the id of the question */
    size_t answer_count;
    struct intern_table function_names;
    uint64_t *function_addresses; /* by the id of the name; 0 where there is none */
    size_t function_count;
    const char *advice;
    uint64_t advice_time_ns; /* 0 once a request may have changed it */

    /* Of generated code. A version is 1 more than the id of its stamp; the first is UNKNOWN_MAP_STAMP's. */
    struct intern_table stamps;
    struct map_stamp stamp;        /* the latest */
    struct intern_table addresses; /* that have been sampled since */
    uint32_t *versions;            /* by the id of the address */
    size_t version_count;

    struct symbol_function *listed; /* by their numbers, in a module that has no file to name them */
    size_t listed_count;
    int64_t listed_built_s;
};

struct symbol_batch {
    struct symbols *symbols;
    enum symbol_query query;
    const uint64_t *addresses;
    const uint32_t *versions; /* or NULL */
    size_t count, next;
    struct subprocess_message reply;
    struct answer_reader reader;
    struct place_list places;
};

static struct symbols *symbols_new(struct module_file file, const struct symbol_search *search)
{
    static const struct symbol_search usual_places = {0};
    struct symbols *symbols = NEW(struct symbols);
    symbols->user = file_user_outside(file.root_fd, file.uid);
    file.path = intern_text(&symbols->texts, file.path);
    file.fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
    file.root_fd = fcntl(file.root_fd, F_DUPFD_CLOEXEC, 0);
    symbols->module = (struct client_module){.file = file, .search = search ?: &usual_places};
    return symbols;
}

void symbols_prepare(const struct symbol_search *search)
{
    client_start_worker(search);
}

void symbols_set_background(bool is_background)
{
    client_set_background(is_background);
}

void symbols_finish(void)
{
    client_stop_worker();
}

struct symbols *symbols_create(const struct module_file *file, const struct symbol_search *search)
{
    if (file->kind == MODULE_UNREADABLE)
        return symbols_create_without_file(file->path, obstacle_advice(file->obstacle)
                                                           ?: "its file could not be read as 64-bit ELF");
    struct symbols *symbols = symbols_new(*file, search);
    if (module_is_listed(file->kind))
        client_give_up(&symbols->module, NULL);
    else
        client_open(&symbols->module);
    return symbols;
}

struct symbols *symbols_create_without_file(const char *path, const char *advice)
{
    struct symbols *symbols =
        symbols_new((struct module_file){MODULE_UNREADABLE, path, .fd = -1, .root_fd = -1}, NULL);
    client_give_up(&symbols->module, advice);
    return symbols;
}

struct symbols *symbols_create_by_build_id(const char *build_id, const char *path,
                                           const struct symbol_search *search)
{
    struct symbols *symbols =
        symbols_new((struct module_file){MODULE_FILE, path, .fd = -1, .root_fd = -1}, search);
    if (!*build_id || !client_open_by_build_id(&symbols->module, build_id))
        symbols_destroy(TAKE(symbols));
    return symbols;
}

int symbols_find_file(const struct symbol_search *search, const char *path, struct bytes start,
                      char **found_at)
{
    SCOPED(client_close)
    struct client_module module = {.file = {MODULE_FILE, path, .fd = -1, .root_fd = -1}, .search = search};
    *found_at = NULL;
    return client_match(&module, start, found_at);
}

void symbols_destroy(struct symbols *symbols)
{
    if (!symbols)
        return;
    client_close(&symbols->module);
    for (size_t i = 0; i < symbols->answer_count; i++)
        free((void *)symbols->answers[i].answer.places);
    free(symbols->answers);
    free(symbols->versions);
    free(symbols->listed);
    intern_clear(&symbols->addresses);
    intern_clear(&symbols->stamps);
    intern_clear(&symbols->questions);
    intern_clear(&symbols->function_names);
    free(symbols->function_addresses);
    intern_clear(&symbols->texts);
    free(symbols);
}

static bool is_jit(const struct symbols *symbols)
{
    return symbols->module.file.kind == MODULE_ANONYMOUS;
}

/* `time_ns` is 0 for what has not been asked. */
static bool is_current(const struct symbols *symbols, uint64_t time_ns)
{
    return time_ns && (!is_jit(symbols) || monotonic_ns() - time_ns < JIT_ANSWER_LIFE_NS);
}

static struct subprocess_message ask(struct symbols *symbols, struct naming_request request,
                                     struct bytes tail)
{
    symbols->advice_time_ns = 0;
    return client_ask(&symbols->module, request, tail);
}

void symbols_set_stamp(struct symbols *symbols, const struct map_stamp *stamp)
{
    symbols->stamp = *stamp;
    intern_clear(&symbols->addresses);
    symbols->version_count = 0;
}

static uint32_t version_of(struct symbols *symbols, struct bytes stamp)
{
    uint32_t unknown = intern(&symbols->stamps, &UNKNOWN_MAP_STAMP, sizeof(struct map_stamp), NULL);
    bool is_usable = !stamp.failed && symbols->stamps.count < MAX_FRAME_VERSION;
    return 1 + (is_usable ? intern(&symbols->stamps, stamp.at, stamp.size, NULL) : unknown);
}

/* The map changes far more often than the function at one address, and each version adds stacks to a profile.
 */
static void ask_next_versions(struct symbols *symbols)
{
    struct stamped_address addresses[STAMPS_PER_REQUEST];
    size_t count = MIN(symbols->addresses.count - symbols->version_count, STAMPS_PER_REQUEST);
    for (size_t i = 0; i < count; i++) {
        const uint64_t *address = intern_key(&symbols->addresses, (uint32_t)(symbols->version_count + i));
        addresses[i] = (struct stamped_address){*address, symbols->stamp};
    }
    SCOPED(subprocess_message_clear)
    struct subprocess_message reply =
        ask(symbols, (struct naming_request){.kind = REQUEST_SIMPLIFY},
            (struct bytes){.at = (unsigned char *)addresses, .size = count * sizeof *addresses});
    struct bytes stamps = subprocess_message_body(&reply);
    for (size_t i = 0; i < count; i++)
        *APPEND(symbols->versions, symbols->version_count) =
            version_of(symbols, bytes_take(&stamps, sizeof(struct map_stamp)));
}

void symbols_set_versions(struct symbols *symbols, struct frame *frames, size_t depth)
{
    for (const struct frame *frame = frames; frame < frames + depth; frame++)
        if (frame->module == frames->module)
            intern(&symbols->addresses, &frame->address, sizeof frame->address, NULL);
    while (symbols->version_count < symbols->addresses.count)
        ask_next_versions(symbols);
    for (struct frame *frame = frames; frame < frames + depth; frame++)
        if (frame->module == frames->module)
            frame->version =
                symbols->versions[intern_find(&symbols->addresses, &frame->address, sizeof frame->address)];
}

struct symbol_batch *symbol_batch_create(struct symbols *symbols, enum symbol_query query,
                                         const uint64_t *addresses, size_t count)
{
    struct symbol_batch batch = {symbols, query, addresses, .count = count, .reply = NO_MESSAGE};
    return duplicate(&batch, sizeof batch);
}

void symbol_batch_set_versions(struct symbol_batch *batch, const uint32_t *versions)
{
    /* A module that has been closed knows no stamps. */
    batch->versions = batch->symbols->stamps.count > 0 ? versions : NULL;
}

void symbol_batch_destroy(struct symbol_batch *batch)
{
    subprocess_message_clear(&batch->reply);
    place_list_clear(&batch->places);
    free(batch);
}

static struct subprocess_message ask_next_stamped(const struct symbol_batch *batch)
{
    struct stamped_address addresses[STAMPS_PER_REQUEST];
    size_t count = MIN(batch->count - batch->next, STAMPS_PER_REQUEST);
    for (size_t i = 0; i < count; i++) {
        const struct map_stamp *stamp =
            intern_key(&batch->symbols->stamps, batch->versions[batch->next + i] - 1);
        addresses[i] = (struct stamped_address){batch->addresses[batch->next + i], *stamp};
    }
    return ask(batch->symbols, (struct naming_request){.kind = REQUEST_LOOKUP_AT},
               (struct bytes){.at = (unsigned char *)addresses, .size = count * sizeof *addresses});
}

static void ask_next_addresses(struct symbol_batch *batch)
{
    struct bytes addresses = {.at = (const unsigned char *)(batch->addresses + batch->next),
                              .size =
                                  MIN(batch->count - batch->next, ADDRESSES_PER_REQUEST) * sizeof(uint64_t)};
    subprocess_message_clear(&batch->reply);
    batch->reply =
        batch->versions
            ? ask_next_stamped(batch)
            : ask(batch->symbols, (struct naming_request){REQUEST_LOOKUP, .query = batch->query}, addresses);
    batch->reader = answer_reader_begin(subprocess_message_body(&batch->reply));
}

char *name_by_address(enum module_kind kind, const char *path, uint64_t start)
{
    const char *module = path_base_name(path);
    /* Nothing bounds a JIT's functions, and a frame for each address would shred the profile. */
    return kind == MODULE_ANONYMOUS ? text_copy(module) : text_format("%s+0x%" PRIx64, module, start);
}

static const char *keep_text(struct symbols *symbols, const char *text)
{
    return text ? intern_text(&symbols->texts, text) : NULL;
}

void symbols_list_function(struct symbols *symbols, struct symbol_function function, int64_t built_s)
{
    symbols->listed_built_s = symbols->listed_count ? MIN(symbols->listed_built_s, built_s) : built_s;
    function.name = keep_text(symbols, function.name);
    function.full_name = keep_text(symbols, function.full_name);
    function.file = keep_text(symbols, function.file);
    *APPEND(symbols->listed, symbols->listed_count) = function;
}

static void find_listed(const struct symbols *symbols, uint64_t address, struct place_list *places)
{
    uint64_t size = listed_address(1, 0), number = address / size;
    if (number >= symbols->listed_count)
        return;
    const struct symbol_function *function = &symbols->listed[number];
    *APPEND(places->items, places->count) =
        (struct symbol_place){*function, function->file, (uint32_t)(address % size)};
    places->start = number * size;
    places->end = places->start + size;
}

struct symbol_answer symbol_batch_next(struct symbol_batch *batch)
{
    if (batch->next % (batch->versions ? STAMPS_PER_REQUEST : ADDRESSES_PER_REQUEST) == 0)
        ask_next_addresses(batch);
    uint64_t address = batch->addresses[batch->next++];
    struct place_list *places = &batch->places;
    *places = (struct place_list){.items = places->items};
    answer_reader_next(&batch->reader, places);
    find_listed(batch->symbols, address, places);
    bool is_doubtful = batch->versions && places->count > 0 && !places->items->function.named;
    if (places->count == 0)
        *APPEND(places->items, places->count) = (struct symbol_place){0};
    if (address < places->start || address >= places->end) {
        places->start = address;
        places->end = address + 1;
    }
    struct symbol_function *real = &places->items[places->count - 1].function;
    if (!real->named) {
        const struct module_file *file = &batch->symbols->module.file;
        SCOPED(free_memory)
        char *name =
            batch->query == QUERY_ALL ? name_by_address(file->kind, file->path, places->start) : NULL;
        real->name = real->full_name = keep_text(batch->symbols, name);
    }
    return (struct symbol_answer){places->items, places->count, places->start, places->end, is_doubtful};
}

static struct symbol_answer keep_answer(struct symbols *symbols, struct symbol_answer answer)
{
    struct symbol_place *places = duplicate(answer.places, answer.place_count * sizeof *places);
    for (struct symbol_place *place = places; place < places + answer.place_count; place++) {
        place->function.name = keep_text(symbols, place->function.name);
        place->function.full_name = keep_text(symbols, place->function.full_name);
        place->function.file = keep_text(symbols, place->function.file);
        place->file = keep_text(symbols, place->file);
    }
    answer.places = places;
    return answer;
}

static struct symbol_answer look_up_one(struct symbols *symbols, enum symbol_query query, uint64_t address,
                                        uint32_t version)
{
    const uint64_t question[] = {query, address, version};
    bool is_new;
    uint32_t id = intern(&symbols->questions, question, sizeof question, &is_new);
    if (is_new)
        *APPEND(symbols->answers, symbols->answer_count) = (struct kept_answer){0};
    struct kept_answer *kept = &symbols->answers[id];
    if (!is_current(symbols, kept->time_ns)) {
        SCOPED(destroy_symbol_batch)
        struct symbol_batch *batch = symbol_batch_create(symbols, query, &address, 1);
        if (version)
            symbol_batch_set_versions(batch, &version);
        free((void *)kept->answer.places);
        kept->answer = keep_answer(symbols, symbol_batch_next(batch));
        kept->time_ns = monotonic_ns();
    }
    return kept->answer;
}

struct symbol_answer symbols_lookup(struct symbols *symbols, uint64_t address)
{
    return look_up_one(symbols, QUERY_ALL, address, 0);
}

struct symbol_answer symbols_lookup_frame(struct symbols *symbols, struct frame frame)
{
    return look_up_one(symbols, QUERY_ALL, frame.address, frame.version);
}

const char *symbols_function_name(struct symbols *symbols, uint64_t address)
{
    return look_up_one(symbols, QUERY_FUNCTION, address, 0).places->function.name;
}

const char *symbols_variable_name(struct symbols *symbols, uint64_t address, uint64_t *offset)
{
    struct symbol_answer answer = look_up_one(symbols, QUERY_VARIABLE, address, 0);
    if (offset && answer.places->function.name)
        *offset = address - answer.start;
    return answer.places->function.name;
}

const char *symbols_callee_name(struct symbols *symbols, uint64_t address)
{
    return is_jit(symbols) ? NULL : look_up_one(symbols, QUERY_CALLEE, address, 0).places->function.name;
}

bool symbols_function_address(struct symbols *symbols, const char *name, uint64_t *address)
{
    bool is_new;
    uint32_t id = intern(&symbols->function_names, name, strlen(name), &is_new);
    if (is_new) {
        SCOPED(subprocess_message_clear)
        struct subprocess_message reply =
            ask(symbols, (struct naming_request){.kind = REQUEST_ADDRESS}, bytes_of_text(name));
        *APPEND(symbols->function_addresses, symbols->function_count) =
            bytes_number_at(subprocess_message_body(&reply), 0, sizeof *address);
    }
    *address = symbols->function_addresses[id];
    return *address != 0;
}

size_t symbols_read_code(struct symbols *symbols, uint64_t address, void *buffer, size_t size)
{
    SCOPED(subprocess_message_clear)
    struct subprocess_message reply =
        ask(symbols, (struct naming_request){REQUEST_READ_CODE, .code = {address, size}}, (struct bytes){0});
    size = MIN(size, reply.size);
    if (size > 0)
        memcpy(buffer, reply.body, size);
    return size;
}

const char *symbols_build_id(struct symbols *symbols)
{
    return symbols->module.build_id ?: "";
}

uid_t symbols_user(const struct symbols *symbols)
{
    return symbols->user;
}

const char *symbols_advice(struct symbols *symbols)
{
    /* A new worker does not know what the last one found unreadable. */
    if (!is_current(symbols, symbols->advice_time_ns) && !advice_is_read_error(symbols->advice)) {
        SCOPED(subprocess_message_clear)
        struct subprocess_message reply =
            ask(symbols, (struct naming_request){.kind = REQUEST_ADVICE}, (struct bytes){0});
        symbols->advice = keep_text(symbols, bytes_string_at(subprocess_message_body(&reply), 0));
        symbols->advice_time_ns = monotonic_ns();
    }
    return keep_text(symbols, symbols->module.advice) ?: symbols->advice;
}

struct source_stamp symbols_source_stamp(struct symbols *symbols, const char *path)
{
    SCOPED(subprocess_message_clear)
    struct subprocess_message reply =
        ask(symbols, (struct naming_request){.kind = REQUEST_CHECKSUM}, bytes_of_text(path));
    const struct client_module *module = &symbols->module;
    bool has_file = module->file.kind == MODULE_FILE && module->file.fd >= 0;
    struct source_stamp stamp = {.has_md5 = reply.size == MD5_BYTES,
                                 .built_s = has_file ? module->status.st_mtime : symbols->listed_built_s};
    if (stamp.has_md5)
        memcpy(stamp.md5, reply.body, MD5_BYTES);
    return stamp;
}
