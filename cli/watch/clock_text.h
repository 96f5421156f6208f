/* A Unix time, to the millisecond. */
#pragma once

#include "output/figures.h"

/* Local, to compare with a log: "2027-01-04 10:24:18.203". */
struct figure clock_for_people(uint64_t clock_ns);
/* In UTC, so that names sort by time: "20270104T102418.203Z". */
struct figure clock_for_name(uint64_t clock_ns);
