#include "aggregate/recording.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/kill_command.h"
#include "cli/message.h"
#include "cli/results.h"
#include "cli/run_finish.h"
#include "cli/terminal.h"
#include "cli/top/command_output.h"
#include "cli/top/screen.h"

#include <poll.h>

enum { KEY_POLL_MS = 30, OUTPUT_POLL_MS = 100 };

/* One reading a second is wanted. Checkpoints come about every half second, so this picks every other one. */
#define READING_GAP_NS (750 * NS_PER_MS)

struct top_display {
    struct live_run *run;
    const struct options *options;
    struct controls controls;
    struct history history, frozen; /* `frozen` is a copy from when the display was paused */
    struct top_content content;
    unsigned reading_count;
    char *notice; /* until the next key */
};

static void display_release(struct top_display *display)
{
    history_clear(&display->history);
    history_clear(&display->frozen);
    free(display->content.text);
    free(display->notice);
}

static void compose(struct top_display *display)
{
    const struct history *history = display->controls.paused ? &display->frozen : &display->history;
    SCOPED(window_release)
    struct profile_window window =
        history_window(history, run_profile(display->run), display->controls.whole_run);
    top_content_compose(&display->content, &window, &display->controls, terminal_has_colour(STDOUT_FILENO),
                        screen_width());
}

static void save(struct top_display *display)
{
    const char *typed = display->controls.recording_path;
    SCOPED(free_memory)
    char *path = text_format("%s%s", typed, text_ends_with(typed, RECORDING_SUFFIX) ? "" : RECORDING_SUFFIX);
    struct error err;
    bool saved = recording_save(path, display->options->force, run_profile(display->run), &err);
    display->notice = saved ? text_format(" Saved %s", path) : text_format(" %s", err.message);
}

static bool take_reading(struct top_display *display)
{
    uint64_t last_ns = display->history.readings[0].time_ns;
    if (run_session(display->run)->checkpoint.time_ns <= last_ns + (last_ns ? READING_GAP_NS : 0))
        return false;
    if (display->reading_count++ % WINDOW_S == 0)
        run_look_for_hang(display->run);
    history_add(&display->history, run_profile(display->run));
    return !display->controls.paused;
}

/* False to quit. */
static bool take_key(struct top_display *display, int key, bool *stale)
{
    free(TAKE(display->notice));
    enum key_action action = controls_press(&display->controls, key, screen_page_lines(&display->content));
    if (action == ACTION_PAUSE)
        history_copy(&display->frozen, &display->history);
    else if (action == ACTION_SAVE)
        save(display);
    *stale |= action == ACTION_COMPOSE;
    return action != ACTION_QUIT;
}

static void event_loop(struct top_display *display)
{
    for (bool stale = true; run_step(display->run, KEY_POLL_MS) && !interrupt_signal(); stale = false) {
        stale |= take_reading(display);
        bool pressed = false;
        for (int key; (key = screen_key()) >= 0; pressed = true)
            if (!take_key(display, key, &stale))
                return;
        if (stale)
            compose(display);
        if (stale || pressed)
            screen_draw(&display->content, &display->controls, display->notice);
    }
}

/* Returns when the user quits, a signal arrives or the run ends, with the terminal restored. */
static bool show_live(struct live_run *run, const struct options *options, struct error *err)
{
    if (!screen_open(err))
        return false;
    SCOPED(display_release)
    struct top_display display = {run, options,
                                  .controls = controls_from(&options->report, &run_profile(run)->run)};
    event_loop(&display);
    screen_close();
    return true;
}

static bool check_views(const struct options *options, struct error *err)
{
    if (options->report.view_count > 1)
        return fail_usage(err, "top shows one view at a time; the key v goes to the next");
    if (report_needs_samples(&formats[0], &options->report))
        return fail_usage(err, "top cannot show the view %s live", options->report.views[0]);
    return true;
}

static int relay_command(const struct session *session, int captured)
{
    struct pollfd command = {.fd = session_command_fd(session), .events = POLLIN};
    off_t shown = 0;
    while (!interrupt_signal() && poll(&command, 1, OUTPUT_POLL_MS) <= 0)
        command_output_show(captured, &shown);
    int status = await_command(session);
    command_output_show(captured, &shown);
    return status;
}

int top_command(const struct options *options)
{
    struct error err;
    SCOPED(end_results) struct results *results = results_open(options, &err);
    if (!results || !check_views(options, &err) || !screen_check(&err))
        return message_error(&err);
    /* The key that saves a recording may come at any time. */
    struct run_request request = {options, options->sampling, results_recording_path(results),
                                  .keep_samples = true, .keep_archive = true};
    SCOPED(close_fd) int captured = -1;
    SCOPED(end_run)
    struct live_run *run = options->sampling.command ? run_start_capturing(&request, &captured, &err)
                                                     : run_start(&request, &err);
    if (!run)
        return message_error(&err);
    int status = show_live(run, options, &err) ? EXIT_SUCCESS : message_error(&err);
    run_stop(run);
    /* What stays on the terminal is the whole run's table, as after `record`. */
    status = finish_profile(run, results, options->quiet) ?: status;
    if (options->kill && kill_command(run_session(run))) {
        command_output_show(captured, &(off_t){0});
        return status;
    }
    return options->sampling.command ? relay_command(run_session(run), captured) ?: status : status;
}
