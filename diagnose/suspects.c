#include "diagnose/suspects.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/diagnosis.h"

void suspects_add(struct suspects *suspects, const struct diagnosis *diagnosis, bool proven_only)
{
    SCOPED(intern_clear) struct intern_table found = {0};
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        for (size_t member = 0; (finding->proven || !proven_only) && member < finding->tid_count; member++)
            intern(&found, &finding->tids[member], sizeof(pid_t), NULL);
    }
    for (size_t i = 0; i < diagnosis->thread_count; i++) {
        const struct dump_thread *thread = diagnosis->threads[i];
        bool is_found = intern_find(&found, &thread->tid, sizeof(pid_t)) != NO_ID;
        bool is_unexplained = !proven_only && (thread->state == STATE_LOCK || thread->is_unusual);
        if (is_found || is_unexplained || thread->role == ROLE_BEHIND || thread->role == ROLE_BUSY)
            *APPEND(suspects->threads, suspects->count) =
                (struct suspect){thread->tid, thread->role < ROLE_BEHIND ? INVOLVED_AS_CAUSE : INVOLVED};
    }
}

void suspects_add_cause(struct suspects *suspects, pid_t tid)
{
    *APPEND(suspects->threads, suspects->count) = (struct suspect){tid, INVOLVED_AS_CAUSE};
}

void suspects_clear(struct suspects *suspects)
{
    free(suspects->threads);
    *suspects = (struct suspects){0};
}
