"""The ranking of `#include` lines, and the questions that the graph answers."""

import random
from collections import Counter

import pytest

from ctview.analysis.build import include_queries as ask
from ctview.analysis.build.include_rows import with_includes
from ctview.analysis.findings import findings
from tests.includes import BITS, MAP, VECTOR, savings, small_build, timed
from tests.support import row, rows


def distances(source, directives, without=None):
    found, level = {source: 0}, {source}
    while level:
        named = {h for i, n, h in directives if i in level and (i, n) != without}
        level = named - found.keys()
        found |= dict.fromkeys(level, max(found.values()) + 1)
    return found


def random_units(seed):
    """Has cycles, repeats, lines that name several files, unknown lines, and chains of over 64."""
    rng = random.Random(seed)
    size, reach = (80, 2) if seed % 8 == 0 else (rng.randint(2, 14), 14)
    files = [f"/{rng.choice(['p', 'p', 'usr/include'])}/{n}.h" for n in range(size)]
    chain = [(files[n], 9, files[n + 1]) for n in range(size - 1)] if reach == 2 else []
    others = [
        (files[n], rng.randint(0, 3), files[(n + rng.randint(-reach, reach)) % size])
        for n in rng.choices(range(reach if chain else 0, size), k=rng.randint(1, 30))
    ]
    units = {}
    for source in (f"/p/{n}.cc" for n in range(3 if chain else rng.choice([1, 3, 20]))):
        tops = files[:1] if chain else rng.choices([*files, source], k=rng.randint(0, 3))
        mine = [(source, rng.randint(0, 3), top) for top in tops]
        mine += chain + [line for line in others if rng.random() < 0.7]
        read = distances(source, mine)
        units[source] = [line for line in mine if line[0] in read]
    return units, {file: rng.randint(1, 99) for file in files}


@pytest.mark.parametrize("seed", range(80))
def test_savings_and_chains_equal_those_of_a_brute_force(seed):
    units, weights = random_units(seed)
    read = {source: distances(source, mine) for source, mine in units.items()}
    own = {source: {f: weights[f] for f in read[source] if f in weights} for source in units}
    profile = with_includes(*timed(units, own))
    graph, lost = profile.includes, {}
    for unit, (source, mine) in enumerate(units.items()):
        for place in {(i, n) for i, n, _ in mine if n and i.startswith("/p/")}:
            if gone := read[source].keys() - distances(source, mine, place):
                lost.setdefault(place, {})[unit] = gone
    assert savings(profile) == {
        place: (len(by_unit), pytest.approx(sum(weights[f] for g in by_unit.values() for f in g)))
        for place, by_unit in lost.items()
    }
    readers = Counter(file for files in read.values() for file in files)
    assert dict(zip(graph.files, graph.readers.count, strict=True)) == readers
    for directive in range(0, len(graph.line), 1 + len(graph.line) // 6):
        place = graph.files[graph.includer[directive]], graph.line[directive]
        if place[1] and place[0].startswith("/p/"):
            brought = ask.brought_in(graph, directive)
            named = {unit: {graph.files[f] for f in files} for unit, files in brought.items()}
            assert named == lost.get(place, {})
            header = graph.files[graph.header[directive]]
            reaching = (s for s, mine in units.items() if (*place, header) in mine)
            lengths = [distances(s, units[s], place).get(header) for s in reaching]
            way = ask.other_way(graph, directive)
            assert (way and len(way.directives)) == min(filter(None, lengths), default=None)


def places(graph, way):
    return [
        (graph.files[graph.includer[directive]], graph.line[directive])
        for directive in way.directives
    ]


def test_a_headers_time_is_pooled_over_the_units_that_read_it():
    assert savings(small_build()) == {
        ("/p/a.cc", 1): (1, 1.0),
        ("/p/b.cc", 1): (1, 1.75),
        ("/p/c.cc", 1): (1, 1.75),
        ("/p/lib.h", 1): (3, 3.0),
        ("/p/lib.h", 2): (2, 1.0),
    }


def test_a_line_whose_header_arrives_anyway_saves_nothing_and_has_another_way():
    profile = small_build()
    graph = profile.includes
    lines = ask.line_savings(profile, graph.ids["/p/a.cc"])
    assert {n: (line.units, line.saving) for n, line in lines.items()} == {
        1: (1, {"cpu": 1.0}),
        2: (0, {}),
    }
    way = ask.other_way(graph, lines[2].directive)
    assert places(graph, way) == [("/p/a.cc", 1), ("/p/lib.h", 2)]
    assert ask.other_way(graph, lines[1].directive) is None
    assert ask.line_savings(profile, graph.ids[VECTOR]) == {}


def test_a_header_has_includers_chains_and_a_rebuild_time():
    profile = small_build()
    graph, ids = profile.includes, profile.includes.ids
    found = ask.includers(graph, ids[MAP])
    assert [(graph.files[graph.includer[d]], n) for d, n in found] == [
        ("/p/lib.h", 3),
        ("/p/a.cc", 1),
    ]
    assert [(places(graph, way), way.units) for way in ask.shortest_chains(graph, ids[BITS])] == [
        ([("/p/lib.h", 1), (VECTOR, 5)], 3),
        ([("/p/a.cc", 2), (MAP, 7)], 1),
    ]
    own = [places(graph, way) for way in ask.shortest_chains(graph, ids["/p/lib.h"])]
    assert sorted(own) == [[(f"/p/{name}.cc", 1)] for name in "abc"]
    assert ask.units_reading(graph, ids[BITS]) == [0, 1, 2]
    assert ask.rebuild_time(profile, ids[BITS]) == 30


def test_rows_under_two_paths_become_one_and_no_entry_changes_its_id():
    units = {source: [(source, 1, "/p/x.h")] for source in ("/p/a.cc", "/p/b.cc")}
    units["/p/b.cc"].append(("/p/b.cc", 2, "/p/untimed.h"))
    before, graph = timed(units, {"/p/a.cc": {"/p/x.h": 1}, "/p/b.cc": {"/p/link.h": 3}})
    graph.aliases["/p/link.h"] = graph.files.index("/p/x.h")
    after = with_includes(before, graph)
    assert {r["name"]: r["self"] for r in rows(after, "headers")} == {
        "/p/x.h": {"cpu": 4},
        "/p/untimed.h": {},
    }
    assert savings(after)["/p/a.cc", 1] == (1, 2)
    assert after.entries.name[: len(before.entries)] == before.entries.name
    assert row(before, "headers", "/p/x.h")["self"] == {"cpu": 1}


def costly(profile):
    return next((finding for finding in findings(profile) if finding.id == "costly-include"), None)


def test_the_finding_names_the_line_and_says_that_it_may_be_needed():
    finding = costly(small_build())
    assert finding.title == "One #include of <vector> costs about 3 s (10%)."
    assert "3 translation units for <vector> at lib.h:1" in finding.evidence
    assert "may be needed" in finding.advice
    assert finding.action.startswith("ctview tune --only includes")


@pytest.mark.parametrize("fields", [{"missing_units": 1}, {"is_estimated": True}])
def test_the_finding_never_rests_on_a_partial_graph(fields):
    assert costly(small_build(**fields)) is None
