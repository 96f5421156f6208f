/* A profile in one SQLite file. docs/recordings.md has the schema. */
#pragma once

#include "aggregate/profile.h"
#include "symbols/symbols.h"

/* Creates the file, readable by its owner only. An existing one is replaced only with `force`. */
struct recorder *recorder_create(const char *path, bool force, struct error *err);
/* Each thread's samples arrive in order of time. A failure is kept for the next recorder_commit(). */
void recorder_add(struct recorder *recorder, const struct sample *sample);
/* Makes what the profile holds so far, and the samples added, survive a crash. Locations that are not named
 * yet are stored as addresses, and named by a later commit. */
bool recorder_commit(struct recorder *recorder, const struct profile *profile, struct error *err);
/* The last commit, after which the recording is one self-contained file. */
bool recorder_finish(struct recorder *recorder, const struct profile *profile, struct error *err);
/* A recording that was never committed leaves no file, and the one that it would have replaced. */
void recorder_destroy(struct recorder *recorder);

/* Writes a whole profile, which has its samples, in one go. */
bool recording_save(const char *path, bool force, const struct profile *profile, struct error *err);
/* Opens one recording, or several as one profile. */
struct profile *recording_load(const char *const *paths, size_t count, const struct symbol_search *search,
                               struct error *err);
/* The same, but no thread is merged with another recording's, so each run can still be told apart. */
struct profile *recording_load_repetitions(const char *const *paths, size_t count,
                                           const struct symbol_search *search, struct error *err);
/* For a profile from recording_load(): false if its recording number `index` was cut short, or is still being
 * written. */
bool recording_finished(const struct profile *profile, size_t index);
/* The Unix time of a moment in a profile, live or loaded. Merged recordings follow one another on the
 * profile's timeline, but each keeps its own start time. */
uint64_t profile_clock_ns(const struct profile *profile, uint64_t time_ns);
/* False for merged recordings that overlap, or are not in order of time. */
bool profile_clock_ascends(const struct profile *profile);
