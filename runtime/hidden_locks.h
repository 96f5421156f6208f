/* The runtimes that have locks of their own, whose holders stakeout cannot see. */
#pragma once

/* The names that any Python and any JVM get. They are true only of those that we cannot read. */
extern const char other_python[], other_jvm[];

/* The name of such a runtime, as "Ruby", if the module at `path` is its program or library; or NULL. */
const char *runtime_with_hidden_locks(const char *path);
