#include "aggregate/recording.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/message.h"
#include "cli/results.h"
#include "cli/run_finish.h"
#include "cli/terminal.h"
#include "cli/top/command_output.h"
#include "cli/top/screen.h"

#include <poll.h>

enum { KEY_POLL_MS = 30, OUTPUT_POLL_MS = 100 };

/* Checkpoints come twice a second, and not on the dot. */
#define READING_GAP_NS (750 * NS_PER_MS)

struct watch {
    struct live_run *run;
    const struct options *options;
    struct controls controls;
    struct history history, frozen; /* the second, as the first was when the display was paused */
    struct top_page page;
    unsigned reading_count;
    char *notice; /* until the next key */
};

static void watch_release(struct watch *watch)
{
    history_clear(&watch->history);
    history_clear(&watch->frozen);
    free(watch->page.text);
    free(watch->notice);
}

static void compose(struct watch *watch)
{
    const struct history *history = watch->controls.paused ? &watch->frozen : &watch->history;
    SCOPED(stretch_release)
    struct stretch stretch = history_stretch(history, run_profile(watch->run), watch->controls.whole_run);
    top_page_compose(&watch->page, &stretch, &watch->controls, terminal_has_colour(STDOUT_FILENO),
                     screen_width());
}

static void save(struct watch *watch)
{
    const char *typed = watch->controls.recording_path;
    SCOPED(free_memory)
    char *path = text_format("%s%s", typed, text_ends_with(typed, RECORDING_SUFFIX) ? "" : RECORDING_SUFFIX);
    struct error err;
    bool saved = recording_save(path, watch->options->force, run_profile(watch->run), &err);
    watch->notice = saved ? text_format(" Saved %s", path) : text_format(" %s", err.message);
}

static bool take_reading(struct watch *watch)
{
    uint64_t last_ns = watch->history.readings[0].time_ns;
    if (run_session(watch->run)->checkpoint.time_ns <= last_ns + (last_ns ? READING_GAP_NS : 0))
        return false;
    if (watch->reading_count++ % WINDOW_S == 0)
        run_look_for_hang(watch->run);
    history_add(&watch->history, run_profile(watch->run));
    return !watch->controls.paused;
}

/* False to quit. */
static bool take_key(struct watch *watch, int key, bool *stale)
{
    free(TAKE(watch->notice));
    enum action action = controls_press(&watch->controls, key, screen_page_lines(&watch->page));
    if (action == ACTION_PAUSE)
        history_copy(&watch->frozen, &watch->history);
    else if (action == ACTION_SAVE)
        save(watch);
    *stale |= action == ACTION_COMPOSE;
    return action != ACTION_QUIT;
}

static void follow(struct watch *watch)
{
    for (bool stale = true; run_step(watch->run, KEY_POLL_MS) && !interrupt_signal(); stale = false) {
        stale |= take_reading(watch);
        bool pressed = false;
        for (int key; (key = screen_key()) >= 0; pressed = true)
            if (!take_key(watch, key, &stale))
                return;
        if (stale)
            compose(watch);
        if (stale || pressed)
            screen_draw(&watch->page, &watch->controls, watch->notice);
    }
}

/* Returns when the user quits, a signal arrives or the run ends, with the terminal restored. */
static bool top_watch(struct live_run *run, const struct options *options, struct error *err)
{
    if (!screen_open(err))
        return false;
    SCOPED(watch_release) struct watch watch = {run, options, .controls = controls_from(&options->report)};
    follow(&watch);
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

static int relay_command(const struct session *session, int held)
{
    struct pollfd command = {.fd = session_command_fd(session), .events = POLLIN};
    off_t shown = 0;
    while (!interrupt_signal() && poll(&command, 1, OUTPUT_POLL_MS) <= 0)
        held_output_show(held, &shown);
    int status = await_command(session);
    held_output_show(held, &shown);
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
    SCOPED(close_fd) int held = -1;
    SCOPED(end_run)
    struct live_run *run =
        options->sampling.command ? run_start_held(&request, &held, &err) : run_start(&request, &err);
    if (!run)
        return message_error(&err);
    int status = top_watch(run, options, &err) ? EXIT_SUCCESS : message_error(&err);
    run_stop(run);
    /* What stays on the terminal is the whole run's table, as after `record`. */
    status = conclude_profile(run, results, options->quiet) ?: status;
    return options->sampling.command ? relay_command(run_session(run), held) ?: status : status;
}
