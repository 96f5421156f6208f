/* SIGINT, SIGTERM and SIGHUP end the run rather than the program. A later, separate one does end the program.
 */
#pragma once

void interrupt_catch(void);
/* The first that came, or 0. */
int interrupt_signal(void);
