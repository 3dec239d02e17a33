void in_library(volatile char *p, long pages) {
    for (long i = 0; i < pages; i++) p[i * 4096] = 1; /* library */
}
