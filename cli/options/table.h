/* Every command and option. The parser, --help, the manual page and the shells' completion all read these. */
#pragma once

#include "cli/options.h"

struct example {
    const char *line, *effect;
};

struct command_spec {
    const char *name, *summary;
    const char *synopses[3];    /* what follows the name; ends with NULL */
    struct example examples[8]; /* ends with a NULL line */
};

extern const struct command_spec command_specs[COMMAND_COUNT];

/* COMMAND_COUNT for a word that names none. */
enum command command_find(const char *name);

enum option_kind {
    OPTION_FLAG,     /* sets a bool */
    OPTION_TEXT,     /* sets a string */
    OPTION_LIST,     /* the same; repeats are joined by "," */
    OPTION_PATTERN,  /* the same; repeats are joined by "|" */
    OPTION_REPEATED, /* adds to an array of strings */
    OPTION_PARSED,   /* `take` stores it */
};

/* What a value is, where it is not free text or one of a few words. */
enum option_value { VALUE_OTHER, VALUE_FILE, VALUE_FOLDER, VALUE_PID, VALUE_PROCESS_NAME, VALUE_COMMAND };

struct choice {
    const char *name;        /* NULL past the last */
    const char *argument;    /* what follows "=", or NULL */
    const char *description; /* or NULL */
};

struct option_spec {
    const char *heading; /* a row with this starts a group, and is no option */
    const char *name;
    const char *letters;                        /* the short spellings, or NULL */
    const char *placeholder;                    /* NULL for an option without a value */
    const char *help;                           /* a few words */
    const char *details;                        /* sentences that only the manual page adds, or NULL */
    const char *watch_placeholder, *watch_help; /* where it means something else to watch; or NULL */
    unsigned commands;                          /* a bit for each that takes it */
    enum option_kind kind;
    size_t field, count_field; /* offsets in struct options */
    enum option_value value;
    struct choice (*choice)(size_t index);
    /* Checks the value, which is NULL for a flag. */
    bool (*take)(struct options *options, const struct option_spec *spec, const char *value,
                 struct error *err);
};

enum { MAX_OPTION_SPECS = 64 };

/* In the order of --help. */
extern const struct option_spec option_specs[];
extern const size_t option_spec_count;

static inline bool option_applies(const struct option_spec *spec, enum command command)
{
    return spec->commands & 1U << command;
}

/* The names of the commands that take it, or of its choices: "a, b and c". The caller frees them. */
char *option_command_names(const struct option_spec *spec);
char *option_choice_names(const struct option_spec *spec);
