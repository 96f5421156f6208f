/* The formats that are plain text. */
#pragma once

#include "output/format.h"

report_writer text_write, json_write, csv_write, folded_write;
