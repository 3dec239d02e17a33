"""Parses the listings of Mono's profilers: mprof-report and the older mprof-decoder."""

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.mono.build import add_listings
from ctview.parsers.mono.reader import read_listings


def parse(source: Input) -> Profile:
    builder = ProfileBuilder()

    def warn(line: int, text: str) -> None:
        builder.warn(f"{source.name}:{line}: {text}")

    add_listings(builder, read_listings(source, warn), warn)
    return builder.build()
