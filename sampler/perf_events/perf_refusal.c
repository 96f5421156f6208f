#include "sampler/perf_events/perf_refusal.h"

#include "base/compat.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "sampler/perf_events/event_ring.h"
#include "sampler/perf_events/ring_size.h"
#include "symbols/kernel_symbols.h"
#include "target/live/proc.h"

#include <string.h>

/* The highest levels of kernel.perf_event_paranoid that allow each without a capability. Some distributions
 * add the ones above. */
enum { PARANOID_FOR_KERNEL = 1, PARANOID_FOR_USER_CODE = 2 };

/* Each message here heads a section of docs/troubleshooting.md. */
#define REFUSE(facts, err, cause, ...)                           \
    fail(err, "%s needs perf events%s: " cause, (facts)->option, \
         (facts)->needs_kernel ? " that see the kernel" : "", ##__VA_ARGS__)

static const char container_cure[] = "start the container with --cap-add PERFMON (SYS_ADMIN before Linux 5.8 "
                                     "or Docker 23), or run stakeout on the host";

static bool explain_paranoid(const struct perf_facts *facts, struct error *err)
{
    int level = facts->needs_kernel ? PARANOID_FOR_KERNEL : PARANOID_FOR_USER_CODE;
    /* Where it has CAP_PERFMON, the level is one that a distribution has added. */
    const char *capability = facts->has_perfmon ? "CAP_SYS_ADMIN" : "CAP_PERFMON";
    REFUSE(facts, err, "kernel.perf_event_paranoid is %ld, and stakeout lacks %s", facts->paranoid,
           capability);
    if (!facts->capability_obtainable)
        return fail_hint(err, "%s", container_cure);
    return fail_hint(err, "run stakeout with %s, or: sysctl kernel.perf_event_paranoid=%d",
                     facts->we_are_root ? capability : "sudo", level);
}

bool perf_explain(const struct perf_facts *facts, struct error *err)
{
    if (!facts->has_perf) {
        REFUSE(facts, err, "this kernel has none");
        return fail_hint(err, "leave out %s: stops need no perf events", facts->option);
    }
    if (facts->is_filtered) {
        REFUSE(facts, err, "a seccomp filter forbids perf_event_open");
        return fail_hint(err, "%s; under systemd, add @debug to SystemCallFilter=", container_cure);
    }
    if (facts->error == ENOMEM) {
        REFUSE(facts, err, "no more memory may be locked for them");
        return fail_hint(
            err, "raise `ulimit -l` or kernel.perf_event_mlock_kb, or run stakeout with CAP_IPC_LOCK");
    }
    if (facts->error != EACCES && facts->error != EPERM)
        return REFUSE(facts, err, "%s", strerror(facts->error));
    long most = facts->needs_kernel ? PARANOID_FOR_KERNEL : PARANOID_FOR_USER_CODE;
    bool is_exempt =
        facts->has_sys_admin || (facts->has_perfmon && facts->paranoid <= PARANOID_FOR_USER_CODE);
    if (facts->paranoid > most && !is_exempt)
        return explain_paranoid(facts, err);
    REFUSE(facts, err, "a security module or a user namespace denies them");
    return fail_hint(err,
                     "look for an AppArmor or SELinux denial in dmesg, or run stakeout as root on the host");
}

/* The kernel looks at the flags first, so any error but EINVAL is a seccomp filter's. */
static bool is_filtered(void)
{
    return syscall(SYS_perf_event_open, NULL, 0, -1, -1, ~0UL) < 0 && errno != EINVAL;
}

static bool refuse(const char *option, bool needs_kernel, struct error *err)
{
    const uint64_t perfmon = UINT64_C(1) << CAP_PERFMON, sys_admin = UINT64_C(1) << CAP_SYS_ADMIN;
    struct perf_facts facts = {option, needs_kernel, .error = errno};
    struct thread_status ours;
    proc_status(getpid(), getpid(), &ours);
    facts.is_filtered = is_filtered();
    facts.has_perf = !facts.is_filtered || proc_kernel_setting("perf_event_max_sample_rate") > 0;
    facts.paranoid = proc_kernel_setting("perf_event_paranoid");
    facts.we_are_root = geteuid() == 0;
    facts.has_perfmon = ours.effective_capabilities & perfmon;
    facts.has_sys_admin = ours.effective_capabilities & sys_admin;
    facts.capability_obtainable =
        ours.bounding_capabilities & (facts.has_perfmon ? sys_admin : perfmon | sys_admin);
    return perf_explain(&facts, err);
}

/* Opens the clock and `counter`, which may be NULL, as a run would. Leaves errno on failure. */
static bool can_sample(const struct event_spec *counter, unsigned rate_hz, pid_t tid, bool sees_kernel)
{
    struct sampler_config config = {.rate_hz = rate_hz, .counter_count = counter != NULL};
    if (counter)
        config.counters[0] = *counter;
    struct event_ring *ring = event_ring_open(&(struct ring_request){
        &config, tid, SMALLEST_PERF_COPY, ring_bytes_needed(SMALLEST_PERF_COPY), sees_kernel});
    if (ring)
        event_ring_close(ring);
    return ring;
}

static char *list_counters(const char *separator, bool sees_kernel)
{
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    struct event_spec spec;
    for (size_t i = 0, count = 0; event_spec_at(i, &spec); i++)
        if ((sees_kernel || !event_needs_kernel(&spec)) && can_sample(&spec, 1, 0, sees_kernel))
            fprintf(out, "%s%s", count++ ? separator : "", spec.name);
    return text_stream_close(&stream);
}

char *perf_working_counters(const char *separator, struct error *err)
{
    if (can_sample(NULL, 1, 0, false) || refuse("--event", false, err))
        return list_counters(separator, can_sample(NULL, 1, 0, true));
    return NULL;
}

static bool check_counter(const struct event_spec *spec, unsigned rate_hz, bool sees_kernel,
                          struct error *err)
{
    SCOPED(free_memory) char *option = text_format("--event %s", spec->name);
    if (event_needs_kernel(spec) && !can_sample(NULL, rate_hz, 0, true))
        return refuse(option, true, err);
    if (can_sample(spec, rate_hz, 0, sees_kernel))
        return true;
    if (errno == EACCES || errno == EPERM)
        return refuse(option, false, err);
    if (can_sample(spec, 1, 0, sees_kernel)) {
        fail(err, "%s: the kernel allows only %ld samples a second", option,
             proc_kernel_setting("perf_event_max_sample_rate"));
        return fail_hint(err, "lower --rate, or raise kernel.perf_event_max_sample_rate");
    }
    SCOPED(free_memory) char *working = list_counters(", ", sees_kernel);
    fail(err, "%s: this machine cannot sample that event%s", option,
         strstr(working, "cycles") ? "" : ", since it has no hardware counters, like many virtual ones");
    return fail_hint(err, "these work here: %s", working);
}

static bool check_kernel_names(struct error *err)
{
    enum kallsyms_access access = kallsyms_access();
    if (access == KALLSYMS_READABLE)
        return true;
    if (access == KALLSYMS_MISSING) {
        fail(err, "--kernel needs the kernel's symbols: /proc/kallsyms is missing or empty");
        return fail_hint(err, "run stakeout on the host, with a kernel that has CONFIG_KALLSYMS");
    }
    long level = proc_kernel_setting("kptr_restrict");
    fail(err,
         "--kernel needs the kernel's symbols: /proc/kallsyms hides their addresses (kernel.kptr_restrict is "
         "%ld)",
         level);
    return level > 1
               ? fail_hint(err, "allow them to root: sysctl kernel.kptr_restrict=1")
               : fail_hint(err, "run stakeout with sudo or CAP_SYSLOG; in a container, --cap-add SYSLOG");
}

bool perf_check(const struct sampler_config *config, struct error *err)
{
    if (!config->no_stop)
        return true;
    const char *option = config->kernel_frames ? "--kernel" : config->counter_count ? "--event" : "--no-stop";
    bool sees_kernel = can_sample(NULL, config->rate_hz, 0, true);
    if (!sees_kernel && (config->kernel_frames || !can_sample(NULL, config->rate_hz, 0, false)))
        return refuse(option, config->kernel_frames, err);
    /* A main thread that has exited gives ESRCH. */
    for (size_t i = 0; i < config->pid_count; i++)
        if (!can_sample(NULL, config->rate_hz, config->pids[i], sees_kernel) && errno != ESRCH)
            return refuse(option, config->kernel_frames, err);
    for (size_t i = 0; i < config->counter_count; i++)
        if (!check_counter(&config->counters[i], config->rate_hz, sees_kernel, err))
            return false;
    return !config->kernel_frames || check_kernel_names(err);
}
