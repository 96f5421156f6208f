#include "aggregate/sample_file.h"

#include "aggregate/coalesce.h"
#include "aggregate/packed_sample.h"
#include "base/memory.h"
#include "base/scope.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { SAMPLES_PER_READ = 1024 };

struct sample_file {
    FILE *file;
    int write_errno;
    struct coalescer coalescer;
};

static void write_sample(void *context, const struct sample *sample)
{
    struct sample_file *sample_file = context;
    char bytes[sizeof *sample];
    if (!sample_file->write_errno &&
        fwrite_unlocked(bytes, sample_pack(bytes, sample), 1, sample_file->file) != 1)
        sample_file->write_errno = errno;
}

void sample_file_add(struct sample_file *sample_file, const struct sample *sample)
{
    coalescer_add(&sample_file->coalescer, sample, write_sample, sample_file);
}

static bool flush(struct sample_file *sample_file, struct error *err)
{
    if (!sample_file->write_errno && fflush(sample_file->file) != 0)
        sample_file->write_errno = errno;
    if (!sample_file->write_errno)
        return true;
    errno = sample_file->write_errno;
    fail_errno(err, "cannot keep the samples in a temporary file");
    return fail_hint(err, "point TMPDIR at a folder with more room");
}

/* Changes nothing in the file, since the run may go on. */
static bool sample_file_each(void *source, sample_visitor *visit, void *context, struct error *err)
{
    struct sample_file *sample_file = source;
    if (!flush(sample_file, err))
        return false;
    SCOPED(free_memory) char *bytes = allocate(SAMPLES_PER_READ, PACKED_SAMPLE_SIZE);
    struct sample sample = {0};
    for (size_t done = 0, used = 1; used > 0; done += used) {
        ssize_t size =
            pread(fileno(sample_file->file), bytes, SAMPLES_PER_READ * PACKED_SAMPLE_SIZE, (off_t)done);
        if (size < 0)
            return fail_errno(err, "cannot read the samples back from their temporary file");
        used = 0;
        for (size_t length; (length = sample_unpack(&sample, bytes + used, (size_t)size - used));
             used += length)
            if (!visit(context, &sample))
                return true;
    }
    for (uint32_t thread = 0; thread < sample_file->coalescer.thread_count; thread++) {
        const struct held_sample *held = &sample_file->coalescer.held[thread];
        if (held->present && !visit(context, &held->sample))
            break;
    }
    return true;
}

static void sample_file_destroy(void *source)
{
    struct sample_file *sample_file = source;
    (void)fclose(sample_file->file);
    coalescer_clear(&sample_file->coalescer);
    free(sample_file);
}

static int open_nameless_file(void)
{
    const char *folder = getenv("TMPDIR");
    int fd = open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    /* A bare or read-only container has no such folder. */
    return fd >= 0 ? fd : memfd_create("stakeout-samples", MFD_CLOEXEC);
}

struct sample_file *sample_file_attach(struct profile *profile, struct error *err)
{
    SCOPED(close_fd) int fd = open_nameless_file();
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file) {
        fail_errno(err, "cannot create a temporary file for the samples");
        return NULL;
    }
    take_fd(&fd);
    struct sample_file *sample_file = NEW(struct sample_file);
    sample_file->file = file;
    profile->samples = (struct sample_reader){
        .each = sample_file_each, .destroy = sample_file_destroy, .source = sample_file};
    return sample_file;
}
