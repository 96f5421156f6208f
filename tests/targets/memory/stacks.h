/* Threads on stacks of the caller's choice, each with a known call chain. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, unused))

#define PAGE getpagesize()

enum { LARGEST_PAGE = 64 << 10, STACK_BYTES = 512 << 10, UNTOUCHED_BYTES = 160 << 10 };

static volatile int sink;
static sem_t arrived;

FRAME static void spin(void)
{
    for (;;)
        sink++;
}

FRAME static void block(void)
{
    for (;;)
        pause();
}

FRAME static void inner(void (*leaf)(void))
{
    sem_post(&arrived);
    leaf();
    sink++;
}

/* The pages of its array are never touched. */
FRAME static void large(void (*leaf)(void))
{
    char untouched[UNTOUCHED_BYTES];
    __asm__ volatile("" : : "r"(untouched) : "memory");
    inner(leaf);
    sink++;
}

FRAME static void *worker(void *leaf)
{
    large((void (*)(void))leaf);
    return (void *)(intptr_t)sink;
}

/* Returns once the thread has touched all of its stack that it ever will. */
FRAME static void start_on(char *stack, void *(*routine)(void *), void (*leaf)(void))
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack)
        pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    pthread_create(&(pthread_t){0}, &attributes, routine, (void *)leaf);
    sem_wait(&arrived);
}
