"""Has a function for each report format that tests whether a text is in that format.

These detectors are kept apart from the parsers, so that a parser is imported only when needed.
Every detector scans the whole of every input. For speed, each regex starts with a literal that the
regex engine can skip ahead to.
"""

import re

_GCC_HEADING = re.compile(r"Time\s++variable\s++(?:usr|wall)\s|Execution\s++times\s++\(seconds\)")
_GCC_CELLS = re.compile(
    r":\s*+\d{1,20}[.,]\d\d\s*+\(\s*+\d{1,3}%\)\s*+"
    r"(?:usr\s|(?:\d{1,20}[.,]\d\d|\d{1,15}\s*+(?>kB|[kM])?+)\s*+\(\s*+\d{1,3}%\))"
)
SARIF_REPORT = re.compile(r'"gcc\\?/timeReport"\s*+:')
_LLVM_HEADING = re.compile(r"---Wall[ \t]Time---(?!-)")
_LLVM_CELLS = re.compile(r"%\)(?<=[.,][0-9]%\))[ \t]{1,16}[0-9]{1,9}[.,][0-9]{4}[ \t]\(")
LLVM_JSON_TIMER = re.compile(r'"time\.[^".\n]{1,80}\.[^"\n]{1,1000}\.wall"\s{0,8}:')
_TIME = r"[ \t]++[0-9]{1,15}[.,][0-9]{2}"
_GPROF_ROW = re.compile(
    r"\n[ \t]*+(?:\[[0-9]{1,9}\]?[ \t]++)?(?:[0-9]{1,3}[.,][0-9]{1,2}|-?nan|inf)"
    rf"(?:{_TIME}){{2}}(?:[ \t]++[0-9]{{1,20}}(?:\+[0-9]{{1,20}}|(?:{_TIME}){{2}})?)?\s++[^\s0-9]"
)
VTUNE_HEADING = re.compile(r"Time:Self\W{1,40}+CPU Time:Children\W{1,40}+Name")
_MPROF_MARKS = (
    "Method call summary",
    "Self(ms)",
    "Mono log profiler data",
    "Statistical samples summary",
)
_MPROF_ROW = re.compile(
    r"\n[ \t]*+(?:[0-9]++[ \t]++){2}[0-9]++\s++(?:\(wrapper\s|[^\s:]++:[^\s:]++\s++\()"
)
_DECODER_HEADING = re.compile(r"Reporting (?:execution time|statistical hits|allocations) \(")
_DECODER_ROW = re.compile(r"%[ \t]++\([0-9]++[.,][0-9]{6}s\)")
PIDSTAT_HEADING = re.compile(
    r"(?:PID|TGID\s+TID)\s+(?:%use?r|m..flt|usr-ms|kB_rd/s|cswch/s|StkSize|threads|prio)"
)
_PIDSTAT_MEMORY_ROW = re.compile(
    r":\d\d:\d\d(?: [AP]M)?(?:[ \t]++\d++){1,2}(?:[ \t]++\d++[.,]\d\d){2}"
    r"(?:[ \t]++\d++){2}[ \t]++\d++[.,]\d\d[ \t]++[^\s\d]"
)
_TRACE_EVENT = re.compile(
    r'"name"\s*+:\s*+"(?:(?:Total )?(?:Execute(?:Compiler|Linker)|Instantiate(?:Class|Function)'
    r"|Parse(?:Class|Template|\w{0,30}FunctionDefinition)|Opt(?:Function|Module)|RunPass|COFF link"
    r'|CodeGen Function|(?:Load|Parse) input files|Read linker script)"'
    r'|(?:Source|Evaluate\w++|\w++(?<=Pass)|PassManager<[^"]*+)"\s*+,\s*+"args"\s*+:\s*+\{\s*+"detail"'
    r'|Frontend"\s*+\})'
)
JSON_REPORT_START = re.compile(r'\{\s{0,99}+"traceEvents"|\[\s{0,99}+\{\s{0,99}+"format":\s?"1"')
# An address in 16 columns, or a long one, and then a symbol. `nm` would print a type between them.
PERF_FRAME = re.compile(
    r"(?:^| )(?=[ 0-9a-f]{15}[0-9a-f] |[57][0-9a-f]{11} ) *+(?=[a-f]*+\d|ffff)"
    r"([1-9a-f][0-9a-f]{3,15}+) (?![A-Za-z] [^(])[^\s\d]"
)
_FRAMES_SOUGHT = 8 << 10  # characters
NINJA_HEADING = re.compile(r"\s*+# ninja log v([0-9]{1,3})\s")
_NINJA_JOB = re.compile(r"[0-9]++\t[0-9]++\t[0-9]++\t[^\t\n]++\t[0-9a-f]{12,16}\r?\n")


