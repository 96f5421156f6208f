#include "cli/incident_dump.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "output/dump/dump.h"
#include "target/live/live_target.h"

/* For the sampler to tell which threads run: two ticks and a flush, at the usual rate. */
#define FIRST_SAMPLES_NS (200 * NS_PER_MS)

void incident_dump_clear(struct incident_dump *dump)
{
    incident_dump_drop(dump);
    dump_samples_clear(&dump->samples);
    free(dump->death_verdict);
    free(dump->death_text);
}

void incident_dump_collect(struct incident_dump *dump, bool is_wanted)
{
    if (is_wanted == dump->is_collecting)
        return;
    dump->is_collecting = is_wanted;
    dump_samples_clear(&dump->samples);
    dump->samples = (struct dump_samples){0};
    dump_samples_restart(&dump->samples);
}

void incident_dump_observe(struct incident_dump *dump, const struct session *session, uint32_t thread)
{
    if (dump->is_collecting)
        dump_samples_observe(&dump->samples, session, thread);
}

void incident_dump_end_thread(struct incident_dump *dump, uint32_t thread)
{
    if (thread >= dump->samples.count)
        return;
    spin_detector_clear(&dump->samples.threads[thread].busy);
    dump->samples.threads[thread] = (struct thread_samples){0};
}

bool incident_dump_has_enough(const struct incident_dump *dump, const struct session *session)
{
    return monotonic_ns() >= dump->samples.start_ns + FIRST_SAMPLES_NS &&
           !dump_samples_wants_more_samples(&dump->samples, session);
}

void incident_dump_take(struct incident_dump *dump, const struct session *session, bool native, bool is_late)
{
    uint64_t now_ns = monotonic_ns() - session->start_monotonic_ns;
    struct target *target = live_target_create();
    struct diagnosis *diagnosis = diagnosis_create(target, session, &dump->samples, NULL, 0);
    if (diagnosis->thread_count > 0) {
        incident_dump_drop(dump);
        dump->text = dump_text(diagnosis, &(struct filters){.native = native});
        dump->verdict = diagnosis_verdict(diagnosis);
        dump->taken_ns = now_ns;
        suspects_add(&dump->suspects, diagnosis, false);
        dump->is_late = is_late;
    }
    diagnosis_destroy(diagnosis);
    live_target_destroy(target);
}

void incident_dump_add_death(struct incident_dump *dump, const struct diagnosis *death, bool native)
{
    dump->death_verdict = diagnosis_verdict(death);
    dump->death_text = dump_text(death, &(struct filters){.native = native});
    suspects_add(&dump->suspects, death, false);
}

void incident_dump_drop(struct incident_dump *dump)
{
    free(TAKE(dump->verdict));
    free(TAKE(dump->text));
    suspects_clear(&dump->suspects);
}
