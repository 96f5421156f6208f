#include "cli/top/screen.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/options/values.h"
#include "cli/terminal.h"
#include "cli/top/xterm.h"

#include <curses.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <term.h>
#include <termios.h>

enum { ESCAPE_DELAY_MS = 50, BAR_LINES = 2, FIRST_SGR_COLOUR = 30, COLOUR_COUNT = 8 };

/* Global, so that a signal handler can reach it. */
static struct {
    SCREEN *screen;
    volatile sig_atomic_t active;
    struct termios modes;
    char leave[256];
    sighandler_t handlers[NSIG]; /* the previous handlers, which ours calls */
} terminal_state;

/* Restores it in the handler itself: a run that is busy with debug information may be killed by a second
 * signal before it gets to screen_close(). */
static void restore_terminal(int signal_number)
{
    int saved = errno;
    if (terminal_state.active && tcsetattr(STDOUT_FILENO, TCSANOW, &terminal_state.modes) == 0)
        (void)!write(STDOUT_FILENO, terminal_state.leave, strlen(terminal_state.leave));
    terminal_state.active = false;
    if (terminal_state.handlers[signal_number] == SIG_DFL) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    } else {
        terminal_state.handlers[signal_number](signal_number);
    }
    errno = saved;
}

/* ncurses handles SIGTSTP. */
static void restore_terminal_on_signals(void)
{
    const char *steps[] = {exit_attribute_mode, keypad_local, cursor_normal, exit_ca_mode};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        strncat(terminal_state.leave, steps[i] ?: "",
                sizeof terminal_state.leave - strlen(terminal_state.leave) - 1);
    terminal_state.active = true;
    const int endings[] = {SIGINT, SIGTERM, SIGHUP,  SIGQUIT, SIGABRT, SIGSEGV, SIGBUS,
                           SIGFPE, SIGILL,  SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction before;
        sigaction(endings[i], NULL, &before);
        terminal_state.handlers[endings[i]] = before.sa_handler;
        if (before.sa_handler != SIG_IGN && !(before.sa_flags & SA_SIGINFO))
            sigaction(endings[i], &(struct sigaction){.sa_handler = restore_terminal, .sa_flags = SA_RESTART},
                      NULL);
    }
}

bool screen_check(struct error *err)
{
    const char *kind = getenv("TERM");
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        fail_usage(err, "top needs a terminal");
    else if (kind && strcmp(kind, "dumb") == 0)
        fail_usage(err, "top needs a terminal that can place its cursor, and TERM is dumb");
    else
        return true;
    return fail_hint(err, "`stakeout -p PID -d 5s` prints the same table once");
}

/* A container may have no terminfo at all, and a server may lack newer terminals. Those are treated as
 * xterm. */
static const char *terminal_kind(void)
{
    int cause;
    if (setupterm(NULL, STDOUT_FILENO, &cause) == OK) {
        del_curterm(cur_term);
        return getenv("TERM");
    }
    setenv("TERMINFO", XTERM_DESCRIPTION, true);
    return "xterm";
}

bool screen_open(struct error *err)
{
    setlocale(LC_CTYPE, "");
    tcgetattr(STDOUT_FILENO, &terminal_state.modes);
    terminal_state.screen = newterm(terminal_kind(), stdout, stdin);
    if (!terminal_state.screen)
        return fail(err, "ncurses has no description of this terminal: check TERM");
    restore_terminal_on_signals();
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    if (terminal_has_colour(STDOUT_FILENO) && start_color() == OK && use_default_colors() == OK)
        for (short colour = 0; colour < (short)COLOUR_COUNT; colour++)
            init_pair((short)(colour + 1), colour, -1);
    return true;
}

void screen_close(void)
{
    terminal_state.active = false;
    endwin();
    delscreen(TAKE(terminal_state.screen));
}

unsigned screen_width(void)
{
    return (unsigned)COLS;
}

/* On a short screen, the lines above the table give way to its rows. */
static size_t fixed_lines_shown(const struct top_content *content)
{
    return MIN(content->fixed_count, excess((size_t)LINES, BAR_LINES) * 2 / 3);
}

size_t screen_page_lines(const struct top_content *content)
{
    return excess((size_t)LINES, BAR_LINES + fixed_lines_shown(content));
}

int screen_key(void)
{
    return getch();
}

