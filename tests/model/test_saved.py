import json
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.analysis.tables.drill_down import drill
from ctview.load.files import load
from ctview.model.ctv_format import VERSION, decode, encode
from ctview.model.errors import CtviewError, ParseError
from ctview.model.saving import save, write_atomically
from ctview.output.contents.profile import profile_report
from ctview.output.json_report import as_json
from ctview.output.selection import Selection
from tests.model.test_stacks import profile_of
from tests.support import ctview, ctview_json, sample

STACKS = [([("functions", "a"), ("lines", "b"), ("functions", "c")], 2), ([("functions", "c")], 1)]
SMALL = b"".join(encode(profile_of(STACKS)))


def document(profile):
    return json.loads(*as_json(profile_report(profile, Selection())))


@pytest.mark.parametrize("name", ["gcc", "clang", "gprof", "mono", "pidstat"])
def test_a_saved_profile_opens_whole(tmp_path, name):
    printed = ctview_json("report", sample(name), "--json", "-o", tmp_path / "x.ctv")
    assert ctview_json(tmp_path / "x.ctv", "--json") == printed
    content = b"".join(encode(load([str(sample(name))])))
    assert b"".join(encode(decode(content, "x"))) == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SMALL[:10], "cut short"),
        (SMALL[:-1], "cut short"),
        (SMALL[:50] + b"?" + SMALL[51:], "changed"),
        (SMALL[:8] + struct.pack("<I", 99) + SMALL[12:], "newer ctview"),
    ],
    ids=["header", "body", "byte", "newer"],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, content, cause):
    (tmp_path / "x.ctv").write_bytes(content)
    done = ctview(tmp_path / "x.ctv")
    assert done.returncode == 2
    assert cause in done.stderr


@settings(max_examples=1500)
@given(st.integers(16, len(SMALL) - 1), st.sampled_from([0, 1, 2, 3, 127, 128, 192, 255]))
def test_a_forged_file_is_refused_or_is_safe_to_use(position, value):
    body = bytearray(SMALL[16:])
    body[position - 16] = value
    with suppress(ParseError):
        profile = decode(SMALL[:12] + struct.pack("<I", zlib.crc32(body)) + body, "x")
        assert document(profile)["schema"] == 1
        for entry in range(len(profile.entries)):
            drill(profile, entry)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def disk_fills():
        yield b"half"
        raise OSError(28, "No space left on device")

    save(profile_of(STACKS), tmp_path / "x.ctv")
    with pytest.raises(CtviewError, match="No space left"):
        write_atomically(tmp_path / "x.ctv", disk_fills())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [SMALL]


def test_saving_never_replaces_the_report_itself(tmp_path):
    (tmp_path / "r.txt").write_bytes(sample("gprof").read_bytes())
    assert ctview("report", tmp_path / "r.txt", "-o", tmp_path / "r.txt").returncode == 2
    assert (tmp_path / "r.txt").read_bytes() == sample("gprof").read_bytes()


def holds(found, kept):
    """Whether all that was kept is still there. Later releases may add fields."""
    if isinstance(kept, dict):
        return all(key in found and holds(found[key], value) for key, value in kept.items())
    if isinstance(kept, list):
        return len(found) == len(kept) and all(map(holds, found, kept))
    return found == kept


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_of_each_version_still_opens_whole(version):
    path = Path(__file__).parent / "fixtures" / f"version-{version}.ctv"
    profile = decode(path.read_bytes(), path.name)
    kept = json.loads(path.with_suffix(".json").read_text())
    assert holds(document(profile), kept)
    assert all(map(len, (profile.stacks, profile.edges, profile.shares, profile.overall.times)))
    assert any(unit.end for unit in profile.units)
