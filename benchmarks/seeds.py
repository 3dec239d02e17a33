"""The project's own samples and fixtures, by format."""

from collections import defaultdict
from contextlib import suppress

from benchmarks.measure import ROOT
from ctview.load.detect import read
from ctview.model.ctv_format import encode
from ctview.model.errors import ParseError
from ctview.parsers.input import Input

SAVED = "ctv"


def seeds() -> dict[str, list[bytes]]:
    """Smallest first."""
    found = defaultdict(list)
    paths = [*(ROOT / "samples").rglob("*"), *(ROOT / "tests/parsers/fixtures").rglob("*")]
    for path in sorted(filter(lambda path: path.is_file(), paths), key=lambda p: p.stat().st_size):
        with suppress(ParseError):
            source = Input.of(path.read_bytes())
            for profile in read(source):
                found[SAVED].append(b"".join(encode(profile)))
                for name in profile.formats:
                    found[name].append(source.data())
    return dict(found)
