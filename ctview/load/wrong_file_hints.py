"""Explains why a file is not a report, and which command would make one."""

import re
from itertools import islice

from ctview.model.errors import NoReportError
from ctview.parsers.input import Input

_CONVERT_WITH_PPROF = "convert it with: pprof -proto -output profile.pb.gz PROGRAM FILE"
# Each key is a pattern for the first bytes. Text may start with the same word, but holds no NUL.
_BY_MAGIC = {
    # These two come here only if no tool can read them as they are.
    b"gmon.*\0": "raw gprof data, compressed or of an unknown version; make a report with: "
    "gprof PROGRAM gmon.out > report.txt",
    b"PERFILE2.*\0": "compressed perf data; decompress it with gunzip, and open that",
    b"\x01ZPM.*\0": "raw Mono profiler data; make a report with: mprof-report --traces FILE",
    # Words of 8 or 4 bytes, in either order: 0, 3, 0.
    rb"\0{8}\x03\0{15}|\0{4}\x03\0{7}|\0{15}\x03\0{8}|\0{7}\x03\0{4}": (
        f"a raw CPU profile of gperftools; {_CONVERT_WITH_PPROF}"
    ),
    rb"heap profile: +\d+: +\d+ +\[|heap_v2/\d+\s|--- (?:heapz|contentionz?)\b": (
        f"a profile in pprof's old text format; {_CONVERT_WITH_PPROF}"
    ),
    b"\x7fELF.*\0": "a program or object file, not a report; if ctview should use its debug "
    "information to find a report's source files, open the report and pass this file with --binary",
    b"\xfd7zXZ\0": "compressed with xz; open it with: xzcat FILE | ctview",
    b"BZh91AY&SY": "compressed with bzip2; open it with: bzcat FILE | ctview",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; open it with: zstdcat FILE | ctview",
    b"PK\x03\x04": "a zip archive; unpack it, and open the folder",
    b"ctview\0\r": "a saved profile that was damaged when its line ends were converted; "
    "copy the original again, as a binary file",
    b"(?=.{0,256}\0).{257}ustar": "a tar archive; unpack it, and open the folder",
}
_EMPTY, _UNKNOWN = (
    "the file is empty",
    "not a report that ctview knows; ctview --help lists the formats",
)
WAYS_ONWARD = (
    "ctview record -- make   measures a build or a program",
    "ctview tune BUILD_DIR   speeds a build up; ctview bisect finds what -O2 breaks",
    "ctview explain -O2      says what an option, a pass or a column is",
)
_SENTENCE = re.compile(r"(?m)^[^:\n]*?(?:(?<!\S)[A-Za-z']++[,.?!]?(?: |$)){4}")
_GARBLED_SPACES = re.compile("(?:[\\ufffdÂ] {1,2}){3}")
_PERF_ROWS = re.compile(
    r"(?m)^ *+\d++ {1,2}+.{0,100}?\[[.k]\] \S"
    r"|\A\s*+\d++[.,]\d\d% {2}.*+\n(?> ++\d++[.,]\d\d% {2}.*+\n|\n)*+\Z"
)
_ERROR = re.compile(r"^.{0,200}\berror\b:.{0,120}", re.MULTILINE | re.IGNORECASE)


def refuse_known_binary(source: Input) -> None:
    """Raises `NoReportError`, with advice, for an empty file or a known binary format."""
    if not source.head:
        cause = "the compressed data ends early" if source.warnings else _EMPTY
        raise NoReportError(source.name, cause)
    for magic, cause in _BY_MAGIC.items():
        if re.match(magic, source.head, re.DOTALL):
            raise NoReportError(source.name, cause)


def no_report(source: Input) -> NoReportError:
    """Returns the error to raise when no parser recognises a text input.

    The error's message gives the likeliest reason.
    """
    text = "".join(block for _, block in islice(source.blocks(), 2))
    if not text.strip():
        cause = _EMPTY
    elif _GARBLED_SPACES.search(text):
        cause = "it mixes encodings, which garbled its no-break spaces; save it again as UTF-8"
    elif _PERF_ROWS.search(text):
        cause = (
            "these look like rows of perf report, but only their heading says what the columns "
            "are; include the heading, or run perf report --stdio without -q"
        )
    elif "error:" in text and (error := _ERROR.search(text)):
        cause = (
            "no report found (-ftime-report makes one); "
            f"the text has this error: {error[0].strip()}"
        )
    elif _is_build_log(text):
        cause = (
            "a build log with no report in it; compile with -ftime-report "
            "and keep stderr: make -B CXX='g++ -ftime-report' 2>&1 | ctview"
        )
    else:
        cause = _UNKNOWN
    return NoReportError(source.name, cause)


def is_dead_end(problem: str) -> bool:
    """Returns whether an error message gives the user no advice on how to make a report."""
    return problem.endswith((_UNKNOWN, f"standard input: {_EMPTY}"))


def _is_build_log(text: str) -> bool:
    """Returns whether the text is the output of a build, rather than prose about a build."""
    from ctview.parsers.compile_log.job_lines import job_lines
    from ctview.parsers.compile_log.jobs import JobReader

    reader = JobReader()
    for line in job_lines([(1, text)]):
        reader.read(line)
    steps = max(len(reader.compiles()), reader.has_build_tool)
    sentences_per_step = 5 if reader.has_build_tool else 1
    return steps * sentences_per_step > len(_SENTENCE.findall(text))
