/* Prints lines from a thread of its own, so that a full pipe or a stopped terminal holds up nothing else. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Set the first, and zero the rest. */
struct line_printer {
    int fd;
    bool has_thread; /* without one, lines are printed at once */
    pthread_t thread;
    int sockets[2]; /* hold the lines that wait */
    size_t dropped_count;
};

void line_printer_start(struct line_printer *printer);
/* The line has its line break. It is dropped if hundreds are waiting. */
void line_printer_add(struct line_printer *printer, const char *line);
/* Waits until all have been printed. Returns how many were dropped. */
size_t line_printer_finish(struct line_printer *printer);
