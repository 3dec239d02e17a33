"""Lists the parsers that come with ctview, and those that other packages add."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from ctview.model.profile import Profile
from ctview.parsers import detectors
from ctview.parsers.input import Input
from ctview.parsers.parser import Parser

ENTRY_POINT_GROUP = "ctview.parsers"


@cache
def _parse_of(module: str) -> Callable[[Input], Profile]:
    """Returns a wrapper for a parser module's `parse`, which imports the module on first use."""

    def parse(source: Input) -> Profile:
        profile: Profile = import_module(f"ctview.parsers.{module}").parse(source)
        return profile

    return parse


BUILT_IN = (
    Parser("gcc-time-report", detectors.gcc_text, _parse_of("compile_log")),
    Parser("gcc-sarif", detectors.gcc_sarif, _parse_of("compile_log")),
    Parser("llvm-time-report", detectors.llvm_text, _parse_of("compile_log")),
    Parser("llvm-time-report-json", detectors.llvm_json, _parse_of("compile_log")),
    Parser("build-log", lambda text: False, _parse_of("compile_log")),  # known by its reports
    Parser("gprof", detectors.gprof, _parse_of("gprof")),
    Parser("mprof-report", detectors.mprof_report, _parse_of("mono")),
    Parser("mprof-decoder", detectors.mprof_decoder, _parse_of("mono")),
    Parser("pidstat", detectors.pidstat, _parse_of("pidstat")),
    Parser("gcc-opt-info", detectors.gcc_opt_info, _parse_of("remarks.gcc_text")),
    Parser("gcc-opt-record", detectors.pasted_gcc_opt_record, _parse_of("pasted_json")),
    Parser("gcc-opt-record", detectors.gcc_opt_record, _parse_of("remarks.gcc_record"), True),
    Parser("intel-opt-report", detectors.intel_opt_report, _parse_of("remarks.intel")),
    Parser("clang-rpass", detectors.clang_rpass, _parse_of("remarks.clang_text")),
    # A file that holds only these records need not be searched for other reports.
    Parser("clang-opt-yaml", detectors.clang_opt_yaml_file, _parse_of("remarks.clang_yaml"), True),
    Parser("clang-opt-yaml", detectors.clang_opt_yaml, _parse_of("remarks.clang_yaml")),
    Parser("perf-script", detectors.perf_script, _parse_of("perf.script")),
    Parser("perf-script", detectors.perf_frames, _parse_of("perf.script")),
    Parser("perf-script", detectors.long_perf_script, _parse_of("perf.script"), whole_file=True),
    Parser("perf-report", detectors.perf_report, _parse_of("perf.report")),
    Parser("folded", detectors.folded, _parse_of("folded")),
    Parser("folded", detectors.folded_file, _parse_of("folded"), whole_file=True),
    Parser("callgrind", detectors.callgrind, _parse_of("callgrind")),
    Parser("callgrind", detectors.callgrind_file, _parse_of("callgrind"), whole_file=True),
    Parser("clang-time-trace", detectors.pasted_time_trace, _parse_of("pasted_json")),
    Parser("clang-time-trace", detectors.time_trace, _parse_of("time_trace"), whole_file=True),
    Parser("ninja-log", detectors.pasted_ninja_log, _parse_of("ninja_log")),
    Parser("ninja-log", detectors.ninja_log, _parse_of("ninja_log"), whole_file=True),
    Parser("msvc", detectors.msvc, _parse_of("msvc")),
    Parser(
        "clang-build-analyzer", detectors.clang_build_analyzer, _parse_of("clang_build_analyzer")
    ),
    Parser("valgrind-annotate", detectors.valgrind_annotate, _parse_of("valgrind_annotate")),
    Parser("nvcc-time", detectors.nvcc_table, _parse_of("nvcc.time_table")),
    Parser("nvcc-time-trace", detectors.pasted_nvcc_trace, _parse_of("nvcc.time_trace")),
    Parser("nvcc-time-trace", detectors.nvcc_trace, _parse_of("nvcc.time_trace"), whole_file=True),
    Parser("perf-stat", detectors.perf_stat, _parse_of("totals.perf_stat")),
    Parser("gnu-time", detectors.gnu_time, _parse_of("totals.gnu_time")),
    Parser("pprof", lambda text: False, _parse_of("pprof"), whole_file=True),  # known by its bytes
)


class Registry(NamedTuple):
    parsers: tuple[Parser, ...]
    warnings: tuple[str, ...]


@cache
def registry() -> Registry:
    """Returns all parsers, with a warning for each plug-in that could not be loaded."""
    parsers, warnings = list(BUILT_IN), []
    if _may_have_plugins():
        from importlib.metadata import entry_points

        for point in entry_points(group=ENTRY_POINT_GROUP):
            try:
                parser = point.load()
            except Exception as error:  # a broken plug-in must not disable the other formats
                warnings.append(f"the parser plug-in {point.name} did not load: {error!r}")
                continue
            if isinstance(parser, Parser):
                parsers.append(parser)
            else:
                warnings.append(f"the plug-in {point.name} is not a ctview Parser")
    return Registry(tuple(parsers), tuple(warnings))


def _may_have_plugins() -> bool:
    """Returns whether any installed package may provide a parser plug-in.

    This is a quick check that avoids `importlib.metadata`, which is slow.
    """
    folders = (Path(folder) for folder in sys.path)
    lists = (file for folder in folders for file in folder.glob("*-info/entry_points.txt"))
    try:
        return any(ENTRY_POINT_GROUP.encode() in file.read_bytes() for file in lists) or any(
            map(os.path.isfile, sys.path)  # zipped packages
        )
    except OSError:
        return True