def gcc_text(text: str) -> bool:
    if ("GGC" in text or "(seconds)" in text) and _GCC_HEADING.search(text):
        return True
    return "%)" in text and bool(_GCC_CELLS.search(text))


def gcc_sarif(text: str) -> bool:
    return "/timeReport" in text and bool(SARIF_REPORT.search(text))


def llvm_text(text: str) -> bool:
    return bool(_LLVM_HEADING.search(text) or _LLVM_CELLS.search(text))


def llvm_json(text: str) -> bool:
    return '"time.' in text and bool(LLVM_JSON_TIMER.search(text))


def gprof(text: str) -> bool:
    if "Time:Children" in text and VTUNE_HEADING.search(text):
        return True
    return "Each sample counts as" in text or bool(_GPROF_ROW.search("\n" + text))


def mprof_report(text: str) -> bool:
    return any(mark in text for mark in _MPROF_MARKS) or bool(_MPROF_ROW.search("\n" + text))


def mprof_decoder(text: str) -> bool:
    return bool(_DECODER_HEADING.search(text) or ("s)" in text and _DECODER_ROW.search(text)))


def pidstat(text: str) -> bool:
    has_heading = "Command" in text and "ID" in text and bool(PIDSTAT_HEADING.search(text))
    return has_heading or bool(_PIDSTAT_MEMORY_ROW.search(text))


def time_trace(head: str) -> bool:
    """Recognises Clang's -ftime-trace output: a Chrome trace with one of LLVM's event names.

    The names are checked because other tools write Chrome traces too.
    """
    is_trace = '"traceEvents"' in head and head.lstrip("\ufeff \t\r\n").startswith("{")
    return is_trace and '"isNVRTC"' not in head and bool(_TRACE_EVENT.search(head))


def pasted_time_trace(text: str) -> bool:
    return '"traceEvents"' in text and bool(_TRACE_EVENT.search(text))


def pasted_gcc_opt_record(text: str) -> bool:
    return '"generator"' in text and '"GNU ' in text and bool(JSON_REPORT_START.search(text))


def pasted_ninja_log(text: str) -> bool:
    return "ninja log v" in text and bool(re.search(r"# ninja log v\d\s++\d++\s++\d++\s", text))


def ninja_log(head: str) -> bool:
    return bool(NINJA_HEADING.match(head) or _NINJA_JOB.match(head))


# The patterns for remarks are compiled on first use, which most inputs never need.
GCC_OPTIMIZER_NOTE = (
    r"(?:loop (?:vectorized|versioned for|peeled for|turned into non-loop|unrolled \d"
    r"|with \d+ iterations completely)|not vectorized[:,]|basic block (?:part )?vectorized"
    r"|vectorized \d+ loops in|Considering inline candidate|\*{5} [A-Z]|=== \w+ ==="
    r"|Unknown misalignment|Inlining \S+ into |Loop \d+ distributed|LOOP VECTORIZED\.)"
)


def gcc_opt_info(text: str) -> bool:
    if ("optimized:" in text or "missed:" in text) and re.search(
        r":[0-9]{1,9}:[ \t]++(?:optimized|missed):\s", text
    ):
        return True
    if "zing loop at " in text and re.search(
        r"\n\s*+\d++: (?:LOOP VECTORIZED|not vectorized)", text
    ):
        return True
    return "note:" in text and bool(re.search(rf"note:(?<=\snote:)\s++{GCC_OPTIMIZER_NOTE}", text))


