/* Student's t distribution, which libm lacks. */
#pragma once

/* The chance of a value further from 0 than `t`, on either side. `degrees` of freedom is at least 1. */
double student_tail(double t, unsigned degrees);
