"""The ways of saving memory on a large build must not change a number."""

import io
from array import array
from math import nan

from hypothesis import given
from hypothesis import strategies as st

from ctview.load.bulk.cache_codec import Record, pack, unpack
from ctview.load.detect import Reading
from ctview.load.join_ninja_jobs import join_traces_to_jobs
from ctview.model.builder import ProfileBuilder
from ctview.model.costs import Costs, Links
from ctview.model.merge import merge
from ctview.model.merge_columns import GrowingCosts
from ctview.model.profile import Profile


@st.composite
def costs(draw):
    length = draw(st.sampled_from([0, 1, 3, 300, 2000]))

    def column():
        step = draw(st.sampled_from([1, 2, 100, 5000]))
        return array("d", [nan if row % step else row + step for row in range(length)])

    own = {metric: column() for metric in draw(st.lists(st.sampled_from("abc"), unique=True))}
    return Costs(own, dict(own) if draw(st.booleans()) else {"a": column()}, column())


def exactly(costs):
    sides = [
        {m: column.tobytes() for m, column in side.items()} for side in (costs.own, costs.total)
    ]
    return sides, costs.count.tobytes()


@given(st.lists(costs(), max_size=6))
def test_growing_and_packing_keep_every_value(parts):
    plain, growing, file = Costs(), GrowingCosts(), io.BytesIO()
    for part in parts:
        plain.extend(part)
        growing.extend(part)
    grown = growing.finished()
    assert exactly(grown) == exactly(plain)
    pack(Record(Reading([Profile(shares=Links(costs=grown))])), file)
    file.seek(0)
    assert exactly(unpack(file).reading.profiles[0].shares.costs) == exactly(plain)


def parts():
    log = ProfileBuilder("ninja-log")
    for output in ("a.o", "b.o", "app"):
        facts = {"log": ".ninja_log", "output": output}
        log.add_unit(output, {"wall": 9}, row=log.entry("files", output), facts=facts)
    yield log.build()
    for name in "ab":
        trace = ProfileBuilder("clang-time-trace")
        row, total = trace.entry("files", name), {"wall": 3, "frontend": 2}
        unit = trace.add_unit(name, total, row=row, facts={"trace": f"{name}.json"})
        trace.add_stack([row, *(trace.entry("headers", h) for h in ("x", name))], unit, {"wall": 1})
        yield trace.build()


def test_tying_in_place_keeps_each_share_and_stack_with_its_unit():
    tied = join_traces_to_jobs(merge(parts()))
    names, units, shares = tied.entries.name, [unit.name for unit in tied.units], tied.shares
    assert tied.total == {"wall": 6, "frontend": 4, "job_wall": 27}
    assert units == ["app", "a", "b"]
    assert [units[unit] for unit in tied.stacks.unit] == list("aaabbb")

    def shared(metric):
        found = zip(shares.left, shares.right, shares.costs.total[metric], strict=True)
        return sorted((names[row], units[unit], cost) for row, unit, cost in found if cost > 0)

    assert shared("job_wall") == [("a", "a", 9), ("app", "app", 9), ("b", "b", 9)]
    assert shared("wall") == [
        *[("a", "a", 1), ("a", "a", 3), ("b", "b", 1), ("b", "b", 3)],
        *[("x", "a", 1), ("x", "b", 1)],
    ]
