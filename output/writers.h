/* One writer for each format. */
#pragma once

#include "output/format.h"

report_writer text_write, json_write, csv_write, folded_write;
/* One page that works offline. Needs the samples, except in a comparison. */
report_writer html_write;
/* A flame graph with tooltips, and no script. */
report_writer svg_write;
/* A gzipped protocol buffer. */
report_writer pprof_write;
/* A profile per thread, in order of time. Needs the samples. */
report_writer speedscope_write;
