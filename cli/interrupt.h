/* SIGINT, SIGTERM and SIGHUP end the run rather than the program. A second one, a second or more later, ends
 * the program. */
#pragma once

void interrupt_catch(void);
/* The first that came, or 0. */
int interrupt_signal(void);
