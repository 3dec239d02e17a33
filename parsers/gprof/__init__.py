"""Parses gprof's flat profile and call graph, in the GNU and BSD layouts."""

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.parsers.gprof.build import add_report
from ctview.parsers.gprof.reader import read_reports
from ctview.parsers.input import Input


def parse(source: Input) -> Profile:
    """Returns a profile with a unit for each gprof report in the input."""
    builder = ProfileBuilder()

    def warn(line: int, text: str) -> None:
        builder.warn(f"{source.name}:{line}: {text}")

    for report in read_reports(source, warn):
        builder.add_format("gprof")
        add_report(builder, report, warn)
    return builder.build()
