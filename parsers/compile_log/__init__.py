"""Parses compilers' time reports, alone or in the log of a build.

All formats share one `parse`: a log can mix compilers, and the owner of a report follows from
all the reports and jobs before it.
"""

import heapq
from importlib import import_module
from typing import Literal

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMPILER, STAGE
from ctview.model.profile import Profile
from ctview.parsers import detectors
from ctview.parsers.compile_log.jobs import JobReader, LoggedCompile
from ctview.parsers.compile_log.match_reports import Claim, assign
from ctview.parsers.compile_log.report import Report, Timers
from ctview.parsers.compile_log.units import UnitWriter
from ctview.parsers.input import Input

_READERS = {  # the test, and the module that is imported only if it passes
    "gcc-time-report": (detectors.gcc_text, "gcc_text"),
    "gcc-sarif": (detectors.gcc_sarif, "gcc_sarif"),
    "llvm-time-report": (detectors.llvm_text, "llvm_text"),
    "llvm-time-report-json": (detectors.llvm_json, "llvm_json"),
}
_FRONT_END_TIMERS = {"phase parsing", "preprocessing", "parser", "parser (global)"}


def parse(input: Input) -> Profile:
    job_reader, present = JobReader(), set[str]()
    for number, block in input.blocks():
        job_reader.feed(number, block)
        present |= {
            name for name, (detect, _) in _READERS.items() if name not in present and detect(block)
        }
    builder = ProfileBuilder()
    writer = UnitWriter(builder, input.name)
    readers = [
        import_module(f"{__name__}.{module}").read(input, builder.warn)
        for name, (_, module) in _READERS.items()
        if name in present
    ]
    claims, formats, torn = [], {}, 0
    for report in heapq.merge(*readers, key=lambda report: report.first_line):
        claims.append(Claim(report.first_line, report.last_line, _stage(report)))
        formats[report.format] = True
        if report.torn:
            torn += 1
        else:
            report.facts[COMPILER] = report.facts.get(COMPILER) or _llvm_program(report)
            if input.run in (None, len(claims) - torn - 1):
                writer.add_rows(report, claims[-1])
    if not claims:
        return builder.build()
    events = job_reader.events()
    jobs = [event for event in events if isinstance(event, LoggedCompile)]
    if not job_reader.has_build_tool:  # a post's reports may be a before and an after
        input.runs = max(input.runs, len(claims) - torn)
    is_build = job_reader.has_build_tool or len(jobs) > 1 or torn > 1
    for name in ["build-log"] * is_build + list(formats):
        builder.add_format(name)
    assign(events, claims, is_build=is_build, has_lto=job_reader.has_lto)
    writer.finish(jobs)
    return builder.build()


def _stage(report: Report) -> Literal["compile", "link", "either"]:
    """Says whether a report is of a compile or a link. A very quick GCC run could be either."""
    if report.facts.get(STAGE) == "lto":
        return "link"
    parsed = any(not _FRONT_END_TIMERS.isdisjoint(view.names) for view in report.views.values())
    return "compile" if parsed else "either"


def _llvm_program(report: Report) -> str:
    """Names the program that printed a report. opt, llc and linkers time no front end."""
    from ctview.parsers.compile_log.llvm_groups import FRONT_END
    from ctview.parsers.compile_log.llvm_report import BACK_END, BEFORE_BACK_END

    phases, passes = (report.views.get(view, Timers()).names for view in ("phases", "passes"))
    is_tool = len(passes) > 1 and {FRONT_END, BEFORE_BACK_END, BACK_END}.isdisjoint(phases)
    return "llvm" if is_tool else "clang"
