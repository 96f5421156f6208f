/* A live run's samples in order, in a nameless temporary file. */
#pragma once

#include "aggregate/profile.h"

/* Becomes the profile's sample source, and ends with the profile. */
struct spool *spool_attach(struct profile *profile, struct error *err);
/* A failure shows when the samples are read. */
void spool_add(struct spool *spool, const struct sample *sample);
