#include "symbols/worker/server.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/binary.h"
#include "symbols/debug_files.h"
#include "symbols/name_source.h"
#include "symbols/worker/progress.h"
#include "symbols/worker/protocol.h"

/* Has either a binary or, for generated code, a runtime's names. */
struct served_module {
    struct binary *binary;
    struct name_source *generated;
    struct intern_table texts;
};

static void reply_bytes(int socket, const void *bytes, size_t size)
{
    subprocess_reply(socket, (struct bytes){.at = bytes, .size = bytes ? size : 0}, NULL, 0);
}

/* It may lie in a paged section, which the kernel cannot read. */
static void reply_checksum(int socket, const unsigned char *md5)
{
    unsigned char copy[MD5_BYTES];
    reply_bytes(socket, md5 ? memcpy(copy, md5, sizeof copy) : NULL, sizeof copy);
}

static void reply_text(int socket, const char *text)
{
    reply_bytes(socket, text, text ? strlen(text) + 1 : 0);
}

/* Takes over `found`. Where it is NULL, the reply is `otherwise`. */
static void reply_file(int socket, struct elf_file *found, const char *otherwise)
{
    if (found)
        subprocess_reply(socket,
                         (struct bytes){.at = (unsigned char *)found->path, .size = strlen(found->path) + 1},
                         &found->fd, 1);
    else
        reply_text(socket, otherwise);
    elf_file_close(found);
}

static void find_module(int socket, const struct symbol_search *search, struct bytes tail)
{
    unsigned char id[MAX_BUILD_ID_BYTES];
    struct bytes wanted = {.at = id, .size = build_id_from_hex(bytes_text(&tail), id)};
    SCOPED(debug_finder_clear)
    struct debug_finder finder = {search, -1, text_copy(bytes_text(&tail)),
                                  .may_download = search->debuginfod};
    reply_file(socket, wanted.size > 0 ? find_binary(&finder, wanted) : NULL, NULL);
}

static void match_module(int socket, const struct symbol_search *search, struct bytes tail)
{
    SCOPED(debug_finder_clear)
    struct debug_finder finder = {search, -1, text_copy(bytes_text(&tail)),
                                  .may_download = search->debuginfod};
    struct elf_file *found = find_binary_by_start(&finder, bytes_slice(tail, 0, tail.size - 1));
    reply_file(socket, found, finder.other_build);
}

static void close_module(struct served_module *module)
{
    binary_destroy(module->binary);
    if (module->generated)
        module->generated->destroy(module->generated);
    intern_clear(&module->texts);
    free(module);
}

static void open_module(int socket, const struct symbol_search *search, struct module_file file,
                        struct bytes tail, const int *fds)
{
    file.path = bytes_text(&tail);
    file.fd = file.fd >= 0 ? *fds++ : -1;
    file.root_fd = file.root_fd >= 0 ? *fds : -1;
    struct served_module *module = NEW(struct served_module);
    if (file.kind == MODULE_ANONYMOUS)
        module->generated =
            name_source_open(search, (struct name_source_input){&file, .texts = &module->texts});
    else
        module->binary = binary_create(&file, bytes_text(&tail), search, &module->texts);
    if (!module->binary && !module->generated)
        close_module(TAKE(module));
    reply_bytes(socket, (const void *)&module, sizeof(void *));
}

static void look_up(struct served_module *module, enum symbol_query query, uint64_t address,
                    struct place_list *places)
{
    naming_begin_address();
    if (module->binary)
        binary_lookup(module->binary, query, address, places);
    else if (query != QUERY_VARIABLE)
        module->generated->lookup(module->generated, address, places);
}

static void reply_answers(int socket, struct answer_writer *writer)
{
    struct byte_buffer reply = answer_writer_end(writer);
    reply_bytes(socket, reply.at, reply.size);
    free(reply.at);
}

