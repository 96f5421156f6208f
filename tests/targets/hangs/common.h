/* A program of named scenes: argv[1] picks one, and argv[2] is its argument. */
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP_FRAME __attribute__((noinline, noclone))
/* After a call, so that it is not a tail call. */
#define STAY() __asm__ volatile("nop" ::: "memory")

struct scene {
    const char *name;
    void (*play)(void);
};

static const char *argument;

struct role {
    const char *name;
    void (*play)(void);
    volatile int started;
};

static void *play_role(void *data)
{
    struct role *role = data;
    void (*play)(void) = role->play;
    prctl(PR_SET_NAME, role->name);
    __atomic_store_n(&role->started, 1, __ATOMIC_RELEASE);
    play();
    return NULL;
}

/* Returns once the thread bears its name. */
static inline pthread_t spawn(const char *name, void (*play)(void))
{
    struct role role = {name, play, 0};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, play_role, &role) != 0)
        abort();
    while (!__atomic_load_n(&role.started, __ATOMIC_ACQUIRE))
        sched_yield();
    return thread;
}

static inline void ready(void)
{
    puts("ready");
    fflush(stdout);
}

static inline void rest(void)
{
    for (;;)
        pause();
}

static inline int play_scene(const struct scene *scenes, int argc, char **argv)
{
    argument = argc > 2 ? argv[2] : "";
    for (const struct scene *scene = scenes; argc > 1 && scene->name; scene++) {
        if (strcmp(scene->name, argv[1]) == 0) {
            scene->play();
            rest();
        }
    }
    fputs("no such scene\n", stderr);
    return 2;
}
