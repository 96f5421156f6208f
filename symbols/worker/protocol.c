#include "symbols/worker/protocol.h"

#include "base/bytes.h"
#include "base/memory.h"

/* A reply holds the records, the texts, and the size of the records as 8 bytes. */
struct answer_record {
    uint64_t start, end, place_count;
};

/* Texts are offsets plus 1, and 0 for NULL. */
struct place_record {
    uint32_t name, full_name, declaring_file, declaring_line, file, line, named;
};

static void append(struct byte_buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (buffer->capacity - buffer->size < size) {
        buffer->capacity = 2 * (buffer->size + size);
        buffer->at = reallocate(buffer->at, buffer->capacity, 1);
    }
    memcpy(buffer->at + buffer->size, bytes, size);
    buffer->size += size;
}

static uint32_t write_text(struct answer_writer *writer, const char *text)
{
    if (!text)
        return 0;
    __auto_type recent = &writer->recent[(uintptr_t)text / sizeof(max_align_t) % COUNT_OF(writer->recent)];
    if (recent->text != text) {
        recent->text = text;
        recent->offset = writer->texts.size;
        append(&writer->texts, text, strlen(text) + 1);
    }
    return recent->offset + 1;
}

void answer_writer_add(struct answer_writer *writer, const struct place_list *places)
{
    struct answer_record answer = {places->start, places->end, places->count};
    append(&writer->records, &answer, sizeof answer);
    for (size_t i = 0; i < places->count; i++) {
        const struct symbol_place *place = &places->items[i];
        struct place_record record = {
            .declaring_line = place->function.line, .line = place->line, .named = place->function.named};
        record.name = write_text(writer, place->function.name);
        record.full_name = write_text(writer, place->function.full_name);
        record.declaring_file = write_text(writer, place->function.file);
        record.file = write_text(writer, place->file);
        append(&writer->records, &record, sizeof record);
    }
}

struct byte_buffer answer_writer_end(struct answer_writer *writer)
{
    uint64_t texts_start = writer->records.size;
    append(&writer->records, writer->texts.at, writer->texts.size);
    append(&writer->records, &texts_start, sizeof texts_start);
    free(writer->texts.at);
    return writer->records;
}

struct answer_reader answer_reader_begin(struct bytes reply)
{
    struct bytes body = bytes_slice(reply, 0, reply.size - sizeof(uint64_t));
    struct bytes records = bytes_take(&body, bytes_number_at(reply, body.size, sizeof(uint64_t)));
    return (struct answer_reader){records, body};
}

static const char *read_text(const struct answer_reader *reader, uint32_t field)
{
    return field ? bytes_string_at(reader->texts, field - 1) : NULL;
}

static bool read_record(struct answer_reader *reader, void *record, size_t size)
{
    struct bytes stored = bytes_take(&reader->records, size);
    if (!stored.failed)
        memcpy(record, stored.at, size);
    return !stored.failed;
}

void answer_reader_next(struct answer_reader *reader, struct place_list *places)
{
    struct answer_record answer;
    struct place_record record;
    if (!read_record(reader, &answer, sizeof answer))
        return;
    places->start = answer.start;
    places->end = answer.end;
    while (places->count < answer.place_count && read_record(reader, &record, sizeof record)) {
        struct symbol_function function = {
            read_text(reader, record.name) ?: "", read_text(reader, record.full_name) ?: "",
            read_text(reader, record.declaring_file), record.declaring_line, record.named};
        *APPEND(places->items, places->count) =
            (struct symbol_place){function, read_text(reader, record.file), record.line};
    }
}
