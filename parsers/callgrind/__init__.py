"""Parses the files of Valgrind's callgrind and cachegrind."""

from ctview.model.profile import Profile
from ctview.parsers.callgrind.build import build_profile
from ctview.parsers.callgrind.records import read_run
from ctview.parsers.input import Input


def parse(source: Input) -> Profile:
    run = read_run(source)
    return build_profile(run, source.name) if run.events else Profile()
