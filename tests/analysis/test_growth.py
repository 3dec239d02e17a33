import pytest

from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.growth.sizes import guess_sizes, next_size
from ctview.analysis.growth.trends import Growth
from ctview.analysis.growth.wording import verdict
from ctview.model.builder import ProfileBuilder
from ctview.model.errors import CtviewError
from tests.forked import ctview, ctview_json
from tests.support import SLOW_COMPILES, gcc_report


def fitted(sizes, values, metric):
    profiles = []
    for value in values:
        builder = ProfileBuilder("gprof")
        cost, count = (1, value) if metric == "count" else (value, None)
        unit = builder.add_unit(None, {"cpu": cost})
        builder.add(builder.entry("functions", "f"), unit, own={"cpu": cost}, count=count)
        profiles.append(builder.build())
    growth = Growth(ComparedProfiles(list(map(str, sizes)), profiles), sizes)
    rows = growth.trends(growth.compared.table("functions"), None).rows
    return next(row for row in rows if row.metric == metric), growth


def test_calls_that_triple_with_each_level():
    trend, growth = fitted([5, 6, 7], [861, 2562, 7665], "count")
    assert (trend.model.name, trend.outgrows_input) == ("exponential", True)
    assert trend.model.factor == pytest.approx(3, abs=0.05)
    assert trend.model.forecast == pytest.approx(22974, rel=0.02)
    assert "also fit polynomial" in verdict(trend, growth)


@pytest.mark.parametrize(
    ("sizes", "cost", "metric", "model", "factor"),
    [
        ([1, 2, 3], lambda n: 7, "count", "constant", 0),
        ([5, 6, 7], lambda n: 3 * n - 10, "count", "linear", 1),
        ([10, 20, 40], lambda n: n * (n - 1) / 2, "count", "polynomial", 2),
        ([5, 6, 7], lambda n: 10 * n**3, "count", "polynomial", 3),
        ([1, 2, 3], lambda n: 50 * 2**n, "count", "exponential", 2),
        ([0, 2, 4, 6], lambda n: 500 + 3**n, "count", "exponential", 9),
        ([10, 20, 40, 80], lambda n: 20 + n, "cpu", "linear", 1),
        ([10, 20, 40, 80], lambda n: 20 + n * n / 20, "cpu", "polynomial", 2),
        ([10, 20, 40, 80], lambda n: n**1.5, "cpu", "polynomial", 1.5),
        ([1, 2, 3, 4, 5, 6], lambda n: 2.0**n, "cpu", "exponential", 2),
    ],
)
def test_known_laws(sizes, cost, metric, model, factor):
    trend, growth = fitted(sizes, list(map(cost, sizes)), metric)
    assert (trend.model.name, trend.fits_poorly) == (model, False)
    assert trend.model.factor == pytest.approx(factor, abs=0.1)
    assert trend.model.forecast == pytest.approx(cost(growth.ahead), rel=0.05)


def test_a_steep_exponential_that_every_point_shows():
    trend, _ = fitted([20, 30, 40, 50], [150 * 123**n for n in range(4)], "cpu")
    assert trend.model.name == "exponential"
    assert trend.model.factor == pytest.approx(123, rel=0.02)


def test_a_small_jumpy_row_does_not_outrank_the_one_that_grows(tmp_path):
    sizes, jumpy, growing = (230, 330, 470, 660), (0.05, 0.14, 0.06, 0.2), (0.2, 0.6, 1.6, 4.5)
    for size, parser, dataflow in zip(sizes, jumpy, growing, strict=True):
        (tmp_path / f"{size}.txt").write_text(gcc_report({"parser": parser, "dataflow": dataflow}))
    found = ctview_json("growth", *sorted(tmp_path.iterdir()), "--json")["views"]["passes"]
    verdicts = [(trend["name"], trend["faster_than_linear"]) for trend in found[:2]]
    assert verdicts == [("dataflow", True), ("parser", False)]


def test_noise_gets_no_curve_and_one_jump_no_wild_forecast(tmp_path):
    for size, noise, jump in ((5, 0.08, 0.05), (6, 0.04, 0.05), (7, 0.08, 0.5)):
        (tmp_path / f"{size}.txt").write_text(gcc_report({"reload": noise, "expand": jump}))
    jump, noise, *_ = ctview_json("growth", *sorted(tmp_path.iterdir()), "--json")["views"][
        "passes"
    ]
    assert (noise["name"], noise["forecast"] < 0.1) == ("reload", True)
    assert noise["model"] in ("constant", "linear")
    assert 0.5 < jump["forecast"] <= 0.5 * 32


def test_a_few_ticks_prove_nothing():
    assert not fitted([1, 2, 3], [0.01, 0.01, 0.04], "cpu")[0].outgrows_input


def test_points_that_fit_nothing_say_so():
    assert "No model fits" in verdict(*fitted([1, 2, 3, 4], [100, 900, 50, 400], "count"))


def test_sizes_from_names():
    assert guess_sizes(["gcc12-n500.txt", "gcc12-n1k.txt", "gcc12-n2k.txt"])[0] == [500, 1000, 2000]
    assert guess_sizes(["d5/r2.txt", "d6/r2.txt", "d7/r2.txt"])[0] == [5, 6, 7]
    assert "assumed to be 1, 2, 3" in guess_sizes(["small", "medium", "large"])[1]
    for names in (["a1-10", "a2-20", "a3-40"], ["a", "a2", "a3"]):
        with pytest.raises(CtviewError, match="--sizes"):
            guess_sizes(names)
    assert [next_size(s) for s in ([5, 6, 7], [1, 2, 4], [200, 201, 202])] == [8, 8, 203]


def test_the_command(tmp_path):
    paths = [tmp_path / f"n{size}.txt" for size in (40, 10, 80, 20)]
    for path in paths:
        size = int(path.stem[1:])
        path.write_text(gcc_report({"expand": size, "tree PTA": size**2 / 100, "CSE": 2}))
    document = ctview_json("growth", *paths, "--json")
    assert (document["sizes"], document["next_size"]) == ([10, 20, 40, 80], 160)
    worst, second = document["views"]["passes"][:2]
    assert (worst["name"], worst["metric"], worst["values"]) == ("tree PTA", "wall", [1, 4, 16, 64])
    assert (worst["model"], worst["factor"], worst["forecast"]) == ("polynomial", 2, 256)
    assert (second["name"], second["model"]) == ("expand", "linear")
    assert "| n^2.0 |" in ctview("growth", *paths, "--markdown").stdout
    assert "passes,tree PTA,wall,1,4,16,64,polynomial" in ctview("growth", *paths, "--csv").stdout
    for arguments in (paths[:2], [*paths, "--sizes", "1,2,3"], [*paths, "--sizes", "1,2,2,3"]):
        assert ctview("growth", *arguments).returncode == 2


def test_variable_tracking_outgrows_its_input():
    paths = [SLOW_COMPILES / f"vartrack-{size}.txt" for size in (50, 100, 200, 400)]
    worst = ctview_json("growth", *paths, "--json")["views"]["passes"][0]
    assert worst["name"].startswith("var-tracking")
    assert worst["faster_than_linear"]
