/* Reads a cold mapped file: major_faults FILE PATTERN READS [OPTIONS]
 * PATTERN is scan, backward, stride, random or again. OPTIONS may hold these words:
 * no-read-ahead, populate, announce, keep, twice (with a pause), and read (also call read()).
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **words) {
    const char *pattern = words[2], *options = count > 4 ? words[4] : "";
    int file = open(words[1], O_RDONLY), is_again = !strcmp(pattern, "again");
    long page = getpagesize(), size = lseek(file, 0, SEEK_END), pages = size / page;
    long reads = atol(words[3]), *order = malloc(reads * sizeof *order);
    for (long i = 0; i < reads; i++) {
        if (!strcmp(pattern, "scan")) order[i] = i;
        else if (!strcmp(pattern, "backward")) order[i] = pages - 1 - i;
        else if (!strcmp(pattern, "stride")) order[i] = i * (pages / reads);
        else order[i] = random() % pages;
    }
    int rounds = is_again ? 8 : strstr(options, "twice") ? 2 : 1;
    for (int round = 0; round < rounds; round++) {
        if (round) usleep(is_again ? 30000 : 2500000);
        if (!round || !strstr(options, "keep")) posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
        int flags = MAP_SHARED | (strstr(options, "populate") ? MAP_POPULATE : 0);
        char *data = mmap(0, size, PROT_READ, flags, file, 0), buffer[1 << 16];
        if (data == MAP_FAILED) return perror(words[1]), 1;
        if (strstr(options, "no-read-ahead")) madvise(data, size, MADV_RANDOM);
        for (long i = 0; i < reads; i++) {
            if (i % 64 == 0 && strstr(options, "announce"))
                for (long next = i; next < i + 64 && next < reads; next++)
                    madvise(data + order[next] * page, page, MADV_WILLNEED);
            if (strstr(options, ",read") && pread(file, buffer, sizeof buffer, random() % size) < 0)
                return 1;
            (void)*(volatile char *)(data + order[i] * page); /* TOUCH */
            if (!is_again && strstr(options, "twice")) order[i] = random() % pages;
        }
        munmap(data, size);
    }
}
