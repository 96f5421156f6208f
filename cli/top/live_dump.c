#include "cli/top/live_dump.h"

#include "base/text_stream.h"
#include "output/dump/dump.h"
#include "target/live/live_target.h"

char *live_dump_finish(struct incident_dump *dump, const struct session *session, const struct report *report)
{
    if (!dump->is_collecting || !incident_dump_has_enough(dump, session))
        return NULL;
    struct target *target = live_target_create();
    struct diagnosis *diagnosis = diagnosis_create(target, session, &dump->samples, NULL, 0);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    if (diagnosis->thread_count > 0)
        dump_write_report(out, diagnosis, report, true);
    else
        fputs("No thread is left.\n", out);
    diagnosis_destroy(diagnosis);
    live_target_destroy(target);
    incident_dump_collect(dump, false);
    return text_stream_close(&stream);
}
