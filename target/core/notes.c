/* A core's notes: its process, its threads, the signal, and the mapped files. They are read one at a time,
 * since most of their bytes are vector registers, of up to 11 KB a thread. */
#include "target/core/core.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/procfs.h>

/* Sixteen times the most that the kernel writes. */
enum { MAX_FILE_NOTE_BYTES = 256 << 20 };
enum { SHORT_NOTE_BYTES = 1024, MAX_OWNER_BYTES = 64 };

struct note {
    uint32_t type;
    bool is_of_kernel;     /* its type is one of the kernel's, whoever wrote it */
    uint64_t offset, size; /* of its contents */
    struct bytes contents; /* their start, if they are long */
};

/* False unless the note has exactly that size. */
static bool copy_contents(const struct note *note, void *structure, size_t size)
{
    if (note->size != size)
        return false;
    memcpy(structure, note->contents.at, size);
    return true;
}

static bool is_stop_signal(int number)
{
    return number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* The thread that took the signal comes first. The others repeat its number. */
static bool take_thread(struct core *core, const struct note *note)
{
    struct elf_prstatus status;
    bool is_new = false;
    if (copy_contents(note, &status, sizeof status) && status.pr_pid > 0)
        intern(&core->tids, &status.pr_pid, sizeof(pid_t), &is_new);
    if (!is_new)
        return false;
    *APPEND(core->threads, core->thread_count) =
        (struct core_thread){status.pr_pid, .inner_tid = status.pr_pid};
    if (core->thread_count > 1)
        return true;
    /* gdb describes the process before its threads. */
    core->facts.is_from_kernel = !core->facts.pid;
    if (status.pr_cursig > 0 && status.pr_cursig < NSIG && !is_stop_signal(status.pr_cursig))
        core->facts.signal = (struct core_signal){status.pr_cursig, .tid = status.pr_pid};
    return true;
}

static bool take_process(struct core *core, const struct note *note)
{
    struct elf_prpsinfo info;
    if (!copy_contents(note, &info, sizeof info) || info.pr_pid <= 0 || core->facts.pid)
        return false;
    core->facts.pid = info.pr_pid;
    /* Whoever owns the file could have put any user in it. */
    core->facts.uid = core->facts.uid ?: info.pr_uid;
    core->stat =
        (struct thread_stat){.parent = info.pr_ppid, .flags = info.pr_flag & THREAD_FORKED_WITHOUT_EXEC};
    memcpy(core->stat.name, info.pr_fname, sizeof info.pr_fname);
    size_t length = strnlen(info.pr_psargs, sizeof info.pr_psargs);
    bool is_cut = length >= sizeof info.pr_psargs - 1;
    while (length > 0 && info.pr_psargs[length - 1] == ' ')
        length--;
    core->facts.command_line = text_format("%.*s%s", (int)length, info.pr_psargs, is_cut ? "..." : "");
    return true;
}

static void take_signal(struct core_signal *signal, const struct note *note)
{
    siginfo_t info;
    if (!copy_contents(note, &info, sizeof info) || info.si_signo != signal->number)
        return;
    signal->has_details = true;
    signal->code = info.si_code;
    signal->address = (uintptr_t)info.si_addr;
    signal->sender = info.si_pid;
    signal->call = info.si_syscall;
}

static void take_auxiliary_vector(struct core *core, struct bytes vector)
{
    while (vector.size > 0) {
        uint64_t type = bytes_unsigned(&vector, sizeof type), value = bytes_unsigned(&vector, sizeof value);
        if (type == AT_ENTRY)
            core->entry_point = value;
        else if (type == AT_SYSINFO_EHDR)
            core->vdso = value;
        else if (type == AT_PAGESZ && value > 0 && powerof2(value))
            core->page_size = value;
    }
}

/* A count and a page size; a start, an end and a page for each mapping; and then their paths. */
static bool take_files(struct core *core, const struct note *note)
{
    if (core->file_note || note->size > MAX_FILE_NOTE_BYTES)
        return false;
    core->file_note = allocate(note->size + 1, 1);
    if (pread(core->fd, core->file_note, note->size, (off_t)note->offset) != (ssize_t)note->size)
        return false;
    struct bytes paths = {.at = (unsigned char *)core->file_note, .size = note->size};
    uint64_t count = bytes_unsigned(&paths, sizeof count),
             page_size = bytes_unsigned(&paths, sizeof page_size);
    struct bytes rows = bytes_take(&paths, MIN(count, note->size) * 3 * sizeof(uint64_t));
    for (uint64_t last_end = 0; rows.size > 0;) {
        struct file_range range = {.start = bytes_unsigned(&rows, sizeof range.start)};
        range.end = bytes_unsigned(&rows, sizeof range.end);
        range.file_offset = bytes_unsigned(&rows, sizeof range.file_offset) * page_size;
        range.path = bytes_text(&paths);
        if (paths.failed || range.start < last_end || range.end <= range.start)
            return false;
        range.deleted = path_cut_deleted((char *)range.path);
        last_end = range.end;
        *APPEND(core->ranges, core->range_count) = range;
    }
    return !paths.failed;
}

static bool take_note(struct core *core, const struct note *note)
{
    if (!note->is_of_kernel)
        return true;
    if (note->type == NT_PRPSINFO)
        return take_process(core, note);
    if (note->type == NT_FILE)
        return take_files(core, note);
    if (note->type == NT_PRSTATUS && !take_thread(core, note))
        return false;
    if (note->type == NT_AUXV)
        take_auxiliary_vector(core, note->contents);
    else if (note->type == NT_SIGINFO && core->thread_count == 1)
        take_signal(&core->facts.signal, note);
    else if (core->thread_count > 0 && note->size <= LONGEST_REGISTER_NOTE_BYTES)
        arch_take_core_note(&core->threads[core->thread_count - 1].state, note->type, note->contents);
    return true;
}

/* `bytes` are those of the file from `offset` on. False for what cannot be a note. */
static bool parse_note(struct bytes bytes, uint64_t offset, struct note *note)
{
    uint64_t owner_size = bytes_unsigned(&bytes, 4), size = bytes_unsigned(&bytes, 4);
    *note = (struct note){.type = (uint32_t)bytes_unsigned(&bytes, 4),
                          .offset = offset + sizeof(Elf64_Nhdr) + roundup(owner_size, 4),
                          .size = size};
    const char *owner = bytes_string_at(bytes_take(&bytes, roundup(owner_size, 4)), 0) ?: "";
    note->is_of_kernel = strcmp(owner, "CORE") == 0 || strcmp(owner, "LINUX") == 0;
    note->contents = bytes_take(&bytes, MIN(size, bytes.size));
    return owner_size > 0 && owner_size <= MAX_OWNER_BYTES;
}

bool core_read_notes(struct core *core, const Elf64_Phdr *segment, const char *name, struct error *err)
{
    struct core_facts *facts = &core->facts;
    uint64_t at = segment->p_offset, end = at + segment->p_filesz;
    unsigned char buffer[sizeof(Elf64_Nhdr) + MAX_OWNER_BYTES + SHORT_NOTE_BYTES];
    while (at < end && at + sizeof(Elf64_Nhdr) <= facts->size) {
        size_t size = MIN(sizeof buffer, facts->size - at);
        if (pread(core->fd, buffer, size, (off_t)at) != (ssize_t)size)
            return fail(err, "cannot read %s at byte %" PRIu64, name, at);
        struct note note;
        bool is_sound = parse_note((struct bytes){.at = buffer, .size = size}, at, &note) &&
                        note.offset + note.size <= end;
        if (is_sound && note.offset + note.size > facts->size)
            break;
        if (!is_sound || !take_note(core, &note))
            return fail(err, "%s is damaged: the note at byte %" PRIu64 " makes no sense", name, at);
        at = note.offset + roundup(note.size, 4);
    }
    /* gdb writes the auxiliary vector after the last thread, and the kernel after the first. */
    facts->lacks_threads = at < end && (facts->is_from_kernel || !core->entry_point);
    facts->lacks_file_list = !core->file_note;
    if (!facts->pid && core->thread_count > 0)
        facts->pid = core->threads->tid;
    return true;
}
