/* The runtimes that have locks of their own, whose holders stakeout cannot see. */
#pragma once

/* The names that any Python and any JVM get. They are true only of those that we cannot read. */
extern const char other_python[], other_jvm[];

/* What can show a runtime. One that is linked into the program has no file of its own. */
enum runtime_sign { SIGN_FILE, SIGN_FUNCTION, SIGN_THREAD, SIGN_COUNT };

/* The name of such a runtime, as "Ruby", if it has a file, a function or a thread of that name; or NULL. */
const char *runtime_with_hidden_locks(enum runtime_sign sign, const char *name);
