/* Marks where single_step begins and ends. */
#pragma once

#ifdef __aarch64__
#define TRAP() __asm__ volatile("brk 0")
#else
#define TRAP() __asm__ volatile("int3")
#endif
