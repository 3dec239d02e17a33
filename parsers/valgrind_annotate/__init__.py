"""Parses the text of Valgrind's callgrind_annotate and cg_annotate."""

from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.valgrind_annotate.build import build_profile
from ctview.parsers.valgrind_annotate.reader import read_reports


def parse(source: Input) -> Profile:
    reports = read_reports(source)
    return build_profile(source.one_of(reports), source.name) if reports else Profile()
