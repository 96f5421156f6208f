/* The threads that a verdict speaks of. A recording has the verdict only as text. */
#include "output/page/data.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

struct mentions {
    const struct profile *profile;
    enum mention *by_thread;
};

static void mention(const struct mentions *mentions, long first, long last, enum mention kind)
{
    for (uint32_t id = 0; first > 0 && id < mentions->profile->thread_count; id++) {
        pid_t tid = mentions->profile->threads[id].tid;
        if (first <= tid && tid <= last)
            mentions->by_thread[id] = MAX(mentions->by_thread[id], kind);
    }
}

/* "4121, 4130-4170)" */
static void mention_list(const struct mentions *mentions, const char *list)
{
    for (char *end;; list = end + 1) {
        long first = strtol(list, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        mention(mentions, first, last, MENTIONED_IN_GROUP);
        if (*end != ',')
            return;
    }
}

enum mention *verdict_mentions(const struct profile *profile)
{
    static const char one[] = "thread ", several[] = "threads (";
    struct mentions mentions = {profile, allocate(profile->thread_count, sizeof(enum mention))};
    for (const char *at = profile->run.verdict; *at; at++) {
        if (text_starts_with(at, several)) {
            mention_list(&mentions, at + strlen(several));
        } else if (text_starts_with(at, one)) {
            long tid = strtol(at + strlen(one), NULL, 10);
            mention(&mentions, tid, tid, MENTIONED_ALONE);
        }
    }
    return mentions.by_thread;
}
