#include "cli/gate_message.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "output/figures.h"

enum { GROWTHS_NAMED = 5 };

static struct figure spell_amount(const struct gate *gate, double amount)
{
    return gate->metric == METRIC_COUNT ? figure_events(amount) : figure_seconds(amount * 1e9);
}

static void name_growth(const struct gate *gate, const struct growth *growth)
{
    const struct change *change = &growth->change;
    SCOPED(free_memory)
    char *share =
        gate->base > 0 ? text_format(", +%.1f%% of the earlier total", 100 * change->own / gate->base) : NULL;
    message("  %s%s: %s before, %s after%s%s", growth->function ?: "the total",
            growth->is_inclusive ? " with its callees" : "", spell_amount(gate, change->before).text,
            spell_amount(gate, change->after).text, gate->per_second ? ", per second" : "", share ?: "");
}

static void name_growths(const struct gate *gate)
{
    size_t count = 0;
    while (count < gate->growth_count && gate->growths[count].real == gate->failed)
        count++;
    for (size_t i = 0; i < MIN(count, GROWTHS_NAMED); i++)
        name_growth(gate, &gate->growths[i]);
    if (count > GROWTHS_NAMED)
        message("  and %zu more, which -f json lists", count - GROWTHS_NAMED);
}

int gate_message(const struct gate *gate, const struct options *options)
{
    double percent = 100 * gate->share;
    if (gate->is_empty) {
        struct error err;
        fail(&err,
             "--fail-above has nothing to judge: a side has no samples of this metric that pass the filters");
        return message_error(&err);
    }
    if (gate->failed) {
        message("failed: growth of more than %g%%", percent);
        name_growths(gate);
        if (gate->run_counts[BEFORE] + gate->run_counts[AFTER] == 2)
            message("one run a side cannot show how much runs vary; repeat --before and --after to be sure");
        if (gate->per_second && (gate->metric == METRIC_WALL || gate->metric == METRIC_WAIT))
            message(
                "per second of run, a service that got faster waits more; --metric cpu judges only its work");
        return EXIT_GROWN;
    }
    if (options->quiet)
        return EXIT_SUCCESS;
    if (gate->growth_count == 0)
        message("passed: no growth of more than %g%%", percent);
    else
        message("passed: growth of more than %g%% is within noise; more or longer runs would tell", percent);
    name_growths(gate);
    return EXIT_SUCCESS;
}
