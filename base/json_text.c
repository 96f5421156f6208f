#include "base/json_text.h"

void json_text_write_part(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '"' || *at == '\\')
            putc_unlocked('\\', out);
        if (*at < ' ')
            fprintf(out, "\\u%04X", *at);
        else
            putc_unlocked(*at, out);
    }
}

void json_text_write(FILE *out, const char *text)
{
    if (!text) {
        fputs_unlocked("null", out);
        return;
    }
    putc_unlocked('"', out);
    json_text_write_part(out, text);
    putc_unlocked('"', out);
}
