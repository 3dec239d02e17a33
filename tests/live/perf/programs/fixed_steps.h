/* Gives a program a clock that only its own sleeps advance. A program that works for so many
 * seconds then makes the same number of steps however busy the machine is. */
#define _GNU_SOURCE
#include <time.h>
#include <unistd.h>

static long microseconds_slept;

static int counted_sleep(long microseconds) {
    microseconds_slept += microseconds;
    return usleep(microseconds);
}

static int time_slept(clockid_t clock, struct timespec *time) {
    time->tv_sec = microseconds_slept / 1000000;
    time->tv_nsec = microseconds_slept % 1000000 * 1000;
    return 0;
}

#define usleep counted_sleep
#define clock_gettime time_slept
