#include "output/figures.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

static const double powers_of_ten[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};

/* Not printf, whose "%f" would be most of the time that a long table takes. */
static struct figure spell(double number, int decimals, bool grouped, const char *unit)
{
    char buffer[32] = {0}, *start = &buffer[sizeof buffer - 1];
    uint64_t digits = (uint64_t)fmin(fabs(number) * powers_of_ten[decimals] + 0.5, 1e19);
    bool negative = number < 0 && digits;
    for (int place = -decimals; digits || place <= 0; place++, digits /= 10) {
        if (place == 0 && decimals)
            *--start = '.';
        if (grouped && place > 0 && place % 3 == 0)
            *--start = ',';
        *--start = (char)('0' + digits % 10);
    }
    if (negative)
        *--start = '-';
    struct figure figure;
    stpcpy(stpcpy(figure.text, start), unit);
    return figure;
}

struct figure figure_seconds_beside(double ns, double largest_ns)
{
    static const struct figure too_small[] = {[1] = {"<0.1s"}, [2] = {"<0.01s"}, [3] = {"<0.001s"}};
    int decimals = 1 + (fabs(largest_ns) < 1e12) + (fabs(largest_ns) < 0.95e9 && largest_ns != 0);
    if (ns > 0 && ns / 1e9 * powers_of_ten[decimals] < 0.5)
        return too_small[decimals];
    return spell(ns / 1e9, decimals, false, "s");
}

struct figure figure_seconds(double ns)
{
    return figure_seconds_beside(ns, ns);
}

struct figure figure_percent(double part, double whole)
{
    if (part <= 0 || whole <= 0)
        return (struct figure){"0%"};
    double percent = 100 * part / whole;
    if (percent < 0.05)
        return (struct figure){"<0.1%"};
    return percent < 99.95 ? spell(percent, 1, false, "%") : spell(percent, 0, false, "%");
}

struct figure figure_count(uint64_t count)
{
    return spell((double)count, 0, true, "");
}

struct figure figure_events(double count)
{
    static const char *const units[] = {"k", "M", "G", "T", "P", "E"};
    if (count < 99999.5)
        return spell(count, count < 99.995 && fabs(count - round(count)) > 1e-6 ? 2 : 0, true, "");
    size_t unit = 0;
    for (count /= 1000; count >= 999.5 && unit + 1 < sizeof units / sizeof *units; unit++)
        count /= 1000;
    return spell(count, (count < 9.995) + (count < 99.95), false, units[unit]);
}

struct figure figure_ratio(double ratio)
{
    return spell(ratio, 2, false, "");
}

struct figure figure_plain(double number, int decimals)
{
    struct figure figure = spell(number, decimals, false, "");
    for (char *end = strchr(figure.text, '\0'); decimals > 1 && end[-1] == '0'; decimals--)
        *--end = '\0';
    return figure;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
