"""A build whose long tables and stacks stay on disk must give what one in memory gives."""

import json
import os
import shutil
import struct
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.analysis.build.include_chains import chains
from ctview.analysis.compare.changes import changes
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.detect_library_code import LIBRARY
from ctview.analysis.findings import findings, repeated_work
from ctview.analysis.flame import Flame
from ctview.analysis.hide_library_code import own_code
from ctview.analysis.tables.drill_down import drill, overview
from ctview.analysis.tables.drill_down_stacks import direct_includes
from ctview.analysis.tables.sort_and_search import ranked
from ctview.load import files
from ctview.load.bulk import read
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress
from ctview.model import ctv_long_tables, stored_names
from ctview.model.ctv_format import decode, encode
from ctview.model.deferred import in_memory
from ctview.model.errors import CtviewError, ParseError
from ctview.model.long_tables import LongTables
from ctview.model.numbering import numbered
from ctview.output import report
from ctview.output.contents.profile import profile_report
from ctview.output.exports import chrome, folded, frames, pprof, speedscope
from ctview.output.json_report import as_json
from ctview.output.selection import Selection
from ctview.tui.loading import Loading
from tests.support import ROOT, corpus_file

TRACES = corpus_file("clang-time-trace/generated/build").parent


@pytest.fixture
def build(tmp_path):
    shutil.copytree(TRACES / "build", tmp_path / "build")
    for name in ("clang14-words", "clang19-words", "clang19-tiny", "lld19-thinlto"):
        shutil.copy(TRACES / f"{name}.json", tmp_path / "build")
    time.sleep(0.07)  # a file written just now is not cached
    return tmp_path / "build"


def loaded(folder, monkeypatch, *, is_large, **how):
    monkeypatch.setattr(files, "BULK_BYTES", 0 if is_large else 1 << 40)
    return files.load([str(folder)], **how)


def in_any_order(rows):
    return sorted(rows, key=str)


def cells(profile, listing, arranged=list):
    def rounded(costs):
        return {metric: round(value, 8) for metric, value in costs.items()}

    costs, names = listing.costs, profile.entries.name
    rows = [
        (names[entry], rounded(costs.own_at(n)), rounded(costs.total_at(n)), costs.count_at(n))
        for n, entry in enumerate(listing.entries)
    ]
    return listing.title, arranged(rows)


def shown(profile, arranged=list):
    """Returns the tables, what opens from some rows of each, the findings and the flame graph."""
    names, found = profile.entries.name, []
    for table in overview(profile):
        found.append(cells(profile, table, arranged))
        order = table.ranking(table.metric_for(profile, None))
        for entry in (table.entries[row] for row in (*order[:3], *order[3::150])):
            found += [cells(profile, listing, arranged) for listing in drill(profile, entry)]
            ways, _, count = chains(profile, entry, 2)
            found.append((count, [[names[step] for step in way.steps] for way in ways]))
            included = direct_includes(profile, entry, "wall")
            found.append({names[header]: round(cost, 8) for header, cost in included.items()})
    boxes = Flame(profile, "wall", ()).boxes
    found.append(sorted(([names[e] for e in box.path], round(box.cost, 8)) for box in boxes))
    return [
        *found,
        [(finding.title, finding.evidence) for finding in findings(profile)],
        profile.warnings,
    ]


def is_on_disk(profile):
    return isinstance(profile.entries.name, stored_names.StoredNames)


def test_every_table_and_drill_down_is_the_same(build, monkeypatch):
    monkeypatch.setattr(repeated_work, "_LEAST_SAVING", 0.001)
    plain = loaded(build, monkeypatch, is_large=False)
    assert "precompiled-header" in {finding.id for finding in findings(plain)}
    wanted = shown(plain)
    for options in (LoadOptions(), LoadOptions(), LoadOptions(cache=False)):
        large = loaded(build, monkeypatch, is_large=True, options=options)
        assert is_on_disk(large)
        assert shown(large) == wanted
    saved = decode(content := b"".join(encode(large)), "saved")
    assert is_on_disk(saved) and shown(saved) == wanted
    assert b"".join(encode(saved)) == content
    assert encode(in_memory(saved)) == encode(in_memory(large))  # to the last bit


