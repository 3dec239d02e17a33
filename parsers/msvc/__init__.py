"""Parses what MSVC prints for /Bt, /Bt+, /d1reportTime and /d2cgsummary."""

from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.msvc.build import build_profile
from ctview.parsers.msvc.reader import read_log


def parse(source: Input) -> Profile:
    return build_profile(read_log(source), source)
