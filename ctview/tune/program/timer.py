"""A script that runs and times one shell command: `python -IS timer.py REQUEST RESULT`.

The file REQUEST holds the command, its environment and the path for its standard output. The exit
status, times, peak memory and page faults are written to the file RESULT. Both files are in
`marshal` format.

This script imports almost nothing, because the command inherits the script's peak memory figure.
"""

import marshal
import os
import signal
import sys
import time

if __name__ == "__main__":
    with open(sys.argv[1], "rb") as request:
        line, environment, output = marshal.load(request)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 1)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    began = time.perf_counter()
    pid = os.posix_spawn("/bin/sh", ["sh", "-c", line], environment, setsigdef=ignored_by_python)
    _, status, usage = os.wait4(pid, 0)
    elapsed = time.perf_counter() - began
    costs = usage.ru_utime, 1024 * usage.ru_maxrss, usage.ru_minflt + usage.ru_majflt
    with open(sys.argv[2], "wb") as result:
        marshal.dump((os.waitstatus_to_exitcode(status), elapsed, *costs), result)
