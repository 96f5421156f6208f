/* The runtimes that have locks of their own, whose holders stakeout cannot see. */
#pragma once

/* The name that any Python gets. It is true only of the versions that we cannot read. */
extern const char other_python[];

/* The name of such a runtime, as "Java", if the module at `path` is its program or library; or NULL. */
const char *runtime_with_hidden_locks(const char *path);
