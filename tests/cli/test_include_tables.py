"""The include graph's figures in reports, and through saving, merging and narrowing."""

import csv
import io
from array import array

import pytest

from ctview.model.ctv_format import decode, encode
from ctview.model.errors import ParseError
from ctview.model.merge import keeping_ids, merge
from ctview.model.profile import Unit
from ctview.model.replace_units import with_units
from ctview.model.saving import save
from ctview.model.validation import first_fault
from tests.builds import recording
from tests.forked import ctview, ctview_json
from tests.includes import MAP, VECTOR, savings, small_build, timed


@pytest.fixture
def saved(tmp_path):
    def written(profile):
        save(profile, path := tmp_path / f"{len(list(tmp_path.iterdir()))}.ctv")
        return path

    return written


def by_name(document, view):
    return {row["name"]: row for row in document["views"][view]}


def test_every_header_has_units_and_a_rebuild_time_in_every_format(saved):
    path = saved(small_build(changes={1: 4}))
    document = ctview_json(path, "--json")
    lib = by_name(document, "headers")["/p/lib.h"]
    assert (lib["units"], lib["rebuild"], lib["changes"], lib["total"]) == (3, 30, 4, {})
    assert "partial" not in lib
    assert "partial_views" not in document
    assert document["views"]["includes"][0] == {
        "name": "<vector>",
        "file": "/p/lib.h",
        "line": 1,
        "count": 3,
        "self": {},
        "total": {"cpu": 3},
        "estimated": ["cpu"],
    }
    records = {r["name"]: r for r in csv.DictReader(io.StringIO(ctview(path, "--csv").stdout))}
    assert (records[MAP]["units"], records[MAP]["rebuild"]) == ("3", "30")
    assert (records["<vector>"]["total_cpu"], records["<vector>"]["estimated"]) == ("3", "cpu")
    text = " ".join(ctview("report", path).stdout.split())
    assert "units rebuild changes header" in text
    assert "est. cpu saved % units mean #include line 3.00 s 10% 3 1.00 s <vector>" in text
    assert "partial" not in text


@pytest.mark.parametrize("fields", [{"missing_units": 1}, {"lacks_system_headers": True}])
def test_the_figures_of_a_partial_graph_are_marked(saved, fields):
    path = saved(small_build(**fields))
    document = ctview_json(path, "--json")
    assert by_name(document, "headers")[MAP]["partial"] == ["units", "rebuild"]
    assert by_name(document, "includes")["<vector>"]["partial"] == ["cpu", "count"]
    assert "≥ 3 ≥ 30.00 s" in " ".join(ctview("report", path).stdout.split())


def test_without_a_graph_the_table_says_that_it_is_partial(saved):
    path = saved(timed({"/p/a.cc": []}, {"/p/a.cc": {MAP: 1}})[0])
    document = ctview_json(path, "--json")
    assert "units" not in by_name(document, "headers")[MAP]
    assert document["partial_views"] == ["headers"]
    assert "header (partial list)" in ctview("report", path).stdout


def test_own_and_filter_keep_the_figures(saved):
    path = saved(small_build())
    own = ctview_json(path, "--json", "--own")
    assert own["views"]["includes"] == ctview_json(path, "--json")["views"]["includes"]
    assert by_name(own, "headers")["/p/lib.h"]["units"] == 3
    found = ctview_json(path, "--json", "--filter", "vector")
    assert [(r["name"], r["units"]) for r in found["views"]["headers"]] == [(VECTOR, 3)]
    assert list(by_name(found, "includes")) == ["<vector>"]


def test_two_graphs_join_also_through_the_cache(saved):
    paths = saved(small_build("ab")), saved(small_build("cde"))
    first, again = (ctview_json(*paths, "--json") for _ in range(2))
    assert first == again
    assert by_name(first, "headers")[MAP]["units"] == 5
    assert by_name(first, "headers")[MAP]["rebuild"] == 50
    both, whole = merge([small_build("ab"), small_build("cde")]), small_build("abcde")
    assert savings(both) == savings(whole)
    assert both.includes.units == whole.includes.units
    assert not both.includes.is_partial
    assert first_fault(both) is None


def test_compiles_without_a_graph_make_it_partial_and_links_do_not():
    graph = merge([recording({"x.c": (0, 1), "ld x": (1, 2)}), small_build()]).includes
    assert (graph.missing_units, [read.unit for read in graph.units]) == (1, [3, 4, 5])
    assert not merge([small_build(), recording({"ld x": (1, 2)})]).includes.is_partial


def test_the_graph_follows_renumbered_units_and_entries():
    links = recording({"ld x": (1, 2)})
    fewer = with_units(merge([links, small_build()]), {0: Unit("ld x", {})}, {0})
    names = [fewer.units[read.unit].name for read in fewer.includes.units]
    assert names == ["/p/a.cc", "/p/b.cc", "/p/c.cc"]
    moved = keeping_ids(links.entries, small_build())
    graph, entries = moved.includes, moved.entries
    assert [entries.name[e] for e in graph.header_rows] == [VECTOR, MAP, graph.files[3], "/p/lib.h"]
    assert all(entries.name[e] == graph.spelling[d] for e, d in graph.line_rows.items())


@pytest.mark.parametrize(
    "damage",
    [
        lambda graph: graph.header.__setitem__(0, 99),
        lambda graph: graph.line.pop(),
        lambda graph: graph.units[0].directives.append(99),
        lambda graph: setattr(graph.units[0], "directives", array("d", [0])),
        lambda graph: setattr(graph.units[0], "unit", 3),
        lambda graph: setattr(graph.units[0], "source", -1),
        lambda graph: graph.aliases.update(x=99),
        lambda graph: graph.changes.update({99: 1}),
        lambda graph: graph.readers.count.pop(),
        lambda graph: graph.header_rows.update({0: 0}),
        lambda graph: graph.line_rows.update(dict.fromkeys(graph.line_rows, 99)),
    ],
)
def test_a_graph_that_does_not_fit_is_refused(damage):
    profile = small_build()
    assert decode(b"".join(encode(profile)), "x").includes.units == profile.includes.units
    damage(profile.includes)
    with pytest.raises(ParseError, match="includes do not fit"):
        decode(b"".join(encode(profile)), "x")


def test_diff_and_exports_leave_the_savings_out(saved):
    old, new = saved(small_build("ab")), saved(small_build())
    done = ctview("diff", old, new)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Headers" in done.stdout
    assert "Includes" not in done.stdout
    for form in ("folded", "speedscope", "chrome"):
        exported = ctview("export", new, "--to", form, "-o", "-")
        assert VECTOR in exported.stdout
        assert "<vector>" not in exported.stdout
