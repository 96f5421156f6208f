#include "output/figures.h"

#include <math.h>
#include <stdio.h>

struct figure figure_seconds(double ns)
{
    struct figure figure;
    double seconds = ns / 1e9, size = fabs(seconds);
    int decimals = 2;
    if (size >= 99.995)
        decimals = size < 999.95;
    else if (size > 0 && size < 0.0995)
        decimals = 3;
    snprintf(figure.text, sizeof figure.text, "%.*fs", decimals, seconds);
    return figure;
}

struct figure figure_percent(double part, double whole)
{
    if (part <= 0 || whole <= 0)
        return (struct figure){"0%"};
    double percent = 100 * part / whole;
    if (percent < 0.05)
        return (struct figure){"<0.1%"};
    struct figure figure;
    if (part >= whole)
        snprintf(figure.text, sizeof figure.text, "%.0f%%", percent);
    else
        snprintf(figure.text, sizeof figure.text, "%.1f%%", fmin(percent, 99.9));
    return figure;
}

struct figure figure_count(uint64_t count)
{
    struct figure figure = {0};
    char digits[24], *end = figure.text;
    int length = snprintf(digits, sizeof digits, "%llu", (unsigned long long)count);
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return figure;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
