#include "base/text.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text_stream.h"
#include "diagnose/interpreter_frames.h"
#include "diagnose/thread_sets.h"
#include "output/dump/selection.h"
#include "output/figures.h"
#include "symbols/read_error.h"

#include <inttypes.h>
#include <string.h>

enum {
    NAMES_SHOWN = 16,
    WAITS_SHOWN = 8,
    PROCESSES_SHOWN = 20,
    TASK_GROUPS_SHOWN = 50,
    GOROUTINE_GROUPS_SHOWN = 50,
    COMMAND_LINE_BYTES = 200,
    FRAME_INDENT = sizeof "    #12  " - 1,
    FUNCTION_COLUMNS = 44,
    LONGEST_PERIOD = 8, /* of a recursion that is folded up */
    FEWEST_REPEATS = 4,
    FEWEST_FOLDED_GROUPS = 4, /* fewer fit on a screen */
    CALLS_IN_FOLDED_LINE = 3,
};

struct styles {
    const char *grave, *bold, *faint, *plain;
};

struct dump_printer {
    FILE *out;
    struct styles style;
    const struct diagnosis *diagnosis;
    unsigned width; /* of the terminal, or 0 */
    const struct dump_selection *selection;
};

static void write_verdict(const struct dump_printer *printer)
{
    SCOPED(free_memory) char *verdict = diagnosis_verdict(printer->diagnosis);
    const struct finding *first = printer->diagnosis->findings;
    const char *style =
        first->proven || first->kind == FINDING_SIGNAL ? printer->style.grave : printer->style.bold;
    for (char *rest, *line = strtok_r(verdict, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        fprintf(printer->out, "%s%s%s\n", *line == ' ' ? "" : style, line, printer->style.plain);
        style = printer->style.bold;
    }
}

static void write_processes(const struct dump_printer *printer)
{
    const struct diagnosis *diagnosis = printer->diagnosis;
    SCOPED(grouping_clear) struct grouping processes = {0};
    for (size_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++)
        grouping_add(&processes, &diagnosis->threads[i]->pid, sizeof(pid_t), diagnosis->threads[i]);
    for (size_t i = 0; i < MIN(processes.count, PROCESSES_SHOWN); i++) {
        const struct thread_group *group = &processes.groups[i];
        const struct dump_thread *first = group->threads[0];
        const char *whole =
            first->sampled ? diagnosis->session->processes[first->sampled->process].command_line ?: "" : "";
        SCOPED(free_memory) char *start = text_format("%.*s", COMMAND_LINE_BYTES, whole);
        SCOPED(free_memory) char *command_line = text_printable(start);
        fprintf(printer->out, "process %d (%s), %s thread%s%s%s%s\n", first->pid, first->process_name,
                figure_count(group->count).text, plural(group->count), *whole ? ": " : "", command_line,
                strlen(whole) > COMMAND_LINE_BYTES ? "..." : "");
    }
    if (processes.count > PROCESSES_SHOWN)
        fprintf(printer->out, "and %zu more processes\n", processes.count - PROCESSES_SHOWN);
}

static void write_ids(FILE *out, const struct thread_group *group)
{
    SCOPED(free_memory) char *ids = thread_id_ranges(group->threads, group->count, SIZE_MAX);
    fputs(ids, out);
}

/* "4122-4125 (worker), 4130 (io)" */
static void write_members(const struct dump_printer *printer, const struct thread_group *group)
{
    SCOPED(grouping_clear) struct grouping names = {0};
    SCOPED(thread_group_clear) struct thread_group rest = {0};
    for (size_t i = 0; i < group->count; i++) {
        struct dump_thread *thread = group->threads[i];
        uintptr_t key[] = {(uintptr_t)thread->name, thread->tid == thread->pid ? 0 : (uintptr_t)thread->pid};
        key[1] = printer->diagnosis->session->process_count > 1 ? key[1] : 0;
        if (names.count < NAMES_SHOWN || intern_find(&names.keys, key, sizeof key) != NO_ID)
            grouping_add(&names, key, sizeof key, thread);
        else
            thread_group_add(&rest, thread);
    }
    for (size_t i = 0; i < names.count; i++) {
        const struct dump_thread *first = names.groups[i].threads[0];
        fputs(i ? ", " : "", printer->out);
        write_ids(printer->out, &names.groups[i]);
        if (*first->name)
            fprintf(printer->out, " (%s)", first->name);
        if (printer->diagnosis->session->process_count > 1 && first->tid != first->pid)
            fprintf(printer->out, " of process %d", first->pid);
    }
    if (rest.count) {
        fputs(", and ", printer->out);
        write_ids(printer->out, &rest);
    }
}

static void write_heading(const struct dump_printer *printer, const struct thread_group *group)
{
    static const char *const roles[ROLE_NONE + 1] = {
        [ROLE_DEADLOCKED] = "deadlocked",  [ROLE_ABANDONED] = "no live holder",
        [ROLE_IN_CYCLE] = "in a cycle",    [ROLE_DISK] = "D state",
        [ROLE_HOLDER] = "holds up others", [ROLE_SPINNING] = "spinning",
        [ROLE_BEHIND] = "held up",         [ROLE_BUSY] = "busy",
        [ROLE_CRASHED] = "crashed",
    };
    enum role role = group->threads[0]->role;
    if (group->count == 1)
        fprintf(printer->out, "\n%sthread ", printer->style.bold);
    else
        fprintf(printer->out, "\n%s%s threads: ", printer->style.bold, figure_count(group->count).text);
    write_members(printer, group);
    if (roles[role])
        fprintf(printer->out, "  %s[%s]", role <= ROLE_ABANDONED ? printer->style.grave : "", roles[role]);
    fprintf(printer->out, "%s\n", printer->style.plain);
}

static void write_waits(const struct dump_printer *printer, const struct thread_group *group)
{
    SCOPED(grouping_clear) struct grouping waits = {0};
    for (size_t i = 0; i < group->count; i++)
        grouping_add(&waits, &group->threads[i]->activity_text, sizeof(const char *), group->threads[i]);
    grouping_sort_by_size(&waits);
    for (size_t i = 0; i < MIN(waits.count, WAITS_SHOWN); i++) {
        const struct thread_group *alike = &waits.groups[i];
        fputs("  ", printer->out);
        if (waits.count > 1) {
            write_ids(printer->out, alike);
            fputs(alike->count > 1 ? ": " : " ", printer->out);
        }
        fprintf(printer->out, "%s%s\n", alike->count > 1 ? "each " : "", alike->threads[0]->activity_text);
    }
    if (waits.count > WAITS_SHOWN)
        fprintf(printer->out, "  and %zu more waits, which -f json lists\n", waits.count - WAITS_SHOWN);
    if (group->threads[0]->kernel_stack && !printer->diagnosis->session->kernel)
        fprintf(printer->out, "  %skernel: %s%s\n", printer->style.faint, group->threads[0]->kernel_stack,
                printer->style.plain);
}

static size_t name_columns(const struct dump_frame *frame)
{
    return text_width(frame->function) + (frame->inlined ? strlen(" (inlined)") : 0);
}

/* Leaves out leading folders until the line fits, but never the file's own name. */
static void write_place(const struct dump_printer *printer, const struct dump_frame *frame, size_t column)
{
    static const char omitted[] = "...";
    SCOPED(free_memory) char *place = text_format("%s:%u", frame->file, frame->line);
    const char *rest = place;
    size_t room = printer->width ? excess(printer->width, column) : SIZE_MAX;
    for (const char *slash;
         text_width(rest) + (rest > place ? strlen(omitted) : 0) > room && (slash = strchr(rest + 1, '/'));)
        rest = slash;
    fprintf(printer->out, "%s%s", rest > place ? omitted : "", rest);
}

static void write_frame(const struct dump_printer *printer, const struct dump_stack *stack, size_t level,
                        size_t columns)
{
    const struct dump_frame *frame = &stack->frames[level];
    fprintf(printer->out, "    %s#%-3zu%s %s%s%s", printer->style.faint, level, printer->style.plain,
            frame->function, printer->style.faint, frame->inlined ? " (inlined)" : "");
    int gap = (int)(columns - MIN(columns, name_columns(frame))) + 2;
    if (frame->file && frame->line) {
        fprintf(printer->out, "%s%*s", printer->style.plain, gap, "");
        write_place(printer, frame, FRAME_INDENT + name_columns(frame) + (size_t)gap);
    } else if (frame->named) {
        fprintf(printer->out, "%*s%s", gap, "", frame->module);
    }
    fprintf(printer->out, "%s\n", printer->style.plain);
}

/* Compares frames as they are shown: two calls on one line, or in a function without lines, look the same. */
static bool is_same_call(const struct dump_frame *a, const struct dump_frame *b)
{
    return a->line == b->line && a->inlined == b->inlined && strcmp(a->function, b->function) == 0 &&
           strcmp(a->module, b->module) == 0;
}

/* How many frames from `level` on are whole repetitions of the `period` frames before it. 0 if too few to
 * fold. */
static size_t count_repeated(const struct dump_stack *stack, size_t level, size_t *period)
{
    for (*period = 1; *period <= MIN(level, LONGEST_PERIOD); ++*period) {
        size_t end = level;
        while (end < stack->depth && is_same_call(&stack->frames[end], &stack->frames[end - *period]))
            end++;
        if (end - level >= FEWEST_REPEATS * *period)
            return (end - level) / *period * *period;
    }
    return 0;
}

static void write_frames(const struct dump_printer *printer, struct dump_stack whole)
{
    struct dump_stack stack = whole;
    if (whole.internal_count > 0) {
        stack.frames += whole.internal_count;
        stack.depth -= whole.internal_count;
    }
    size_t columns = 0;
    for (size_t level = 0; level < stack.depth; level++)
        if (name_columns(&stack.frames[level]) <= FUNCTION_COLUMNS)
            columns = MAX(columns, name_columns(&stack.frames[level]));
    for (size_t level = 0, period; level < stack.depth;) {
        size_t repeated = count_repeated(&stack, level, &period);
        if (repeated)
            fprintf(printer->out, "         ... %s more frames, which repeat the last %zu\n",
                    figure_count(repeated).text, period);
        else
            write_frame(printer, &stack, level, columns);
        level += MAX(repeated, 1);
    }
    if (stack.truncated)
        fputs("         [truncated]\n", printer->out);
}

static void write_awaited(FILE *out, const struct task_group *group)
{
    const char *each = group->count > 1 ? "each " : "";
    if (!group->awaits)
        fprintf(out, "  %sis ready to run\n", each);
    else if (group->count == 1 && group->examples->awaited_name)
        fprintf(out, "  awaits task %s\n", group->examples->awaited_name);
    else
        fprintf(out, "  %sawaits a %s\n", each, group->awaits);
}

static void write_task_group(const struct dump_printer *printer, const struct task_group *group,
                             struct dump_stack stack)
{
    if (group->count == 1)
        fprintf(printer->out, "\n%stask ", printer->style.bold);
    else
        fprintf(printer->out, "\n%s%s tasks: ", printer->style.bold, figure_count(group->count).text);
    for (size_t i = 0; i < MIN(group->count, TASK_EXAMPLES); i++)
        fprintf(printer->out, "%s%s", i ? ", " : "", group->examples[i].name);
    fputs(group->count > TASK_EXAMPLES ? ", ..." : "", printer->out);
    if (printer->diagnosis->session->process_count > 1)
        fprintf(printer->out, " of process %d", group->pid);
    fprintf(printer->out, "%s\n", printer->style.plain);
    write_awaited(printer->out, group);
    if (group->truncated)
        fputs("         [truncated]\n", printer->out);
    write_frames(printer, stack);
}

static void write_tasks(const struct dump_printer *printer)
{
    const struct task_list *tasks = &printer->diagnosis->tasks;
    if (tasks->count > 0 || tasks->is_incomplete)
        fprintf(printer->out, "\nasyncio: %s suspended task%s%s\n", figure_count(tasks->count).text,
                plural(tasks->count),
                tasks->is_incomplete ? ", and more that there was no time to read" : "");
    size_t at = 0;
    for (size_t shown = 0; at < tasks->group_count && shown < TASK_GROUPS_SHOWN; at++) {
        SCOPED(dump_stack_clear) struct dump_stack stack = dump_stack_of_tasks(&tasks->groups[at]);
        if (dump_selection_admit(printer->selection, tasks->groups[at].pid, &stack)) {
            write_task_group(printer, &tasks->groups[at], stack);
            shown++;
        }
    }
    if (at < tasks->group_count)
        fprintf(printer->out, "\nand %zu more groups of tasks, which -f json lists\n",
                tasks->group_count - at);
}

static void write_creator(const struct dump_printer *printer, const struct go_program *program,
                          const struct goroutine_group *group)
{
    static const char lead[] = "  created by ", gap[] = " at ";
    SCOPED(dump_stack_clear) struct dump_stack creator = dump_stack_of_go(program, &group->creator, 1);
    const struct dump_frame *frame = creator.frames;
    fprintf(printer->out, "%s%s%s", lead, frame->function, frame->file ? gap : "");
    if (frame->file)
        write_place(printer, frame, strlen(lead) + text_width(frame->function) + strlen(gap));
    fputc('\n', printer->out);
}

static void write_goroutine_group(const struct dump_printer *printer, const struct go_program *program,
                                  const struct goroutine_group *group, struct dump_stack stack)
{
    if (group->count == 1)
        fprintf(printer->out, "\n%sgoroutine ", printer->style.bold);
    else
        fprintf(printer->out, "\n%s%s goroutines: ", printer->style.bold, figure_count(group->count).text);
    for (size_t i = 0; i < MIN(group->count, GOROUTINE_EXAMPLES); i++)
        fprintf(printer->out, "%s%" PRIu64, i ? ", " : "", group->ids[i]);
    fprintf(printer->out, "%s%s\n  %s\n", group->count > GOROUTINE_EXAMPLES ? ", ..." : "",
            printer->style.plain, group->state_text);
    if (group->has_creator)
        write_creator(printer, program, group);
    if (group->depth == 0 && !group->truncated)
        fputs("         [no stack while it runs; see the threads above]\n", printer->out);
    stack.truncated = group->truncated;
    write_frames(printer, stack);
}

static void write_goroutines(const struct dump_printer *printer, const struct go_program *program)
{
    if (program->group_count == 0)
        return;
    fprintf(printer->out, "\nGo: %s goroutine%s in process %d, and %s of the runtime's own\n",
            figure_count(program->count).text, plural(program->count), program->pid,
            figure_count(program->runtime_count).text);
    size_t at = 0;
    for (size_t shown = 0; at < program->group_count && shown < GOROUTINE_GROUPS_SHOWN; at++) {
        const struct goroutine_group *group = &program->groups[at];
        SCOPED(dump_stack_clear)
        struct dump_stack stack = dump_stack_of_go(program, group->frames, group->depth);
        if (dump_selection_admit(printer->selection, program->pid, &stack)) {
            write_goroutine_group(printer, program, group, stack);
            shown++;
        }
    }
    if (at < program->group_count)
        fprintf(printer->out, "\nand %zu more groups of goroutines, which -f json lists\n",
                program->group_count - at);
}

static void write_advice(const struct dump_printer *printer)
{
    const struct session *session = printer->diagnosis->session;
    SCOPED(free_memory) bool *lacks_names = allocate(session->module_count, sizeof *lacks_names);
    bool native = printer->selection->filters->native;
    for (size_t i = 0; i < printer->diagnosis->group_count; i++) {
        if (printer->selection->groups[i].count == 0)
            continue;
        const struct dump_thread *thread = printer->selection->groups[i].threads[0];
        SCOPED(free_memory)
        bool *hidden = native ? NULL : session_interpreter_frames(session, thread->frames, thread->depth);
        for (const struct frame *frame = thread->frames;
             thread->depth && frame < thread->frames + thread->depth; frame++) {
            if (hidden && hidden[frame - thread->frames])
                continue;
            struct symbols *symbols = session->modules[frame->module].symbols;
            struct symbol_place brief;
            struct symbol_answer answer = native ? symbols_lookup_frame(symbols, *frame)
                                                 : lookup_briefly(session, *frame, hidden, &brief);
            lacks_names[frame->module] |=
                !answer.places->function.named || advice_is_read_error(symbols_advice(symbols));
        }
    }
    const char *separator = "\n";
    for (uint32_t id = 0; id < session->module_count; id++) {
        const char *advice = lacks_names[id] ? symbols_advice(session->modules[id].symbols) : NULL;
        if (!advice)
            continue;
        SCOPED(free_memory)
        char *line = text_format("%s: %s", path_base_name(session->modules[id].path), advice);
        SCOPED(free_memory) char *printable = text_printable(line);
        fprintf(printer->out, "%s%s%s%s\n", separator, printer->style.faint, printable, printer->style.plain);
        separator = "";
    }
}

static void write_group(const struct dump_printer *printer, const struct thread_group *group)
{
    write_heading(printer, group);
    write_waits(printer, group);
    SCOPED(dump_stack_clear) struct dump_stack stack = dump_selection_stack(printer->selection, group);
    write_frames(printer, stack);
}

/* "4122-4125 (worker): condition variable, in take_job (shop.c:31) < worker" */
static void write_folded_group(const struct dump_printer *printer, const struct thread_group *group)
{
    SCOPED(dump_stack_clear) struct dump_stack stack = dump_selection_stack(printer->selection, group);
    dump_stack_keep_own_code(&stack);
    const struct wait *wait = &group->threads[0]->wait;
    fprintf(printer->out, "  %s", printer->style.bold);
    write_members(printer, group);
    fprintf(printer->out, "%s: %s", printer->style.plain,
            wait->python_call ?: wait_kind_description(wait->kind));
    size_t first = stack.internal_count;
    for (size_t level = first; level < MIN(stack.depth, first + CALLS_IN_FOLDED_LINE); level++) {
        const struct dump_frame *frame = &stack.frames[level];
        fprintf(printer->out, "%s%s", level == first ? ", in " : " < ", frame->function);
        if (level == first && frame->file && frame->line)
            fprintf(printer->out, " at %s:%u", path_base_name(frame->file), frame->line);
    }
    fputc('\n', printer->out);
}

/* The main thread of the first process is where most readers start. */
static bool can_fold(const struct dump_printer *printer, const struct thread_group *group)
{
    for (size_t i = 0; i < group->count; i++)
        if (group->threads[i]->tid == printer->diagnosis->threads[0]->pid ||
            !dump_thread_is_idle(group->threads[i]))
            return false;
    return group->count > 0;
}

static void write_groups(const struct dump_printer *printer, bool folds_idle)
{
    const struct thread_group *groups = printer->selection->groups;
    size_t count = printer->diagnosis->group_count, idle_groups = 0, idle_threads = 0;
    for (size_t i = 0; folds_idle && i < count; i++)
        if (can_fold(printer, &groups[i])) {
            idle_groups++;
            idle_threads += groups[i].count;
        }
    bool folds = idle_groups >= FEWEST_FOLDED_GROUPS;
    for (size_t i = 0; i < count; i++)
        if (groups[i].count > 0 && !(folds && can_fold(printer, &groups[i])))
            write_group(printer, &groups[i]);
    if (folds)
        fprintf(printer->out, "\n%s threads seem idle; --all-stacks shows their stacks:\n",
                figure_count(idle_threads).text);
    for (size_t i = 0; folds && i < count; i++)
        if (can_fold(printer, &groups[i]))
            write_folded_group(printer, &groups[i]);
}

static void write_left_out(const struct dump_printer *printer)
{
    const struct dump_selection *selection = printer->selection;
    if (selection->left_out > 0 && selection->thread_count == 0)
        fputs("\nNo thread passes the filters.\n", printer->out);
    else if (selection->left_out > 0)
        fprintf(printer->out, "\nThe filters leave out %s thread%s.\n",
                figure_count(selection->left_out).text, plural(selection->left_out));
}

static struct styles styles_for(bool colour)
{
    return colour ? (struct styles){"\033[1;31m", "\033[1m", "\033[2m", "\033[0m"}
                  : (struct styles){"", "", "", ""};
}

void dump_write_stacks(FILE *out, const struct diagnosis *diagnosis, size_t most_groups, bool colour,
                       unsigned width)
{
    const struct filters everything = {0};
    SCOPED(dump_selection_clear)
    struct dump_selection selection = dump_selection_create(diagnosis, &everything);
    const struct dump_printer printer = {out, styles_for(colour), diagnosis, width, &selection};
    for (size_t i = 0; i < MIN(diagnosis->group_count, most_groups); i++)
        write_group(&printer, &selection.groups[i]);
    size_t left_out = 0;
    for (size_t i = most_groups; i < diagnosis->group_count; i++)
        left_out += diagnosis->groups[i].count;
    if (left_out)
        fprintf(out, "\nand %s more thread%s\n", figure_count(left_out).text, plural(left_out));
}

void dump_write_report(FILE *out, const struct diagnosis *diagnosis, const struct report *report,
                       bool may_fold)
{
    struct dump_printer printer = {out, styles_for(report->colour), diagnosis, .width = report->width};
    write_verdict(&printer);
    fputc('\n', out);
    /* Shows the verdict at once, since naming every stack can take long. */
    fflush(out);
    write_processes(&printer);
    SCOPED(dump_selection_clear)
    struct dump_selection selection = dump_selection_create(diagnosis, &report->options->filters);
    printer.selection = &selection;
    const struct filters *filters = selection.filters;
    bool picks_threads = filters->threads || filters->states || filters->focus;
    write_groups(&printer, may_fold && !report->options->all_stacks && !picks_threads);
    write_left_out(&printer);
    write_tasks(&printer);
    for (size_t i = 0; i < diagnosis->go.count; i++)
        write_goroutines(&printer, &diagnosis->go.programs[i]);
    write_advice(&printer);
}

char *dump_text(const struct diagnosis *diagnosis, const struct filters *filters)
{
    struct text_stream stream;
    const struct report_options options = {.filters = *filters};
    dump_write_report(text_stream_open(&stream), diagnosis, &(struct report){.options = &options}, false);
    return text_stream_close(&stream);
}