def gcc_opt_record(head: str) -> bool:
    start = head[:1000].lstrip("\ufeff \t\r\n")
    return bool(re.match(r"\[\s*+\{", start)) and '"generator"' in start and '"GNU ' in start


def intel_opt_report(text: str) -> bool:
    marks = (
        "optimization report for",
        "LOOP BEGIN at ",
        "INLINE REPORT: (",
        "INLINING REPORT: (",
        "-> INLINE",
        "(col. ",
        "):VEC:",
        "Compiler options: ",
        "ing #1",
    )
    return any(mark in text for mark in marks) and bool(
        re.search(
            r"\n[ \t]*+(?:(?:Begin|Global) optimization report for ?:|LOOP BEGIN at \S"
            r"|INLIN(?:E|ING) REPORT: \(|-> INLINE[: ]|Compiler options: [^\n]*[qQ]opt-report)"
            r"|\(col\. [0-9]++\):? remark: |[0-9]\):VEC:"
            r"|\):? ?warning #1[0-9]{4}: (?:simd )?loop was not vectorized",
            "\n" + text,
        )
    )


# A linker prints LLVM's remarks with neither a label nor a tag, so only their words identify them.
_LINKER_REMARK_WORDS = (
    "vectorized loop (",
    "interleaved loop (",
    "loop not vectorized",
    "inlined into ",
    "unrolled loop ",
    "LP vectorized ",
    "hoisting ",
    "load of type ",
)


def _linker_remarks(text: str) -> bool:
    if not any(words in text for words in _LINKER_REMARK_WORDS):
        return False
    words = "|".join(map(re.escape, _LINKER_REMARK_WORDS))
    start = r"(?:'?[^\s':]++'? (?:(?:will )?not (?:be )?)?|completely |(?:Stores )?S)?"
    return bool(re.search(rf":[0-9]{{1,9}}:[0-9]{{1,9}}: {start}(?:{words})", text))


def clang_rpass(text: str) -> bool:
    if "[-Rpass" in text and "remark:" in text:
        return True
    return "[-Wpass-failed" in text or "-Werror,-Wpass-failed" in text or _linker_remarks(text)


def clang_opt_yaml(text: str) -> bool:
    return "--- !" in text and bool(re.search(r"--- ![A-Z][A-Za-z]{1,40}\s++Pass:", text))


def clang_opt_yaml_file(head: str) -> bool:
    return head.startswith("--- !") and clang_opt_yaml(head[:200])


def perf_script(text: str) -> bool:
    """Recognises the output of `perf script`, by an event name followed by a stack frame."""
    if "(/" not in text and "([" not in text and "+0x" not in text:
        return False
    return bool(
        re.search(
            r":(?<=[\w/]:)\s{1,40}+(?:\w++=.{0,400}+\s{1,40}+)?"
            r"[0-9a-f]{1,16}\s.{0,2000}?(?:\+0x[0-9a-f]|\s\([/\[])",
            text,
        )
    )


