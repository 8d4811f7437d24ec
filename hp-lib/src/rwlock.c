/*
 * OpenSSL takes read-write locks as it frees a connection. In the fork that dismantles one, a lock
 * that another thread held would never open, and there is nobody to keep out.
 */
#include "heap.h"

#include <dlfcn.h>
#include <pthread.h>

typedef int (*lock_call)(pthread_rwlock_t *lock);

static int pass_on(lock_call *glibcs, const char *name, pthread_rwlock_t *lock)
{
    if (heap_instead_of_free)
        return 0;
    lock_call call = __atomic_load_n(glibcs, __ATOMIC_RELAXED);
    if (!call) {
        call = (lock_call)dlsym(RTLD_NEXT, name);
        __atomic_store_n(glibcs, call, __ATOMIC_RELAXED);
    }
    return call(lock);
}

#define WRAP(name)                                                                                 \
    __attribute__((visibility("default"))) int name(pthread_rwlock_t *lock)                        \
    {                                                                                              \
        static lock_call glibcs;                                                                   \
        return pass_on(&glibcs, #name, lock);                                                      \
    }

WRAP(pthread_rwlock_rdlock)
WRAP(pthread_rwlock_wrlock)
WRAP(pthread_rwlock_unlock)
