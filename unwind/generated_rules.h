/* The unwind rules of one process's generated code. It has no tables, so they come from the code itself; and
 * it may change, so each is checked against the code from time to time. */
#pragma once

#include "unwind/rule_cache.h"

/* Whether fp leads to the caller, in a frame for which the code has given no rule that holds. */
enum fp_trust {
    FP_REFUSED,
    FP_IF_NO_CALLER_BETWEEN, /* it may still be an outer frame's, and would then skip a return address */
    FP_TRUSTED,
};

enum { NO_RETURN_SLOT = -1 };

/* When the rule from the code holds. */
enum rule_condition {
    RULE_HOLDS,
    RULE_HOLDS_NEVER,
    RULE_HOLDS_IF_RETURNS, /* to code, by the word in `return_slot` */
    /* .NET replaces a running method with a faster version, which takes over its frame. The step from there
     * has given fp its caller's value already: the one that is saved below `return_slot`. */
    RULE_HOLDS_IF_TAKEN_OVER,
};

struct generated_rule {
    struct unwind_rule rule;
    enum rule_condition condition;
    int32_t return_slot; /* the return address's distance from sp, or NO_RETURN_SLOT */
    enum fp_trust fp;
    /* An interpreter may move its return address, to make room for its variables. Its caller's sp is then
     * higher than the step gives. */
    bool may_lower_sp;
};

struct generated_query {
    struct code_position position;
    bool sp_may_be_low; /* the callee's rule had `may_lower_sp` */
    bool cached_only;   /* no code is analysed */
    uint64_t *decoded;  /* counts the instructions that one walk's analyses have read */
};

/* `read` and `source` are as in struct code. */
struct generated_rules *generated_rules_create(struct cursor *cursor, code_reader *read, const void *source);
void generated_rules_destroy(struct generated_rules *rules);
/* False where the code has to be analysed, but `cached_only` is set or the walk has decoded too much. */
bool generated_rules_find(struct generated_rules *rules, struct generated_query query,
                          struct generated_rule *rule);
/* The step by a standard frame's fp. */
struct unwind_rule generated_rules_by_fp(const struct generated_rules *rules);
/* The runtime has made new code, so each rule is checked before its next use. */
void generated_rules_note_change(struct generated_rules *rules);
/* When code without a standard frame was last found replaced by some with another rule, or 0. */
uint64_t generated_rules_replaced_ns(const struct generated_rules *rules);
/* After a walk that failed, perhaps because a rule was out of date. */
void generated_rules_doubt(struct generated_rules *rules);