def perf_frames(text: str) -> bool:
    """Recognises the output of `perf script -F`, whichever fields the user selected.

    It looks only for stack frames in the first lines of the text.
    """
    start = text[:_FRAMES_SOUGHT]
    if len(re.findall(r"\n\t[ 0-9a-f]{15}[0-9a-f] \S.*+\n(?:  \S.*+\n)?(?:\n|\Z|```)", start)) > 1:
        return True
    if not re.search(r" [0-9a-f]{4,16}+ [^\s\d]", start):
        return False
    lines = [line for line in start.split("\n") if line.strip()]
    addresses = [frame[1] for frame in map(PERF_FRAME.search, lines) if frame]
    is_hexadecimal = not all(map(str.isdigit, addresses)) or " (/" in start
    return is_hexadecimal and len(addresses) >= max(3, len(lines) // 10)


def long_perf_script(head: str) -> bool:
    """Recognises the start of a long file that holds only `perf script` samples.

    Such a file need not be searched for other formats.
    """
    if len(head) < 60_000 or not perf_script(head[-20_000:]):
        return False
    start = [line for line in head.split("\n", 1000)[:-1] if line.strip() and line[0] != "#"]
    return perf_script("\n".join(start[:2]))


_PERF_SHARE, _PERF_KEY = (
    "(?:Overhead|Children|Baseline)",
    "(?:Command|Shared Object|Source:|Symbol)",
)
_PERF_HEADING = (
    rf"# ++(?:Latency ++)?{_PERF_SHARE}\W.{{0,80}}?{_PERF_KEY}"
    rf"|# ++(?:{_PERF_KEY}|Samples|Period)  .{{0,400}}?{_PERF_SHARE}"
)


def perf_report(text: str) -> bool:
    if "of event" in text and re.search(r"Samples:\s*+[0-9]++[KMG]?\s++of events? '", text):
        return True
    if "# " in text and re.search(_PERF_HEADING, text):
        return True
    if re.search(r"%(?<=[.,][0-9]{2}%)[ \t]++[0-9]{1,9}:([^\d\s:]\S*+)(?: ++\1)? *+\n", text):
        return True  # sorted by thread
    has_marks = "[.]" in text or "[k]" in text
    if has_marks and re.search(r"(?:Samples|Period) ++Symbol|Symbol ++(?:Samples|Period)", text):
        return True
    return has_marks and bool(
        re.search(r"%(?<=[.,][0-9]{2}%)[\s,;|][^%\n]{0,200}?\[[.k]\]\s", text)
    )


def _folded_lines(lines: list[str]) -> list[bool]:
    stack = re.compile(
        r"(?:[^;]++|; (?=\w++\]))*+(?<=[^\s;]);[^\s;].*\s[0-9]{1,19}+(?:[.,][0-9]++)?"
    )
    return [bool(";" in line and stack.fullmatch(line.strip())) for line in lines]


def folded(text: str) -> bool:
    """Recognises folded stacks among other text: three consecutive stacks with the same root."""
    if text.count(";") < 3 or not re.search(r";[^\s;][^;\n]*+(?<=[0-9])\n", text):
        return False
    lines = [line for line in text.split("\n") if line.strip()]
    marks = zip(lines, _folded_lines(lines), strict=True)
    roots = [line.partition(";")[0] if is_stack else "" for line, is_stack in marks]
    return any(a and a == b == c for a, b, c in zip(roots, roots[1:], roots[2:], strict=False))


def folded_file(head: str) -> bool:
    """Recognises a file of folded stacks by its first lines.

    At least a third of them must be stacks, and every complete line must end in a number.
    """
    if ";" not in head:
        return False
    lines = [line for line in map(str.strip, head.split("\n", 300)[:300]) if line[:1] not in "#`"]
    if not all(line[-1].isdigit() for line in lines[:-1]):
        return False
    return 3 * sum(_folded_lines(lines)) >= max(len(lines), 1)


def callgrind(text: str) -> bool:
    """Returns whether the text is in Callgrind's format.

    The text must have an `events:` line. It must also have an `fn=`, `summary:` or `totals:` line.
    """
    if "events:" not in text or not re.search(r"(?m)^[ \t]*+events:", text):
        return False
    return bool(re.search(r"\n[ \t]*+(?:fn=|(?:summary|totals):[ \t]*+\d[\d \t]*+(?:\n|\Z))", text))


def callgrind_file(head: str) -> bool:
    """Recognises a long Callgrind file, which then need not be searched for other formats."""
    starts = ("# callgrind format", "version:", "desc:", "cmd:", "events:")
    return len(head) > 60_000 and head.startswith(starts) and callgrind(head)


def msvc(text: str) -> bool:
    if ".dll)=" in text and re.search(r"\b[cC](?:1|1xx|1XX|2)\.dll\)=[0-9]", text):
        return True
    if "Anomalistic Compile Times:" in text or "(top-level only):" in text:
        row = r": [0-9]++[.,](?:[0-9]{6}s|[0-9]{3} sec)\b"
        if re.search(row, text):
            return True
    if "Code Generation Summary" in text and "Total Function Count:" in text:
        return True
    has_heading = "Include Headers:" in text or " Definitions:" in text
    return has_heading and "Count:" in text and bool(re.search(r": [0-9]++[.,][0-9]{6}s\b", text))


def clang_build_analyzer(text: str) -> bool:
    if "Parsing (frontend):" in text and "Codegen & opts (backend):" in text:
        return True
    has_list = " that took longest to " in text or " ms), included via:" in text
    return has_list and bool(re.search(r"[0-9] ms: \S", text))


def valgrind_annotate(text: str) -> bool:
    if "PROGRAM TOTALS" in text and re.search(r"[0-9)][ \t]++PROGRAM TOTALS", text):
        return True
    if "file:function" in text or "function:file" in text:
        heading = r"\w[ \t]++(?:file:function|function:file)[ \t]*+\n(?:[ \t]*+-*+\n){0,3}"
        if re.search(heading + r"[ \t<>]*+[0-9][0-9,]*+[ \t]", text):
            return True
    return "nnotated source" in text and bool(
        re.search(r"-- (?:(?:Auto|User)-annotated source|Annotated source file): \S", text)
    )


NVCC_TRACE_START = re.compile(r'\{\s*+"otherData"\s*+:\s*+(?=\{[^{}]*?"isNVRTC")')
_NVCC_HEADING = re.compile(r"phase name\W{1,9}phase input files")
_NVCC_ROW = re.compile(r"nvcc[ \t\"]*+[,;\t][ \t\"]*+[0-9][0-9.,' ]*+[\t\"]*+[;,]?[ \t\"]*+ms\b")


def nvcc_table(text: str) -> bool:
    return ("phase name" in text and bool(_NVCC_HEADING.search(text))) or bool(
        _NVCC_ROW.search(text)
    )


def pasted_nvcc_trace(text: str) -> bool:
    return '"isNVRTC"' in text and bool(NVCC_TRACE_START.search(text))


def nvcc_trace(head: str) -> bool:
    return bool(NVCC_TRACE_START.match(head.lstrip("\ufeff \t\r\n")))


PPROF = "pprof"
# These give only the totals of a run, which overlap the costs of any other report of that run.
TOTALS_FORMATS = ("perf-stat", "gnu-time")

_STAT_MARKS = (
    "Performance counter stats for ",
    "seconds time elapsed",
    '"counter-value"',
    "unit events",
    # Rows with no heading.
    "msec task-clock",
    "msec cpu-clock",
    ",,cycles",
    ",,instructions",
)
# The wire type of each field of pprof's `Profile`: 0 is a number, and 2 has a length.
_PPROF_FIELDS = {1: 2, 2: 2, 3: 2, 4: 2, 5: 2, 6: 2, 7: 0, 8: 0, 9: 0, 10: 0, 11: 2, 12: 0, 14: 0}
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"


def perf_stat(text: str) -> bool:
    if any(mark in text for mark in _STAT_MARKS):
        return True
    patterns = (
        r"100(?<=\d[,;|\t]100)[.,]00[,;|\t]",  # a counter that ran all the time, with -x
        *(rf"{event}(?<=\d {{6}}{event})(?!:\s)" for event in ("page-faults", "cycles")),
        r'-clock"?[,;] ?"?\d',
        r"cpu_core/(?<=\d {6}cpu_core/)",
    )
    return any(re.search(pattern, text) for pattern in patterns)


def gnu_time(text: str) -> bool:
    if "time (seconds):" in text or "(wall clock) time" in text:
        return True
    return "%CPU" in text and bool(re.search(r"elapsed\s++[\d?]++%CPU", text))


def pprof(head: bytes) -> bool:
    """Returns whether `head`, the start of a file, looks like a pprof profile.

    Reads the protocol buffer fields in order. Returns True on reaching a field that describes the
    type of the samples. Returns False if an earlier field is invalid for pprof, or if the data ends
    first.
    """
    position = 0
    while field := re.compile(rb"([\x08-\x7f])(%s)" % _VARINT).match(head, position):
        number, wire_type = divmod(field[1][0], 8)
        if _PPROF_FIELDS.get(number) != wire_type:
            return False
        position = field.end()
        if wire_type:
            length = sum((byte & 127) << 7 * place for place, byte in enumerate(field[2]))
            content = head[position : position + length]
            if number in (1, 11) and re.fullmatch(rb"(?:[\x08\x10]%s){1,2}" % _VARINT, content):
                return True
            position += min(length, len(head))
    return False