def library_rows(profile):
    names = profile.entries.name
    rows = [entry for entry in profile.views["templates"] if names[entry].startswith(LIBRARY)]
    return sorted(rows, key=names.__getitem__)


def test_own_code_is_the_same_and_leaves_the_stacks_on_disk(build, monkeypatch):
    plain = own_code(loaded(build, monkeypatch, is_large=False))
    large = own_code(loaded(build, monkeypatch, is_large=True))
    # The rows of library code are numbered as they are met, which depends on the pieces.
    assert shown(large, in_any_order) == shown(plain, in_any_order)
    library, twins = library_rows(plain), library_rows(large)
    assert len(library) > 1
    for entry, twin in zip(library, twins, strict=True):
        wanted = [cells(plain, listing, in_any_order) for listing in drill(plain, entry)]
        assert (
            [cells(large, listing, in_any_order) for listing in drill(large, twin)] == wanted != []
        )
    assert is_on_disk(large) and "entry" not in vars(large.stacks)
    saved = decode(b"".join(encode(large)), "saved")
    assert shown(saved, in_any_order) == shown(plain, in_any_order)


@pytest.mark.parametrize("writer", [chrome, folded, speedscope])
def test_exports_are_the_same(build, monkeypatch, writer):
    monkeypatch.setattr(frames, "_BATCH", 300)
    plain, large = (loaded(build, monkeypatch, is_large=large) for large in (False, True))
    for metric in ("wall", "frontend"):
        texts = ["".join(writer.write(frames.Frames(loaded, metric))) for loaded in (plain, large)]
        assert texts[0].splitlines() == texts[1].splitlines()
    assert "entry" not in vars(large.stacks)


def test_a_pprof_file_in_many_messages_reads_as_one(build, monkeypatch):
    whole = frames.Frames(loaded(build, monkeypatch, is_large=True), "wall")

    def read_back():
        (path := build.parent / "profile.pb.gz").write_bytes(b"".join(pprof.write(whole)))
        return sorted(
            folded.write(frames.Frames(loaded(path, monkeypatch, is_large=False), "wall"))
        )

    wanted = read_back()
    monkeypatch.setattr(pprof, "_MOST_SAMPLES", 7)
    assert read_back() == wanted and len(wanted) > 100


def test_json_in_batches_has_every_row(build, monkeypatch):
    monkeypatch.setattr(report, "_BATCH", 300)
    profile = loaded(build, monkeypatch, is_large=True)
    text = "".join(as_json(profile_report(profile, Selection())))
    assert json.dumps(json.loads(text)) + "\n" == text
    costs = {
        row["name"]: row["self"]["wall"] for row in json.loads(text)["views"]["instantiations"]
    }
    entries, rows = profile.entries, profile.views["instantiations"]
    assert len(rows) > 600
    assert costs == pytest.approx({entries.name[e]: entries.costs.own["wall"][e] for e in rows})


def test_a_saved_build_keeps_its_names_in_all_groups(build, monkeypatch):
    monkeypatch.setattr(ctv_long_tables, "_COSTLIEST", 5)
    monkeypatch.setattr(ctv_long_tables, "_BLOCK", 7)
    monkeypatch.setattr(stored_names, "_BATCH", 50)
    large = loaded(build, monkeypatch, is_large=True)
    names = decode(b"".join(encode(large)), "saved").entries.name
    assert list(names) == [names[row] for row in range(len(names))] == list(large.entries.name)
    assert len(names.source.marked) and names.quoting_paths() == large.entries.name.quoting_paths()


@pytest.mark.parametrize("others", [[], ["clang19-meta.json"], ["saved.ctv"]])
def test_a_saved_build_adds_up_with_other_inputs_and_is_not_cached(build, monkeypatch, others):
    saved = build.parent / "saved.ctv"
    saved.write_bytes(b"".join(encode(loaded(build, monkeypatch, is_large=True))))
    shutil.copy(TRACES / "clang19-meta.json", build.parent)
    time.sleep(0.07)
    names = [str(saved), *(str(shutil.copy(build.parent / n, build / f"2{n}")) for n in others)]
    opened = [files.load(names) for _ in range(2)]
    monkeypatch.setattr(files, "BULK_BYTES", 1 << 40)
    assert shown(opened[0]) == shown(opened[1]) == shown(files.load(names))


