/* Numbers as people read them. Each comes by value, so that `figure_seconds(ns).text` can be an argument. */
#pragma once

#include <stdint.h>

struct figure {
    char text[32];
};

/* "4.10s"; "0.004s" below a tenth of a second, and "1234s" from a thousand. */
struct figure figure_seconds(double ns);
/* "13.7%". Only the whole is "100%", and only nothing is "0%". */
struct figure figure_percent(double part, double whole);
/* "1,234,567" */
struct figure figure_count(uint64_t count);
/* The ending of a plural: "" or "s". */
const char *plural(uint64_t count);
