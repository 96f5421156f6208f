/* Keeps a recording's tables equal to a profile that grows and changes, writing only what is different.
 * The ids in the file are the profile's. recorder.c writes the run and the samples. */
#pragma once

#include "aggregate/profile.h"
#include "aggregate/recording/writer.h"

struct table_writer *table_writer_create(struct recording_writer *writer);
void table_writer_destroy(struct table_writer *tables);
void table_writer_update(struct table_writer *tables, const struct profile *profile);
