/* The messages between the front and the naming worker. Each request gets one reply. */
#pragma once

#include "base/bytes.h"
#include "symbols/symbols.h"

enum naming_request_kind {
    /*                    tail of the request      reply */
    REQUEST_FIND,      /* build-id in hex, path    path and descriptor, or empty */
    REQUEST_MATCH,     /* path, start of a file    the same, or the path of another build */
    REQUEST_OPEN,      /* path, found_at, fds      the handle, or 0 */
    REQUEST_CLOSE,     /*                          empty */
    REQUEST_BUILD_ID,  /*                          text: that of the file as it is now */
    REQUEST_LOOKUP,    /* addresses                an answer for each */
    REQUEST_LOOKUP_AT, /* stamped addresses        an answer for each */
    REQUEST_SIMPLIFY,  /* stamped addresses        a stamp for each */
    REQUEST_READ_CODE, /*                          the bytes */
    REQUEST_ADDRESS,   /* a function's symbol     its address, or 0 */
    REQUEST_ADVICE,    /*                          text, or empty */
    REQUEST_CHECKSUM,  /* path of a source file    its MD5, or empty */
};

enum { MAX_TAIL_BYTES = 16384 };

struct stamped_address {
    uint64_t address;
    struct map_stamp stamp;
};

/* A tail follows it, and then a zero byte. */
struct naming_request {
    enum naming_request_kind kind;
    struct served_module *handle; /* an address in the worker */
    union {
        struct module_file file; /* of REQUEST_OPEN; its descriptors only tell which ones were sent */
        enum symbol_query query;
        struct {
            uint64_t address, size;
        } code;
    };
};

struct byte_buffer {
    unsigned char *at;
    size_t size, capacity;
};

/* Builds the reply to REQUEST_LOOKUP. Starts zeroed. */
struct answer_writer {
    struct byte_buffer records, texts;
    struct {
        const char *text;
        uint32_t offset;
    } recent[256]; /* neighbouring addresses repeat the same few texts */
};

/* The texts must stay as they are until the end. */
void answer_writer_add(struct answer_writer *writer, const struct place_list *places);
/* The caller frees the result. */
struct byte_buffer answer_writer_end(struct answer_writer *writer);

struct answer_reader {
    struct bytes records, texts;
};

struct answer_reader answer_reader_begin(struct bytes reply);
/* Fills the empty `places`, with texts that point into the reply. A damaged reply gives no places. */
void answer_reader_next(struct answer_reader *reader, struct place_list *places);
