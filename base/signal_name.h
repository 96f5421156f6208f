/* Signals by the names that people know them by. */
#pragma once

struct signal_name {
    char text[16];
};

/* "SIGSEGV", or "signal 40". glibc has sigabbrev_np() only from 2.32 on. */
struct signal_name signal_name(int number);
