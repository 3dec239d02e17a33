import json
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.analysis.tables.drill_down import drill
from ctview.load.files import load
from ctview.model.ctv_format import VERSION, decode, encode
from ctview.model.deferred import details_of
from ctview.model.errors import CtviewError, ParseError
from ctview.model.packed_columns import pack, unpack
from ctview.model.saving import save, write_atomically
from ctview.output.contents.profile import profile_report
from ctview.output.json_report import as_json
from ctview.output.selection import Selection
from tests.forked import ctview, ctview_json
from tests.model.test_stacks import profile_of
from tests.support import sample

STACKS = [([("functions", "a"), ("lines", "b"), ("functions", "c")], 2), ([("functions", "c")], 1)]
SMALL = b"".join(encode(profile_of(STACKS)))
HEAD = zstandard.decompress(SMALL[32:])


def document(profile):
    return json.loads("".join(as_json(profile_report(profile, Selection()))))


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


def test_a_file_that_unpacks_to_more_than_the_limit_is_refused():
    with pytest.raises(ParseError, match="--max-size"):
        decode(SMALL, "x", len(HEAD) - 1)


@given(
    st.lists(st.floats() | st.integers(0, 10**7).map(lambda n: n / 1e6), max_size=20),
    st.integers(-(2**31), 2**31 - 1),
)
def test_packed_columns_keep_every_bit(values, number):
    columns = [np.array(values, float), np.arange(len(values)) % 3 * number // 2]
    found = unpack(pack(columns), "di", len(values))
    assert [column.tobytes() for column in found] == [column.tobytes() for column in columns]


@settings(max_examples=1500)
@given(st.integers(0, len(HEAD) - 1), st.sampled_from([0, 1, 2, 3, 127, 128, 192, 255]))
def test_a_forged_file_is_refused_or_is_safe_to_use(position, value):
    head = zstandard.compress(HEAD[:position] + bytes([value]) + HEAD[position + 1 :])
    body = struct.pack("<QQ", len(head), len(HEAD)) + head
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


def test_a_build_with_details_of_version_2_still_opens_whole():
    path = Path(__file__).parent / "fixtures/version-2-build.ctv"
    profile = decode(path.read_bytes(), path.name)
    assert details_of(profile)
    kept = json.loads(path.with_suffix(".json").read_text())
    assert holds(document(profile), kept["report"])
    stacks, shares = profile.stacks, profile.shares
    columns = stacks.entry, stacks.up, stacks.own["wall"], shares.left, shares.costs.total["wall"]
    assert [zlib.crc32(column) for column in columns] == kept["checksums"]
