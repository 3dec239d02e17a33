"""The advice of fault findings. Every factor was measured on a small test program."""

GROWTH = (
    "The first write to each new page costs one fault. If the growth is not meant, look for a leak "
    "or a cache without a bound where the faults are; counters cannot tell those two apart, and a "
    "leak checker (-fsanitize=leak) can. If it is meant, call madvise(MADV_HUGEPAGE) on large "
    "blocks (measured on a test program: 8 times faster) or map them with MAP_POPULATE (1.6 times)."
)

CHURN = (
    "Either free() hands the memory to the kernel, or the program or its allocator drops it with "
    "madvise(MADV_DONTNEED); `strace -f -e trace=%memory -p PID` shows which. Best is to allocate "
    "the buffer once and reuse it (measured on a test program: 10 times faster). For glibc's "
    "malloc with no change of code, set both MALLOC_MMAP_THRESHOLD_=268435456 and "
    "MALLOC_TRIM_THRESHOLD_=268435456 (11 to 28 times; one without the other was up to 27 times "
    "slower), at the price that freed memory stays resident. For madvise, keep the pages (37 "
    "times) or use MADV_FREE (10 times)."
)

COPY_ON_WRITE = (
    "After a fork, the parent faults on each page that it next writes (copy-on-write). Start "
    "children with posix_spawn, or fork from a small helper process (not measured). Memory that is "
    "freed and allocated again (churn) gives the same counters: if the faulting line fills a fresh "
    "buffer, reuse that buffer instead."
)

FILE_AGAIN = (
    "The file's pages are in memory, but each new mapping has to fault them in again. Map the file "
    "once and keep the mapping (measured on a test program: 50 times faster)."
)

FILE_ONCE = (
    "Nothing is read from disk, and one fault maps many pages, so a single pass is cheap. If the "
    "program comes back to the file, keep the mapping open instead of making it again (measured on "
    "a test program: 50 times faster)."
)

OR_CHURN = (
    " A buffer that is allocated and freed between two samples (churn) gives the same counters; "
    "the mappings table, which needs perf events, decides."
)

OR_FILE = (
    " A cached file that is mapped and unmapped between two samples would look the same; the "
    "mappings table, which needs perf events, decides."
)

RSS_ALONE = (
    " RSS alone cannot tell memory that is given back and taken again from a cached file that is "
    "mapped again and again, or from copy-on-write after fork. `ctview PID` decides: it shows the "
    "children and the mapping that the faults land in."
)

FILE_OR_SWAP = (
    " The pages may come from a mapped file or from swap; the mappings table of `ctview PID` "
    "decides, and VmSwap of 0 in /proc/PID/status rules swap out."
)

_ANNOUNCE = (
    "If the next accesses are known, call madvise(MADV_WILLNEED) on each of their pages, some 64 "
    "at a time, before using them"
)
_NOT_WHOLE = "One MADV_WILLNEED for all of a large file does not help: only its start is read."

DISK_WASTED = (
    "If each access needs only a page or two, turn read-ahead off with madvise(MADV_RANDOM) on the "
    "mapping (measured on a test program: 4 times faster, and 80 times fewer bytes read). "
    f"{_ANNOUNCE} (20 times). {_NOT_WHOLE}"
)

DISK_SPARSE = (
    f"The time goes to waiting for one page at a time. {_ANNOUNCE} (measured on a test program: 7 "
    "times faster). Leave read-ahead off, unless a longer run uses more than a twentieth of the "
    f"file's pages. {_NOT_WHOLE}"
)

DISK_DENSE = (
    "So many nearby pages are used that large reads are cheaper than single pages. If the part in "
    "use fits in memory, remove madvise(MADV_RANDOM) (measured on a test program: 1.8 times "
    f"faster), and map that part with MAP_POPULATE (3 times). {_ANNOUNCE} (7 times)."
)

DISK_READ_WHOLE = (
    "If the part in use fits in memory, map it with MAP_POPULATE, which reads it in one pass "
    f"(measured on a test program: 1.6 times faster). {_ANNOUNCE} (3 times, for random accesses). "
    "Do not add MADV_RANDOM: it was no faster, or much slower."
)

DISK_PAGE_BY_PAGE = (
    "Let the kernel read ahead: remove madvise(MADV_RANDOM) from this mapping (measured on a test "
    "program: 60 times faster). If the program does not set it, check that the disk's "
    "/sys/block/*/queue/read_ahead_kb is not 0."
)

DISK_REPEATED = (
    "The pages do not stay in memory. If the program drops them with POSIX_FADV_DONTNEED or "
    "MADV_PAGEOUT, keep them (measured on a test program of 8 passes: 4 times faster). Otherwise "
    "they do not fit in RAM or in the container's limit: raise the limit, or finish with one part "
    "of the file before starting the next (not measured)."
)

_IF_FEW_PAGES = (
    "If the program uses a few scattered pages of the file, turn read-ahead off with "
    "madvise(MADV_RANDOM) (measured on a test program: 4 times faster). If it uses more than a "
    "twentieth of them and the file fits in memory, map it with MAP_POPULATE"
)

DISK_SCATTERED = f"{_IF_FEW_PAGES} (1.6 to 3 times). {_ANNOUNCE} (3 to 20 times)."

_UNKNOWN_ORDER = (
    "The remedy depends on the access pattern, which ctview tells from perf events when one file "
    "has most of the faults. "
)
DISK_BY_READ_AHEAD = {
    True: _UNKNOWN_ORDER + DISK_SCATTERED,
    False: (
        f"{_UNKNOWN_ORDER}If the program reads the file in order, or uses more than a twentieth "
        "of its pages, remove madvise(MADV_RANDOM) (measured on a test program: 60 times faster in "
        f"order, and otherwise up to 1.8 times). {_ANNOUNCE} (7 times)."
    ),
    None: (
        f"{_UNKNOWN_ORDER}{_IF_FEW_PAGES} and without MADV_RANDOM (1.6 to 3 times). If the same "
        "pages are read again and again, they do not fit in memory (not measured)."
    ),
}

SWAP = (
    "The memory in use does not fit in RAM or in the container's limit. Run fewer jobs at once, "
    "shrink the data or raise the limit (not measured). The si and so columns of `vmstat 1` "
    "confirm swapping."
)

BURSTS = "Nothing needs changing: a burst of 34 faults was measured at about 0.1 ms. "

_RETOUCHED = "the program or its allocator gives a few pages back now and then and uses them again"
_NUMA = (
    "NUMA balancing, where the kernel unmaps pages at intervals to learn which node uses them (not "
    "measured)"
)
BURST_CAUSES = {
    "off": f"NUMA balancing is off on that machine, so most likely {_RETOUCHED}.",
    "on": (
        f"The likely cause is {_NUMA}, which is on there. Or else {_RETOUCHED}. It is NUMA "
        "balancing if numa_hint_faults in /proc/vmstat rises with each burst."
    ),
    None: (
        f"Counters cannot tell two causes apart. One is {_NUMA}. The other is that {_RETOUCHED}. "
        "It is NUMA balancing if /proc/sys/kernel/numa_balancing is not 0 and numa_hint_faults in "
        "/proc/vmstat rises with each burst."
    ),
}
