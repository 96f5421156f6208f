#include "aggregate/sample_file.h"

#include "aggregate/coalesce.h"
#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { SAMPLES_PER_READ = 1024 };

struct spool {
    FILE *file;
    int write_errno;
    struct coalescer coalescer;
};

static void write_sample(void *context, const struct sample *sample)
{
    struct spool *spool = context;
    if (!spool->write_errno && fwrite_unlocked(sample, sizeof *sample, 1, spool->file) != 1)
        spool->write_errno = errno;
}

void spool_add(struct spool *spool, const struct sample *sample)
{
    coalescer_add(&spool->coalescer, sample, write_sample, spool);
}

static bool flush(struct spool *spool, struct error *err)
{
    if (!spool->write_errno && fflush(spool->file) != 0)
        spool->write_errno = errno;
    if (!spool->write_errno)
        return true;
    errno = spool->write_errno;
    fail_errno(err, "cannot keep the samples in a temporary file");
    return fail_hint(err, "point TMPDIR at a folder with more room");
}

/* Leaves the spool as it is: the run may go on. */
static bool spool_each(void *source, sample_visitor *visit, void *context, struct error *err)
{
    struct spool *spool = source;
    if (!flush(spool, err))
        return false;
    SCOPED(free_memory) struct sample *samples = allocate(SAMPLES_PER_READ, sizeof *samples);
    for (size_t done = 0, count = SAMPLES_PER_READ; count > 0; done += count) {
        ssize_t size = pread(fileno(spool->file), samples, SAMPLES_PER_READ * sizeof *samples,
                             (off_t)(done * sizeof *samples));
        if (size < 0)
            return fail_errno(err, "cannot read the samples back from their temporary file");
        count = (size_t)size / sizeof *samples;
        for (size_t i = 0; i < count; i++)
            if (!visit(context, &samples[i]))
                return true;
    }
    for (uint32_t thread = 0; thread < spool->coalescer.thread_count; thread++) {
        const struct held_sample *held = &spool->coalescer.held[thread];
        if (held->present && !visit(context, &held->sample))
            break;
    }
    return true;
}

static void spool_destroy(void *source)
{
    struct spool *spool = source;
    (void)fclose(spool->file);
    coalescer_clear(&spool->coalescer);
    free(spool);
}

static int open_nameless_file(void)
{
    const char *folder = getenv("TMPDIR");
    int fd = open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    /* A bare or read-only container has no such folder. */
    return fd >= 0 ? fd : memfd_create("stakeout-samples", MFD_CLOEXEC);
}

struct spool *spool_attach(struct profile *profile, struct error *err)
{
    SCOPED(close_fd) int fd = open_nameless_file();
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file) {
        fail_errno(err, "cannot create a temporary file for the samples");
        return NULL;
    }
    take_fd(&fd);
    struct spool *spool = NEW(struct spool);
    spool->file = file;
    profile->samples = (struct sample_source){.each = spool_each, .destroy = spool_destroy, .source = spool};
    return spool;
}