def test_builds_on_disk_compare_as_they_do_in_memory(build, monkeypatch):
    """The second build is in another folder, which its lambdas' names quote."""
    for trace in build.rglob("*.json"):
        planted = b'"detail":"f<(lambda at /usr/src/app/main.cpp:3:4)>::'
        trace.write_bytes(trace.read_bytes().replace(b'"detail":"std::vector<', planted))
    moved = shutil.copytree(build, build.parent / "moved")
    shutil.copy(TRACES / "clang19-meta.json", moved)
    for trace in moved.rglob("*.json"):
        trace.write_bytes(trace.read_bytes().replace(b"/usr/", b"/opt/usr/"))

    def compared(*profiles):
        pair = ComparedProfiles(["old", "new"], profiles)
        tables = [changes(pair.table(view), "wall") for view in pair.views]
        return [
            sorted(zip(t.names, map(str, t.values.T.round(8)), t.measured.parts, strict=True))
            for t in tables
        ]

    plain = [loaded(folder, monkeypatch, is_large=False) for folder in (build, moved)]
    large = [loaded(folder, monkeypatch, is_large=True) for folder in (build, moved)]
    saved = [decode(b"".join(encode(profile)), "saved") for profile in large]
    wanted = compared(*plain)
    assert any(" at /usr" in name and "nan" not in costs for t in wanted for name, costs, _ in t)
    assert compared(*large) == compared(*saved) == compared(plain[0], saved[1]) == wanted
    wanted = compared(*map(own_code, plain))
    assert compared(*map(own_code, large)) == compared(*map(own_code, saved)) == wanted


def test_forged_long_tables_are_refused_or_are_safe_to_use(monkeypatch):
    large = loaded(ROOT / "samples/clang-build", monkeypatch, is_large=True)
    pieces, random, refused = encode(large), np.random.default_rng(3), 0
    for _ in range(150):
        forged = [bytearray(piece) for piece in pieces[1:]]
        frame = forged[random.integers(2, len(forged))]
        frame[random.integers(len(frame))] ^= 1 << int(random.integers(8))
        body = b"".join(forged)
        refused += 1
        with suppress(ParseError):
            profile = decode(pieces[0][:12] + struct.pack("<I", zlib.crc32(body)) + body, "x")
            assert Flame(in_memory(profile), "wall", ()).boxes
            refused -= 1
    assert 0 < refused < 150


def test_traces_stay_with_their_jobs_of_a_ninja_log(monkeypatch):
    folder = ROOT / "samples/clang-build"
    large = loaded(folder, monkeypatch, is_large=True)
    assert is_on_disk(large) and "job_wall" in large.metrics
    assert shown(large) == shown(loaded(folder, monkeypatch, is_large=False))


@pytest.mark.parametrize("name", ["a.json", "zz.json"])
def test_a_trace_with_positions_is_added_to_the_others(build, monkeypatch, name):
    shutil.copy(TRACES / "clang23-meta-verbose.json", build / name)
    large = loaded(build, monkeypatch, is_large=True)
    assert not is_on_disk(large)
    assert shown(large) == shown(loaded(build, monkeypatch, is_large=False))


def test_an_open_build_outlives_its_traces_and_its_cache(build, monkeypatch):
    wanted = shown(loaded(build, monkeypatch, is_large=False))
    opened = loaded(build, monkeypatch, is_large=True)
    shutil.copy(TRACES / "clang19-meta.json", build / "clang19-words.json")
    time.sleep(0.07)
    rebuilt = loaded(build, monkeypatch, is_large=True)
    assert shown(rebuilt) == shown(loaded(build, monkeypatch, is_large=False)) != wanted
    shutil.rmtree(build)
    shutil.rmtree(os.environ["XDG_CACHE_HOME"])
    assert shown(opened) == wanted


