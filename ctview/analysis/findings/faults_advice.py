"""The advice that ctview gives for each pattern of page faults.

In `Advice.action`, `{place}` becomes ` at FILE:LINE` if the faulting line is known, and is removed
otherwise. ctview's manual lists the speed-ups that were measured for this advice.
"""

from ctview.analysis.findings.commands import TUNE_RUN
from ctview.analysis.findings.finding import Advice

GROWTH = Advice(
    "Free the memory that grows{place}, or limit its size",
    "A leak checker (-fsanitize=leak) shows whether the growing memory is leaked or still in "
    "use, as in a cache. If the growth is intended, madvise(MADV_HUGEPAGE) on large blocks "
    "reduces the page faults.",
)
CHURN = Advice(
    "Reuse the buffer{place}, instead of freeing it and allocating it again",
    "Freed memory that is returned to the kernel faults again on its next use. With glibc, you "
    "can avoid that without an edit: set the environment variables MALLOC_MMAP_THRESHOLD_ and "
    f"MALLOC_TRIM_THRESHOLD_ to 268435456. To measure the gain, run `{TUNE_RUN}`.",
)
COPY_ON_WRITE = Advice(
    "Start children with posix_spawn in place of fork",
    "After a fork, the parent takes a copy-on-write fault on each page that it writes. But if "
    "the faults happen while a newly allocated buffer is filled, fork is not the cause: reuse "
    "that buffer instead of freeing it.",
)
FILE_AGAIN = Advice(
    "Map the file that is read{place} once, and keep the mapping",
    "The file's pages are in memory, but each new mapping has to fault them in again.",
)
FILE_ONCE = Advice(
    "If the file that is read{place} is used again, keep its mapping",
    "Nothing is read from disk, and one fault maps many pages, so reading the file once is cheap.",
)

_SEE_MAPPINGS = (
    "The Mappings table shows whether the faults are in a file or in allocated memory. That "
    "table needs access to the kernel's perf events."
)
OR_CHURN = (
    " A buffer that is allocated and freed between samples would cause the same pattern of "
    f"faults. {_SEE_MAPPINGS}"
)
OR_FILE = (
    " A cached file that is mapped and unmapped between samples would cause the same pattern of "
    f"faults. {_SEE_MAPPINGS}"
)
RSS_ALONE = (
    " RSS alone cannot show the cause of these faults. It may be repeated freeing and "
    "allocating, a cached file that is mapped repeatedly, or copy-on-write after fork; `ctview "
    "PID` shows which it is."
)
FILE_OR_SWAP = " The pages may come from a mapped file or from swap; `ctview PID` shows which."

_ANNOUNCE = "Prefetch the next 64 pages with madvise(MADV_WILLNEED), before the reads{place}"
_RANDOM = "Call madvise(MADV_RANDOM) on the mapping that is read{place}"
_NOT_RANDOM = "Remove madvise(MADV_RANDOM) from the mapping that is read{place}"
_POPULATE = "Add MAP_POPULATE to the mapping that is read{place}"

DISK_WASTED = Advice(
    _RANDOM,
    "MADV_RANDOM turns read-ahead off, which helps if each access needs only a page or two.",
)
DISK_SPARSE = Advice(
    _ANNOUNCE,
    "The program waits for the disk to read one page at a time. One MADV_WILLNEED call for all "
    "of a large file does not help: the kernel reads only the start of the file.",
)
DISK_DENSE = Advice(
    _NOT_RANDOM,
    "The program uses many neighbouring pages of the file, so reading ahead is cheaper than "
    "reading each page separately. If the part in use fits in memory, also map it with "
    "MAP_POPULATE.",
)
DISK_READ_WHOLE = Advice(
    _POPULATE,
    "MAP_POPULATE reads the whole mapping in one pass, so the part of the file that you map must "
    "fit in memory. MADV_RANDOM does not help.",
)
DISK_PAGE_BY_PAGE = Advice(
    _NOT_RANDOM,
    "Without MADV_RANDOM, the kernel can read ahead. If the program does not set MADV_RANDOM, "
    "check that the disk's /sys/block/*/queue/read_ahead_kb is not 0.",
)
DISK_REPEATED = Advice(
    "Finish with one part of the file before starting the next, or allow more memory",
    "The file's pages do not stay in memory between uses. If the program drops them with "
    "POSIX_FADV_DONTNEED or MADV_PAGEOUT, remove those calls.",
)
DISK_SCATTERED = Advice(
    _ANNOUNCE,
    "If the program cannot predict which pages it needs, it cannot prefetch them. In that case, "
    "use MADV_RANDOM if it reads only a few scattered pages. Use MAP_POPULATE if it reads over a "
    "twentieth of the file and the file fits in memory.",
)
_UNKNOWN_ORDER = "The order in which the file is read is not known."
DISK_UNKNOWN = Advice(_ANNOUNCE, f"{_UNKNOWN_ORDER} {DISK_SCATTERED.why}")
DISK_UNKNOWN_WITHOUT_READ_AHEAD = Advice(
    _ANNOUNCE,
    f"{_UNKNOWN_ORDER} If the file is read in order, or over a twentieth of it is used, remove "
    "madvise(MADV_RANDOM) instead of prefetching.",
)

SWAP = Advice(
    "Run fewer jobs at once, shrink the data, or allow more memory",
    "The memory in use does not fit in RAM or in the container's limit.",
)

_RETOUCHED = "the program or its allocator releases a few pages and uses them again"
_NUMA = Advice(
    "grep numa_hint_faults /proc/vmstat",
    "Nothing needs changing. If numa_hint_faults rises with each burst of faults, the cause is "
    f"NUMA balancing; otherwise {_RETOUCHED}.",
)
BURSTS = {
    "off": Advice(
        "Nothing needs changing",
        f"NUMA balancing is off on the profiled machine, so most likely {_RETOUCHED}.",
    ),
    "on": _NUMA._replace(why=f"NUMA balancing is on for the profiled machine. {_NUMA.why}"),
    None: _NUMA,
}
