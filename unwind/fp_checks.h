/* What a walk does where fp is not known, or may be an outer frame's: a step by that would skip callers. */
#pragma once

#include "unwind/walk.h"

/* Gives the cursor the fp that the function's code fixes. False if it fixes none. */
bool derive_fp(struct walk_state *state);

/* The rest return false if they have ended the walk. */

/* In generated code: whether its rule holds, and if not, whether fp may be followed instead. */
bool check_condition(struct walk_state *state, const struct generated_rule *generated, bool *holds);
bool check_fp(struct walk_state *state, const struct generated_rule *generated);

/* In a file's code, after a step by fp that has given only the least that sp can be. */
bool correct_sp(struct walk_state *state, const struct unwind_rule *rule);

/* After the step out of a frame that lands an exception. */
bool check_landing(struct walk_state *state, struct cursor_step step);
/* Before the first step after that one which needs fp. It may replace `rule`. */
bool settle_doubtful_fp(struct walk_state *state, struct unwind_rule *rule);
