/* Recognises the instructions that carry a thread to another stack or to an outer frame: longjmp(), a switch
 * of coroutines, the landing of an exception. There the registers are partly the old frame's and partly the
 * new one's, which no table describes, and a walk would join the two into a stack that never was. */
#pragma once

#include "unwind/code/code.h"

/* Whether the straight run of instructions around `pc` makes such a switch. */
bool is_in_stack_switch(struct code *code, uint64_t pc);
/* Whether the code from `pc` on replaces sp before it calls any function that does something. */
bool is_about_to_replace_sp(struct code *code, uint64_t pc);
