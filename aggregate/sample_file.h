/* A live run's samples in order, in a nameless temporary file. */
#pragma once

#include "aggregate/profile.h"

/* Becomes the profile's `samples`, and is destroyed with the profile. */
struct sample_file *sample_file_attach(struct profile *profile, struct error *err);
/* A write error is reported later, when the samples are read. */
void sample_file_add(struct sample_file *sample_file, const struct sample *sample);
