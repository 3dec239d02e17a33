"""The keys of `Unit.facts`. They are stored in saved files, so none may be respelt."""

COMPILER = "compiler"  # such as gcc, clang or lld; only a compile or a link has it
COMMAND = "command"  # the line of a build log that ran the compile
FLAGS = "flags"  # of a recorded compile: its levels of optimization and of debug information
CHECKING = "checking"  # present if the compiler was built with its own internal checks
STAGE = "stage"  # `lto` for a report that was printed at link time
TRACE = "trace"  # the path of its time trace
NINJA_LOG = "log"  # the path of the .ninja_log that lists it
OUTPUT = "output"  # what a ninja step made, as seen from that log's folder
STARTED = "started"  # when a ninja step began, in ISO 8601
CALLS = "calls"  # all the calls that a Mono report counted
