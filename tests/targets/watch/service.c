/* A service that gets into trouble when told to. Its main thread is an event loop that reads one order a
 * line, and answers "done" after each:
 *
 *   sleep MS, burn MS   the loop itself is held up, in slow_disk() or hot_loop()
 *   side MS             the thread "side" is, in slow_disk()
 *   lock MS             the thread "locker" waits for a lock; it has no wait for work
 *   deadlock            two new threads
 *   crowd COUNT         so many new threads wait for ever
 *   worker              a child lives for a moment
 *   title TEXT          as setproctitle() does. The first argument gives the room
 */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP_FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t meeting;
static sem_t side_order, side_done;
static int side_ms;

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static KEEP_FRAME void slow_disk(int ms)
{
    usleep((useconds_t)ms * 1000);
}

static KEEP_FRAME void hot_loop(int ms)
{
    for (double end_ms = now_ms() + ms; now_ms() < end_ms;)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

static KEEP_FRAME void *side(void *unused)
{
    prctl(PR_SET_NAME, "side");
    for (;; sem_post(&side_done)) {
        sem_wait(&side_order);
        slow_disk(side_ms);
    }
    return unused;
}

static KEEP_FRAME void *locker(void *unused)
{
    prctl(PR_SET_NAME, "locker");
    pthread_mutex_lock(&first_lock);
    pthread_mutex_unlock(&first_lock);
    return unused;
}

static KEEP_FRAME void *cross_locks(void *backwards)
{
    pthread_mutex_lock(backwards ? &second_lock : &first_lock);
    pthread_barrier_wait(&meeting);
    pthread_mutex_lock(backwards ? &first_lock : &second_lock);
    return NULL;
}

static void *stand_by(void *unused)
{
    pause();
    return unused;
}

static KEEP_FRAME void obey(const char *order, char **argv)
{
    const char *argument = strchrnul(order, ' ');
    pthread_t thread;
    if (strncmp(order, "sleep", 5) == 0) {
        slow_disk(atoi(argument));
    } else if (strncmp(order, "burn", 4) == 0) {
        hot_loop(atoi(argument));
    } else if (strncmp(order, "side", 4) == 0) {
        side_ms = atoi(argument);
        sem_post(&side_order);
        sem_wait(&side_done);
    } else if (strncmp(order, "lock", 4) == 0) {
        pthread_mutex_lock(&first_lock);
        pthread_create(&thread, NULL, locker, NULL);
        slow_disk(atoi(argument));
        pthread_mutex_unlock(&first_lock);
        pthread_join(thread, NULL);
    } else if (strcmp(order, "deadlock") == 0) {
        pthread_barrier_init(&meeting, NULL, 2);
        pthread_create(&thread, NULL, cross_locks, NULL);
        pthread_create(&thread, NULL, cross_locks, &thread);
    } else if (strncmp(order, "crowd", 5) == 0) {
        for (int left = atoi(argument); left > 0; left--)
            pthread_create(&thread, NULL, stand_by, NULL);
    } else if (strcmp(order, "worker") == 0) {
        if (fork() == 0) {
            puts("forked");
            _exit(getchar() == EOF);
        }
        wait(NULL);
    } else if (strncmp(order, "title", 5) == 0) {
        strncpy(argv[0], argument + 1, (size_t)(strchr(argv[1], '\0') - argv[0]));
    }
}

int main(int argc, char **argv)
{
    pthread_t thread;
    setlinebuf(stdout);
    setbuf(stdin, NULL);
    sem_init(&side_order, 0, 0);
    sem_init(&side_done, 0, 0);
    pthread_create(&thread, NULL, side, NULL);
    puts("ready");
    for (char order[256];; puts("done")) {
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        if (!fgets(order, sizeof order, stdin))
            return argc < 1;
        *strchrnul(order, '\n') = '\0';
        obey(order, argv);
    }
}
