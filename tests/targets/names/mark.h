/* MARK("label") prints the label, the file's own address of that call, and its line. */
#pragma once

#include <elf.h>
#include <stdio.h>

extern const Elf64_Ehdr __ehdr_start;

__attribute__((noinline)) static void print_mark(const char *label, int line)
{
    size_t bias = __ehdr_start.e_type == ET_DYN ? (size_t)&__ehdr_start : 0;
    printf("%s %zx %d\n", label, (size_t)__builtin_return_address(0) - 1 - bias, line);
}

#define MARK(label)                                           \
    do {                                                      \
        print_mark(label, __LINE__);                          \
        __asm__ volatile("" ::: "memory"); /* no tail call */ \
    } while (0)

#define INLINED static inline __attribute__((always_inline))
#define APART __attribute__((noinline))
