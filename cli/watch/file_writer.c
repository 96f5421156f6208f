#include "cli/watch/file_writer.h"

#include "aggregate/recording.h"
#include "base/clock.h"
#include "base/draft_file.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/message.h"
#include "cli/watch/clock_text.h"
#include "cli/watch/written_files.h"

#include <ctype.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CHECK_EVERY_NS (2 * NS_PER_MS)

/* Beyond these the disk has stopped answering, and each holds a copy of our memory. */
enum { MOST_WRITERS = 16 };

/* In memory that the writing process shares with us. */
struct outcome {
    bool is_written;
    char path[PATH_MAX];
    struct file_identity identity;
    struct error err;
};

struct job {
    pid_t pid;
    struct outcome *outcome;
    struct watch_file file;
    uint64_t clock_ns;
    char *reason; /* or NULL */
};

struct file_writer {
    const struct options *options;
    struct line_printer *lines;
    char *folder;                  /* ends in a slash, and does not begin like an option */
    struct job jobs[MOST_WRITERS]; /* oldest first */
    size_t job_count, lost_count;
    struct written_files written;
};

/* With those above it. Whether that has worked shows when a file is created. */
static void make_folder(const char *folder)
{
    SCOPED(free_memory) char *path = text_copy(folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

static bool check_folder(const char *folder, struct error *err)
{
    SCOPED(free_memory) char *path = text_format("%sfile", folder);
    SCOPED(draft_file_close) struct draft_file draft = NO_DRAFT_FILE;
    make_folder(folder);
    return draft_file_create(&draft, path) || fail_errno(err, "cannot write into %s", folder);
}

DEFINE_GUARD(destroy_file_writer, struct file_writer, file_writer_destroy)

struct file_writer *file_writer_create(const struct options *options, struct line_printer *lines,
                                       struct error *err)
{
    const char *typed = options->output_count ? options->outputs[0] : ".";
    SCOPED(destroy_file_writer) struct file_writer *writer = NEW(struct file_writer);
    writer->options = options;
    writer->lines = lines;
    writer->folder =
        text_format("%s%s%s", *typed == '-' ? "./" : "", typed, text_ends_with(typed, "/") ? "" : "/");
    writer->written.most_bytes = options->watch.most_bytes;
    if (options->watch.exec && !exec_command_parse(&writer->written.command, options->watch.exec, err))
        return NULL;
    return report_check_run(&options->report, &(struct run){0}, "watch", err) &&
                   check_folder(writer->folder, err)
               ? TAKE(writer)
               : NULL;
}

void file_writer_destroy(struct file_writer *writer)
{
    if (!writer)
        return;
    written_files_clear(&writer->written);
    free(writer->folder);
    free(writer);
}

/* A process chooses its own name, so only harmless characters are kept. */
static char *spell_name(const char *name)
{
    char *plain = text_copy(*name ? name : "process");
    for (char *at = plain; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == plain || !strchr(".-", *at)))
            *at = '_';
    return plain;
}

static void choose_path(char *path, const char *folder, const struct file_request *request)
{
    SCOPED(free_memory) char *name = spell_name(request->process_name);
    struct figure clock = clock_for_name(request->clock_ns + request->time_ns);
    struct file_identity other;
    char number[16] = "";
    for (unsigned attempt = 2;; snprintf(number, sizeof number, "-%u", attempt++)) {
        int length = snprintf(path, PATH_MAX, "%s%s-%s-%s%s%s", folder, name, clock.text, request->trigger,
                              number, request->format ? request->format->suffix : RECORDING_SUFFIX);
        if (length >= PATH_MAX || !file_identify(path, &other))
            return;
    }
}

static bool write_report(const char *path, const struct format *format, const struct profile *profile,
                         const struct options *options, struct error *err)
{
    /* --thread is for the trigger. */
    struct report_options report = options->report;
    report.filters.threads = NULL;
    SCOPED(destroy_selection) struct selection *selection = selection_create(profile, &report.filters, err);
    SCOPED(draft_file_close) struct draft_file draft = NO_DRAFT_FILE;
    if (!selection)
        return false;
    FILE *out = draft_file_create(&draft, path) ? fdopen(dup(draft.fd), "w") : NULL;
    if (!out)
        return fail_errno(err, "cannot create %s", path);
    bool is_made = format->write(out, &(struct report){.selection = selection, .options = &report}, err);
    bool is_whole = !ferror(out);
    if (fclose(out) != 0 || !is_whole)
        return fail_errno(err, "cannot write %s", path);
    return is_made && (draft_file_publish(&draft, path, false) || fail_errno(err, "cannot create %s", path));
}

static _Noreturn void write_file(const struct file_writer *writer, const struct file_request *request,
                                 struct outcome *outcome)
{
    prctl(PR_SET_NAME, "stake-writer");
    /* The sampler ends when its socket is closed, and our readers wait for their pipes. */
    close_all_but(NULL, 0, true);
    struct profile *profile = slices_to_profile(request->slices, request->slice_count, request->profile);
    profile->run.start_realtime_ns = request->clock_ns + slice_start_ns(request->slices[0]);
    profile->run.verdict = profile_lines(profile, request->verdict);
    profile->run.dump = profile_lines(profile, request->dump);
    profile_mark_suspects(profile, &request->suspects);
    make_folder(writer->folder);
    choose_path(outcome->path, writer->folder, request);
    outcome->is_written = request->format ? write_report(outcome->path, request->format, profile,
                                                         writer->options, &outcome->err)
                                          : recording_save(outcome->path, false, profile, &outcome->err);
    file_identify(outcome->path, &outcome->identity);
    _exit(EXIT_SUCCESS);
}

static void print_line(const struct file_writer *writer, const struct job *job, const char *path)
{
    if (!job->reason)
        return;
    SCOPED(free_memory)
    char *line = text_format("%s  %s  %s", clock_for_people(job->clock_ns).text, job->reason, path);
    SCOPED(free_memory) char *printable = text_printable(line);
    SCOPED(free_memory) char *whole = text_format("%s\n", printable);
    line_printer_add(writer->lines, whole);
}

static void tell_of_loss(struct file_writer *writer, const struct job *job, const char *cause)
{
    print_line(writer, job, "(not written)");
    message("%s; sampling goes on", cause);
    writer->lost_count++;
}

static void job_clear(struct job *job)
{
    if (job->outcome != MAP_FAILED)
        munmap(job->outcome, sizeof *job->outcome);
    free(job->reason);
}

void file_writer_start(struct file_writer *writer, const struct file_request *request)
{
    struct job job = {
        .outcome = mmap(NULL, sizeof *job.outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        .file = {.trigger = request->trigger,
                 .from_ns = request->clock_ns + slice_start_ns(request->slices[0]),
                 .until_ns = request->clock_ns + request->profile->run.duration_ns},
        .clock_ns = request->clock_ns + request->time_ns,
        .reason = request->reason ? text_copy(request->reason) : NULL,
    };
    struct error err;
    if (writer->job_count == MOST_WRITERS) {
        fail(&err, "cannot write into %s: the last %d files are still being written", writer->folder,
             MOST_WRITERS);
    } else if (job.outcome == MAP_FAILED || (job.pid = fork()) < 0) {
        fail_errno(&err, "cannot start a process to write into %s", writer->folder);
    } else if (job.pid == 0) {
        write_file(writer, request, job.outcome);
    } else {
        writer->jobs[writer->job_count++] = job;
        return;
    }
    tell_of_loss(writer, &job, err.message);
    job_clear(&job);
}

bool file_writer_is_busy(const struct file_writer *writer)
{
    return writer->job_count >= MOST_WRITERS / 2;
}

static void end_job(struct file_writer *writer, struct job *job)
{
    const struct outcome *outcome = job->outcome;
    if (outcome->is_written) {
        print_line(writer, job, outcome->path);
        job->file.path = text_copy(outcome->path);
        job->file.identity = outcome->identity;
        written_files_add(&writer->written, job->file);
    } else {
        tell_of_loss(writer, job,
                     *outcome->err.message ? outcome->err.message
                                           : "a process that was writing a file was killed");
    }
    job_clear(job);
}

bool file_writer_serve(struct file_writer *writer)
{
    /* In order, so that the lines are too. */
    while (writer->job_count > 0 && waitpid(writer->jobs->pid, NULL, WNOHANG) != 0) {
        end_job(writer, writer->jobs);
        memmove(writer->jobs, writer->jobs + 1, --writer->job_count * sizeof *writer->jobs);
    }
    written_files_serve(&writer->written);
    return writer->job_count > 0;
}

bool file_writer_finish(struct file_writer *writer)
{
    while (file_writer_serve(writer))
        sleep_for(CHECK_EVERY_NS);
    written_files_finish(&writer->written);
    if (writer->lost_count > 0)
        message("%zu file%s could not be written", writer->lost_count, plural(writer->lost_count));
    return writer->lost_count == 0;
}
