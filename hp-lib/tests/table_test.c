/* Taking up the table of traps, in a server with threads. */
#include "state.h"
#include "table.h"
#include "unit.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DELAY_MICROSECONDS 100000

static sem_t looking;

/* Holds up a thread in the middle of its look. */
int flock(int fd, int operation)
{
    if (operation & LOCK_SH) {
        sem_post(&looking);
        usleep(DELAY_MICROSECONDS);
    }
    return (int)syscall(SYS_flock, fd, operation);
}

static void *take_table(void *unused)
{
    const struct table *table = table_take();
    table_give_back();
    return (void *)table;
}

TEST(a_thread_has_the_table_that_another_is_just_taking_up)
{
    static const struct hp_lender lender = {.server = "test"};
    const struct table empty = {.magic = TABLE_MAGIC, .checksum = -(uint32_t)TABLE_MAGIC};
    char folder[] = "/tmp/hp-table-XXXXXX", path[256];
    assert_non_null(mkdtemp(folder));
    state.lender = &lender;
    (void)snprintf(state.controller.sun_path, sizeof state.controller.sun_path, "%s/s", folder);
    (void)snprintf(path, sizeof path, "%s/s.traps-test", folder);
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(file, &empty, sizeof empty), sizeof empty);
    assert_int_equal(flock(file, LOCK_EX), 0);

    pthread_t first;
    void *of_first;
    sem_init(&looking, 0, 0);
    assert_int_equal(pthread_create(&first, NULL, take_table, NULL), 0);
    sem_wait(&looking);
    const void *of_second = take_table(NULL);
    pthread_join(first, &of_first);
    close(file);
    unlink(path);
    rmdir(folder);

    assert_non_null(of_first);
    assert_ptr_equal(of_second, of_first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_has_the_table_that_another_is_just_taking_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
