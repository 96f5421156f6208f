/* Lets SQLite write to a file that has no name. */
#pragma once

#include <sqlite3.h>

/* As sqlite3_open_v2(). `fd` is borrowed until the database is closed. Nothing is locked or synced, and the
 * caller must keep the journal and temporary tables in memory. */
int database_open_descriptor(int fd, sqlite3 **database);
