"""The keys of `Unit.facts`, a dict of details about one compilation or process.

They are stored in saved profiles, so none may be renamed.
"""

from enum import StrEnum

COMPILER = "compiler"  # such as gcc, clang or lld; only a compile or a link has it
COMMAND = "command"  # of a compile in a build log: its program, plain flags and sources
FLAGS = "flags"  # of a recorded compile: its levels of optimization and of debug information
CHECKING = "checking"  # present if the compiler was built with its own internal checks
STAGE = "stage"  # `lto` for a report that was printed at link time
TRACE = "trace"  # the path of its time trace
NINJA_LOG = "log"  # the path of the .ninja_log that lists it
OUTPUT = "output"  # what a job made; for a ninja log, as seen from its folder
STARTED = "started"  # when a ninja step began, in ISO 8601
CALLS = "calls"  # all the calls that a Mono report counted
KIND = "kind"  # of a job: `compile`, `link` or `tool`
STATUS = "status"  # how a job ended: `ok` or one of BAD_ENDS; absent where unknown
PARTIAL = "partial"  # space-separated metrics whose total is only a lower bound
PARTIAL_VIEWS = "partial_views"  # space-separated views of which the report has only some rows
PARTIAL_ROWS = "partial_rows"  # the partial views in which each figure is only a lower bound
CUTOFFS = "cutoffs"  # JSON: by metric, the highest cost of a row that those views omit
ANNOTATED = "annotated"  # the sources, one per line, whose costly lines are all in the report
WHOLE_BUILD = "whole_build"  # present if the unit is the sum of a build's compiles
ESTIMATED = "estimated"  # space-separated metrics whose rows were inferred or scaled up
# the pattern of major faults in each mapped file: see `model.faults`
FILE_ACCESS = "file_access"
CRITICAL = "critical"  # present on the critical path; names its source: `ninja` or `files`
REPEATS = "repeats"  # of a recorded compile that another one makes needless: a `Repeat`
# These are on a unit that has only totals.
SPREAD = "spread"  # the variation of the runs whose mean the totals are: see `model.totals`
USER_MODE = "user_mode"  # space-separated metrics that were counted only in user mode
CPU_PERCENT = "cpu_percent"  # as GNU time printed it
WHOLE_SYSTEM = "whole_system"  # present if it counted whole CPUs, and not one program
# These are on the unit `(other)` of a recording, and apply to the whole build.
MISSED_JOBS = "missed_jobs"  # present if some jobs ended unseen, and so are not listed
JOB_LIMIT = "job_limit"  # how many jobs make or ninja was allowed at once; absent if not known
OLD_OBJECTS = "old_objects"  # the stems, between slashes, of objects that the build did not remake

BAD_ENDS = ("failed", "killed", "failed or killed")  # values of STATUS


class Repeat(StrEnum):
    """The ways in which a compile can duplicate another compile of the same source in one build."""

    SAME_FLAGS = "same flags"
    SAME_TEXT = "same text"  # options such as -D and -I differ, to no effect
    LIBTOOL = "libtool"  # it is the compile without -fPIC
    STATIC_AND_SHARED = "static and shared"  # it is the compile without -fPIC


def stem_of(path: str) -> str:
    """Returns a file name up to its first dot: `a` for both `src/a.c` and `a.c.o`."""
    return path.rpartition("/")[2].partition(".")[0]
