#include "aggregate/annotate/source_texts.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

enum { TAB_WIDTH = 4, LONGEST_LINE = 1000 };

static void split_lines(struct source_text *text)
{
    for (const char *at = text->file.text, *end = at + text->file.size; at < end;) {
        *APPEND(text->lines, text->line_count) = at;
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        at = line_end ? line_end + 1 : end;
    }
}

const struct source_text *source_texts_get(struct source_texts *texts, uint32_t module, const char *path)
{
    uint32_t id = intern(&texts->paths, path, strlen(path), NULL);
    if (id < texts->count)
        return texts->texts[id];
    struct source_text *text = *APPEND(texts->texts, texts->count) = NEW(struct source_text);
    if (*path)
        text->file = source_file_read(texts->profile, module, path, &texts->search);
    if (text->file.text)
        split_lines(text);
    return text;
}

const char *source_texts_line(struct source_texts *texts, const struct source_text *text, uint32_t line)
{
    if (line == 0 || line > text->line_count)
        return NULL;
    char plain[LONGEST_LINE + TAB_WIDTH + 1];
    size_t length = 0;
    for (const char *at = text->lines[line - 1]; *at && *at != '\n' && length < LONGEST_LINE; at++) {
        do
            plain[length++] = strchr("\t\f\r", *at) ? ' ' : *at;
        while (*at == '\t' && length % TAB_WIDTH != 0);
    }
    while (length > 0 && plain[length - 1] == ' ')
        length--;
    plain[length] = '\0';
    SCOPED(free_memory) char *printable = text_printable(plain);
    return intern_text(&texts->printed, printable);
}

void source_texts_clear(struct source_texts *texts)
{
    for (uint32_t id = 0; id < texts->count; id++) {
        source_file_clear(&texts->texts[id]->file);
        free((void *)texts->texts[id]->lines);
        free(texts->texts[id]);
    }
    free((void *)texts->texts);
    intern_clear(&texts->paths);
    intern_clear(&texts->printed);
}
