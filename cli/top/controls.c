#include "cli/top/controls.h"

#include "aggregate/counters.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/options.h"

#include <curses.h>
#include <string.h>

enum { ESCAPE = 27, DELETE = 127, CONTROL_U = 21, CONTROL_L = 12 };

const char controls_keys[] = "Enter     the marked function's callers and source; Esc goes back\n"
                             "d         a dump: the verdict on a hang, and the stacks; Esc goes back\n"
                             "v, Tab    the next view; Shift-Tab: the one before\n"
                             "m         the next metric: wall, cpu, wait, each counter\n"
                             "s         the next order: exclusive, inclusive, name\n"
                             "w         the last five seconds, or the whole run\n"
                             "/         show only the rows that contain a text; Esc shows all again\n"
                             "i         hide or show idle threads\n"
                             "Space, p  pause the display; sampling goes on\n"
                             "r         save a recording of the run so far\n"
                             "Up, Down  mark a row, or scroll; also PgUp, PgDn, Home and End\n"
                             "q         detach and quit\n";

struct controls controls_from(const struct report_options *report, const struct run *run)
{
    return (struct controls){
        .report = *report, .run = run, .view = report->view_count ? report->views[0] : "functions"};
}

void controls_clear(struct controls *controls)
{
    free(controls->function);
}

static void go_to_top(struct controls *controls)
{
    controls->scroll = controls->cursor = 0;
    controls->has_chosen = false;
}

void controls_open(struct controls *controls, const char *function)
{
    free(controls->function);
    controls->function = text_copy(function);
    controls->page = PAGE_FUNCTION;
    go_to_top(controls);
}

static bool is_enter(int key)
{
    return key == '\n' || key == KEY_ENTER;
}

static const char *view_after(const char *view, bool backwards)
{
    static const char *const cycle[] = {"functions", "threads", "modules",  "lines",
                                        "waits",     "tree",    "processes"};
    size_t count = COUNT_OF(cycle);
    for (size_t i = 0; i < count; i++)
        if (strcmp(cycle[i], view) == 0)
            return cycle[(i + (backwards ? count - 1 : 1)) % count];
    return cycle[0];
}

static void edit(char *text, int key)
{
    size_t length = strlen(text);
    if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
        /* Removes all the bytes of the last UTF-8 character. */
        while (length > 0 && (text[--length] & 0xc0) == 0x80)
            ;
    } else if (key == ESCAPE || key == CONTROL_U) {
        length = 0;
    } else if (key >= ' ' && key < KEY_MIN && length + 1 < TYPED_SIZE) {
        text[length++] = (char)key;
    }
    text[length] = '\0';
}

static enum key_action press_in_prompt(struct controls *controls, int key)
{
    bool filtering = controls->prompt == PROMPT_FILTER, entered = is_enter(key);
    edit(filtering ? controls->filter : controls->recording_path, key);
    if (entered || key == ESCAPE)
        controls->prompt = PROMPT_NONE;
    if (filtering)
        return ACTION_COMPOSE;
    return entered && *controls->recording_path ? ACTION_SAVE : ACTION_DRAW;
}

static void propose_recording(struct controls *controls)
{
    struct tm fields;
    time_t now = time(NULL);
    strftime(controls->recording_path, TYPED_SIZE, "top-%Y%m%d-%H%M%S" RECORDING_SUFFIX,
             localtime_r(&now, &fields));
    controls->prompt = PROMPT_RECORDING;
}

static bool scroll_by_key(struct controls *controls, int key, size_t page_lines)
{
    size_t step = key == KEY_NPAGE || key == KEY_PPAGE ? page_lines : 1;
    size_t *line = controls->has_cursor ? &controls->cursor : &controls->scroll;
    if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
        *line += step;
    else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
        *line = excess(*line, step);
    else if (key == KEY_HOME || key == KEY_END)
        *line = key == KEY_HOME ? 0 : INT32_MAX;
    else
        return false;
    controls->has_chosen = key != KEY_HOME;
    return true;
}

static void choose_next_metric(struct report_options *report, const struct run *run)
{
    size_t next =
        report->metric + 1 + (report->filters.counter ? counter_find(run, report->filters.counter) : 0);
    next %= METRIC_COUNT + run->counter_count;
    report->metric = (enum metric)MIN(next, METRIC_COUNT);
    report->filters.counter = next < METRIC_COUNT ? NULL : run->counters[next - METRIC_COUNT].name;
}

static void choose_next_order(struct report_options *report)
{
    report->sort = (report->sort + 1) % (SORT_NAME + 1);
    report->sorted = true;
}

/* The keys that change the content. */
static bool choose_by_key(struct controls *controls, int key)
{
    struct report_options *report = &controls->report;
    bool is_view_key = key == 'v' || key == '\t' || key == KEY_BTAB;
    if (controls->page != PAGE_TABLE && (key == ESCAPE || is_view_key))
        controls->page = PAGE_TABLE;
    else if (is_view_key)
        controls->view = view_after(controls->view, key == KEY_BTAB);
    else if (key == 'm')
        choose_next_metric(report, controls->run);
    else if (key == 's')
        choose_next_order(report);
    else if (key == 'w')
        controls->whole_run = !controls->whole_run;
    else if (key == 'i')
        report->filters.no_idle = !report->filters.no_idle;
    else if (key == '/' && controls->page == PAGE_TABLE)
        controls->prompt = PROMPT_FILTER;
    else if (key == ESCAPE)
        *controls->filter = '\0';
    else
        return false;
    go_to_top(controls);
    return true;
}

enum key_action controls_press(struct controls *controls, int key, size_t page_lines)
{
    if (key == KEY_RESIZE || key == CONTROL_L) {
        clearok(curscr, true);
        return ACTION_COMPOSE;
    }
    if (controls->prompt != PROMPT_NONE)
        return press_in_prompt(controls, key);
    if (scroll_by_key(controls, key, page_lines))
        return ACTION_DRAW;
    if (controls->showing_keys || key == '?' || key == 'h') {
        controls->showing_keys = !controls->showing_keys;
        go_to_top(controls);
        return ACTION_COMPOSE;
    }
    if (is_enter(key))
        return ACTION_OPEN;
    if (key == 'd') {
        controls->page = PAGE_DUMP;
        go_to_top(controls);
        return ACTION_DUMP;
    }
    if (choose_by_key(controls, key))
        return ACTION_COMPOSE;
    if (key == ' ' || key == 'p') {
        controls->paused = !controls->paused;
        return controls->paused ? ACTION_PAUSE : ACTION_COMPOSE;
    }
    if (key == 'r')
        propose_recording(controls);
    return key == 'q' ? ACTION_QUIT : ACTION_DRAW;
}
