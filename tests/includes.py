"""Builds with an include graph, made by hand."""

from ctview.analysis.build.include_rows import with_includes
from ctview.model.builder import ProfileBuilder
from ctview.model.include_graph import Directive, IncludeGraphBuilder
from tests.support import rows

VECTOR, BITS, MAP = "/usr/include/vector", "/usr/include/bits.h", "/usr/include/map"


def timed(units, own=()):
    """From {source: [(file, line, header)]} and {source: {header: seconds}}. Each takes 10 s."""
    builder, graph = ProfileBuilder("record"), IncludeGraphBuilder()
    for source, directives in units.items():
        row = builder.entry("files", source, file=source)
        unit = builder.add_unit(source, {"cpu": 10}, row=row, facts={"kind": "compile"})
        spelt = (Directive(i, n, f"<{h.rpartition('/')[2]}>", h) for i, n, h in directives)
        graph.add(unit, source, spelt)
        for header, seconds in dict(own).get(source, {}).items():
            path = [row, builder.entry("headers", header, file=header)]
            builder.add_stack(path, unit, {"cpu": seconds})
    return builder.build(), graph.graph


def small_build(names="abc", **fields):
    """Each source includes lib.h, and with it <vector> and <map>. a.cc has <map> itself too."""
    shared = [("/p/lib.h", 1, VECTOR), (VECTOR, 5, BITS), ("/p/lib.h", 2, MAP), (MAP, 7, BITS)]
    units = {f"/p/{name}.cc": [(f"/p/{name}.cc", 1, "/p/lib.h"), *shared] for name in names}
    units.get("/p/a.cc", []).append(("/p/a.cc", 2, MAP))
    # All of a header's time falls in one unit, as with sampling.
    own = {VECTOR: 1.0 * len(names), MAP: 0.5 * len(names), BITS: 0.25 * len(names)}
    profile, graph = timed(units, {next(iter(units)): own})
    vars(graph).update(fields)
    return with_includes(profile, graph)


def savings(profile):
    """{(file, line): (units, seconds)}"""
    found = rows(profile, "includes")
    return {(r["file"], r["line"]): (r["count"], r["total"].get("cpu")) for r in found}
