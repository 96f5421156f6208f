#include "sampler/findings.h"

#include <stdlib.h>

static size_t size_of(const struct finding *finding)
{
    return sizeof *finding + finding->snapshot.stack_size + finding->depth * sizeof *finding->frames;
}

void finding_destroy(struct finding *finding)
{
    free(finding->snapshot.stack);
    free(finding->frames);
    free(finding);
}

void findings_add(struct findings *findings, struct finding *finding)
{
    pthread_mutex_lock(&findings->lock);
    *(findings->first ? &findings->last->next : &findings->first) = finding;
    findings->last = finding;
    findings->bytes += size_of(finding);
    pthread_mutex_unlock(&findings->lock);
}

struct finding *findings_take(struct findings *findings)
{
    pthread_mutex_lock(&findings->lock);
    struct finding *finding = findings->first;
    if (finding) {
        findings->first = finding->next;
        findings->bytes -= size_of(finding);
    }
    pthread_mutex_unlock(&findings->lock);
    return finding;
}
