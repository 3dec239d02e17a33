"""Parses gprof's flat profile and call graph, in the GNU, BSD and VTune layouts."""

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.parsers.gprof import vtune
from ctview.parsers.gprof.build import add_report
from ctview.parsers.gprof.reader import read_reports
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import warner


def parse(source: Input) -> Profile:
    """Returns the profile of a gprof report. Several reports in one input are separate runs."""
    builder = ProfileBuilder()
    warn = warner(builder, source.name)
    if graphs := vtune.read_graphs(source):
        builder.add_format("gprof")
        vtune.add_graph(builder, source.one_of(graphs), warn)
    elif reports := read_reports(source, warn):
        builder.add_format("gprof")
        add_report(builder, source.one_of(reports), warn)
    return builder.build()