def test_damaged_names_or_stacks_are_made_again(build, monkeypatch):
    good = encode(loaded(build, monkeypatch, is_large=True))
    (archive,) = Path(os.environ["XDG_CACHE_HOME"]).glob("ctview/parsed/*")
    content = bytearray(archive.read_bytes())
    content[content.index(b"\x28\xb5\x2f\xfd") + 20] ^= 1  # in the first compressed part
    archive.write_bytes(content)
    assert encode(loaded(build, monkeypatch, is_large=True)) == good


def test_with_no_room_on_disk_all_stays_in_memory(build, monkeypatch):
    monkeypatch.setenv("CTVIEW_CACHE_MIB", "0")
    monkeypatch.setattr(read, "scratch_archive", lambda: None)
    large = loaded(build, monkeypatch, is_large=True)
    assert shown(large) == shown(loaded(build, monkeypatch, is_large=False))


def test_tables_findings_and_rows_do_not_read_all_stacks(build, monkeypatch):
    asked, forest = [], LongTables.forest
    monkeypatch.setattr(LongTables, "forest", lambda s, some: asked.append(some) or forest(s, some))
    profile = loaded(build, monkeypatch, is_large=True)
    findings(profile)
    for table in overview(profile):
        drill(profile, table.entries[0])
    assert asked and None not in asked


def test_names_are_right_in_any_order(build, monkeypatch):
    monkeypatch.setattr(stored_names, "_KEPT_NAMES", 1)
    monkeypatch.setattr(stored_names, "_FEWEST_MISSED_NAMES", 1)
    names = loaded(build, monkeypatch, is_large=True).entries.name
    listed = list(names)
    assert sorted(listed) == sorted(loaded(build, monkeypatch, is_large=False).entries.name)
    order = np.random.default_rng(1).permutation(len(names)).tolist()
    assert [names[row] for row in (-1, *order)] == [listed[row] for row in (-1, *order)]


def test_the_first_rows_are_shown_as_partial_while_the_rest_loads(build, monkeypatch):
    progress = Progress()
    profile = loaded(build, monkeypatch, is_large=True, progress=progress)
    lines = ["".join(part.text for part in line) for line in Loading(progress).draw(200, 24)]
    assert len(lines) <= 24 and any("headers so far (partial)" in line for line in lines)
    name, seconds = progress.first_rows["headers"][0]
    assert any(name in line and "≥" in line for line in lines)
    assert 0 < seconds <= profile.entries.costs.total["wall"][profile.entries.name.index(name)]


@given(st.lists(st.sampled_from([0, 1, 2, 5, 64, 65, 2**63, 2**63 + 3, 2**64 - 1]), max_size=40))
def test_keys_are_numbered_as_they_appear_even_if_they_are_nearly_equal(keys):
    rows, firsts = numbered(np.array(keys, np.uint64))
    distinct = list(dict.fromkeys(keys))
    assert rows.tolist() == [distinct.index(key) for key in keys]
    assert firsts.tolist() == [keys.index(key) for key in distinct]


@pytest.mark.parametrize("known", [3, 30_000])
def test_the_top_of_a_long_ranking_is_that_of_the_whole(known):
    values = np.full(30_000, np.nan)
    values[-known:] = np.random.default_rng(2).integers(0, 900, known)
    assert list(ranked(values, most=50)) == list(ranked(values)[:50])


@pytest.mark.parametrize("loads", [1, 2], ids=["parsed", "cached"])
def test_a_cache_that_is_emptied_meanwhile_loses_nothing(build, monkeypatch, loads):
    expected = b"".join(encode(loaded(build, monkeypatch, is_large=True)))
    if loads == 1:
        shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "ctview"))
    profile, other = (loaded(build, monkeypatch, is_large=True) for _ in range(2))
    (archive,) = Path(os.environ["XDG_CACHE_HOME"], "ctview/parsed").iterdir()
    os.truncate(archive, 0)
    assert b"".join(encode(profile)) == expected
    (build / "clang19-words.json").unlink()
    with pytest.raises(CtviewError, match="open them again"):
        b"".join(encode(other))
