#include <pthread.h>

pthread_mutex_t native_mutex = PTHREAD_MUTEX_INITIALIZER;

int Java_shop_Hangs_lockMutex(void)
{
    return pthread_mutex_lock(&native_mutex) + 1;
}
