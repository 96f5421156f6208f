#include "aggregate/comparison/student.h"

#include <math.h>
#include <stdbool.h>

/* For whole degrees, the distribution is a finite series in the cosine of this angle. */
double student_tail(double t, unsigned degrees)
{
    double angle = atan(fabs(t) / sqrt(degrees)), cosine = cos(angle);
    bool is_odd = degrees % 2;
    double sum = 0, term = is_odd ? cosine : 1;
    for (unsigned power = is_odd; power + 2 <= degrees; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return fmax(1 - (is_odd ? M_2_PI * (angle + sin(angle) * sum) : sin(angle) * sum), 0);
}
