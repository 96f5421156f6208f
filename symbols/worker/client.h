/* The front's end of the naming worker. One worker serves all modules, and is started at the first need.
 * When it crashes or hangs, the request goes to a new one, without the part of the module that was at fault.
 */
#pragma once

#include "base/subprocess.h"
#include "symbols/worker/protocol.h"

#include <sys/stat.h>

/* All that a new worker needs to open the module again. */
struct client_module {
    struct module_file file; /* whose descriptors it owns */
    const struct symbol_search *search;
    char *found_at;     /* for messages, where the file was found by its build-id; or NULL */
    struct stat status; /* of the file, when it was first opened */
    char *build_id;     /* in hex, or NULL */
    char *advice;       /* why names or lines are missing, or NULL */

    unsigned skipped_parts, skipped_symbol_count;
    uint64_t generation; /* of the worker that has it open, or 0 */
    struct served_module *handle;
};

void client_start_worker(const struct symbol_search *search);
void client_set_background(bool is_background);
void client_stop_worker(void);

/* These three take a module that is zeroed but for `file` and `search`. */
void client_open(struct client_module *module);
/* Looks for the file first. False if there is none; true also if the search failed, and `advice` says why. */
bool client_open_by_build_id(struct client_module *module, const char *build_id);
/* As symbols_find_file(). It leaves the module closed. */
int client_match(struct client_module *module, struct bytes start, char **found_at);

/* Closes the module's files. `advice`, or NULL, says why. */
void client_give_up(struct client_module *module, const char *advice);

void client_close(struct client_module *module);

/* The reply, which the caller must clear. It is empty for a module that has been given up. */
struct subprocess_message client_ask(struct client_module *module, struct naming_request request,
                                     struct bytes tail);