/* Applies the sequence "ESC [ N ; N m" at `text`, and returns what follows it. */
static const char *apply_style(const char *text)
{
    char *end = (char *)text + 1;
    do {
        long code = strtol(end + 1, &end, 10);
        if (code == 0)
            attrset(A_NORMAL);
        else if (code < FIRST_SGR_COLOUR)
            attron(code == 1 ? A_BOLD : A_DIM);
        else
            attron(COLOR_PAIR(code - FIRST_SGR_COLOUR + 1));
    } while (*end == ';');
    return end + 1;
}

/* Draws up to the end of the line, and cuts what does not fit. */
static void draw_line(int y, const char *text)
{
    move(y, 0);
    for (size_t room = (size_t)COLS; *text && *text != '\n';) {
        if (*text == '\033') {
            text = apply_style(text);
            continue;
        }
        SCOPED(free_memory) char *piece = text_format("%.*s", (int)strcspn(text, "\033\n"), text);
        addnstr(piece, (int)text_fitting(piece, room));
        room = excess(room, text_width(piece));
        text += strlen(piece);
    }
}

static void draw_bar(int y, attr_t style, const char *text)
{
    SCOPED(free_memory) char *printable = text_printable(text);
    attrset(style);
    mvhline(y, 0, ' ' | style, COLS);
    draw_line(y, printable);
    attrset(A_NORMAL);
}

static void draw_choices(const struct controls *controls)
{
    if (controls->page == PAGE_DUMP) {
        draw_bar(0, A_REVERSE, " stakeout top | dump, as of the key press");
        return;
    }
    SCOPED(free_memory) char *window = text_format("last %ds", WINDOW_S);
    SCOPED(free_memory)
    char *text = text_format(" stakeout top%s | %s | %s, by %s | %s%s%s%s", controls->paused ? " PAUSED" : "",
                             controls->page == PAGE_FUNCTION ? controls->function : controls->view,
                             metric_name(&controls->report), sort_choice(controls->report.sort).name,
                             controls->whole_run ? "whole run" : window,
                             controls->report.filters.no_idle ? " | no idle" : "",
                             *controls->filter ? " | /" : "", controls->filter);
    draw_bar(0, A_REVERSE, text);
}

static void draw_footer(const struct controls *controls, const char *notice)
{
    static const char *const keys[] = {
        [PAGE_TABLE] = " q quit  Enter open  d dump  v view  m metric  s sort  / filter  ? more keys",
        [PAGE_FUNCTION] = " q quit  Esc back  Enter open  d dump  m metric  w window  p pause  ? more keys",
        [PAGE_DUMP] = " q quit  Esc back  d dump again  ? more keys",
    };
    curs_set(controls->prompt != PROMPT_NONE);
    if (controls->prompt == PROMPT_NONE) {
        draw_bar(LINES - 1, notice ? A_BOLD : A_REVERSE,
                 notice
                     ?: controls->showing_keys ? " any key: back"
                                               : keys[controls->page]);
        return;
    }
    SCOPED(free_memory)
    char *text = controls->prompt == PROMPT_FILTER ? text_format("Rows with: %s", controls->filter)
                                                   : text_format("Save as: %s", controls->recording_path);
    draw_bar(LINES - 1, A_NORMAL, text + text_fitting(text, excess(text_width(text) + 1, (size_t)COLS)));
}

static void scroll_to_cursor(const struct top_content *content, struct controls *controls)
{
    size_t count = content->line_count - content->fixed_count, page = screen_page_lines(content);
    controls->cursor = MIN(controls->cursor, excess(count, 1));
    if (controls->has_cursor)
        controls->scroll = MIN(MAX(controls->scroll, excess(controls->cursor + 1, page)), controls->cursor);
    controls->scroll = MIN(controls->scroll, excess(count, page));
}

void screen_draw(const struct top_content *content, struct controls *controls, const char *notice)
{
    scroll_to_cursor(content, controls);
    erase();
    draw_choices(controls);
    size_t first = content->fixed_count - fixed_lines_shown(content);
    const char *text = content->text;
    for (size_t line = 0, y = 1; line < content->line_count && (int)y < LINES - 1; line++) {
        if (line >= first &&
            (line < content->fixed_count || line >= content->fixed_count + controls->scroll)) {
            draw_line((int)y, text);
            if (controls->has_cursor && line == content->fixed_count + controls->cursor)
                mvchgat((int)y, 0, -1, A_REVERSE, 0, NULL);
            y++;
        }
        text = strchr(text, '\n') + 1;
    }
    draw_footer(controls, notice);
    if (terminal_state.active)
        refresh();
}
