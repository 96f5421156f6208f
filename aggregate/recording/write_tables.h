/* Keeps a recording's tables equal to a profile that grows and changes, writing only what is different.
 * The ids in the file are the profile's. The run and its samples are the recorder's to write. */
#pragma once

#include "aggregate/profile.h"
#include "aggregate/recording/writer.h"

struct mirror *mirror_create(struct store *store);
void mirror_destroy(struct mirror *mirror);
void mirror_update(struct mirror *mirror, const struct profile *profile);
