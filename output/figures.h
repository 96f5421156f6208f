/* Numbers as they are printed. Each comes by value, so that `figure_seconds(ns).text` can be an argument. */
#pragma once

#include <stdint.h>

struct figure {
    char text[48];
};

/* "4.10s"; "0.004s" below a second, and "1234.5s" from a thousand. */
struct figure figure_seconds(double ns);
/* With the decimals that suit `largest_ns`, so that a column lines up. Too small for them: "<0.01s". */
struct figure figure_seconds_beside(double ns, double largest_ns);
/* "13.7%" or "100%". "0%" means exactly zero; a tiny share is "<0.1%". */
struct figure figure_percent(double part, double whole);
/* "1,234,567" */
struct figure figure_count(uint64_t count);
/* In six characters: "12,345", then "123k", "1.23M", "12.3G". A rate below 100 may have decimals. */
struct figure figure_events(double count);
/* "1.52" */
struct figure figure_ratio(double ratio);
/* For programs: "1234567" with no decimals; with some, "30.0" or "0.0125", without trailing zeros. */
struct figure figure_plain(double number, int decimals);
/* The ending of a plural: "" or "s". */
const char *plural(uint64_t count);