static void answer_lookups(int socket, struct served_module *module, enum symbol_query query,
                           struct bytes addresses)
{
    struct answer_writer writer = {0};
    SCOPED(place_list_clear) struct place_list places = {0};
    while (addresses.size >= sizeof(uint64_t)) {
        places = (struct place_list){.items = places.items};
        look_up(module, query, bytes_unsigned(&addresses, sizeof(uint64_t)), &places);
        answer_writer_add(&writer, &places);
    }
    reply_answers(socket, &writer);
}

static bool next_stamped_address(struct bytes *addresses, struct stamped_address *next)
{
    struct bytes stored = bytes_take(addresses, sizeof *next);
    if (!stored.failed)
        memcpy(next, stored.at, sizeof *next);
    return !stored.failed;
}

static void answer_stamped_lookups(int socket, struct name_source *source, struct bytes addresses)
{
    struct answer_writer writer = {0};
    SCOPED(place_list_clear) struct place_list places = {0};
    source->refresh(source);
    for (struct stamped_address next; next_stamped_address(&addresses, &next);) {
        places = (struct place_list){.items = places.items};
        naming_begin_address();
        source->lookup_at(source, next.address, &next.stamp, &places);
        answer_writer_add(&writer, &places);
    }
    reply_answers(socket, &writer);
}

static void simplify_stamps(int socket, struct name_source *source, struct bytes addresses)
{
    SCOPED(free_memory) struct map_stamp *stamps = NULL;
    size_t count = 0;
    source->refresh(source);
    for (struct stamped_address next; next_stamped_address(&addresses, &next);)
        *APPEND(stamps, count) = source->simplify_stamp(source, next.address, next.stamp);
    reply_bytes(socket, stamps, count * sizeof *stamps);
}

static void read_code(int socket, struct binary *binary, uint64_t address, size_t size)
{
    SCOPED(free_memory) void *code = reallocate(NULL, size, 1);
    reply_bytes(socket, code, binary ? binary_read_code(binary, address, code, size) : 0);
}

static void send_build_id(int socket, struct binary *binary)
{
    SCOPED(free_memory) char *hex = binary ? binary_build_id(binary) : NULL;
    reply_text(socket, hex);
}

void naming_serve(void *search, int socket, struct subprocess_message *message)
{
    const struct naming_request *request = (const struct naming_request *)message->body;
    struct bytes tail = {.at = (const unsigned char *)(request + 1), .size = message->size - sizeof *request};
    struct served_module *module = request->handle;
    naming_begin_address();
    switch (request->kind) {
    case REQUEST_FIND:
        return find_module(socket, search, tail);
    case REQUEST_MATCH:
        return match_module(socket, search, tail);
    case REQUEST_OPEN:
        return open_module(socket, search, request->file, tail, message->fds);
    case REQUEST_CLOSE:
        close_module(module);
        return reply_text(socket, NULL);
    case REQUEST_BUILD_ID:
        return send_build_id(socket, module->binary);
    case REQUEST_LOOKUP:
        return answer_lookups(socket, module, request->query, tail);
    case REQUEST_LOOKUP_AT:
        return answer_stamped_lookups(socket, module->generated, tail);
    case REQUEST_SIMPLIFY:
        return simplify_stamps(socket, module->generated, tail);
    case REQUEST_READ_CODE:
        return read_code(socket, module->binary, request->code.address, request->code.size);
    case REQUEST_ADDRESS:
        return reply_bytes(
            socket,
            (const void *)&(uint64_t){
                module->binary ? binary_function_address(module->binary, bytes_text(&tail)) : 0},
            sizeof(uint64_t));
    case REQUEST_ADVICE:
        return reply_text(socket, module->binary ? binary_advice(module->binary)
                                                 : module->generated->advice(module->generated));
    case REQUEST_CHECKSUM:
        return reply_checksum(socket,
                              module->binary ? binary_source_md5(module->binary, bytes_text(&tail)) : NULL);
    }
}
