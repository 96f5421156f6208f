/* `stake-names`, the worker process in which all files are parsed for names. */
#pragma once

#include "base/subprocess.h"

/* A subprocess_handler, whose context is a struct symbol_search. */
void naming_serve(void *search, int socket, struct subprocess_message *message);
