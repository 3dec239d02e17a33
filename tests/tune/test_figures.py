"""Savings and their ranges, from runs that are made by hand."""

from types import SimpleNamespace

import pytest

from ctview.toolchain.compile import Compile
from ctview.tune.figures import effect_of, saving_of
from ctview.tune.plan import Plan, PrecompiledHeader, Step
from ctview.tune.project import MAKE, Project, Source
from ctview.tune.report import saving_in_words
from ctview.tune.trials import Run, Trials


def build(count, cores=1):
    """Returns the trials and the sources of a build whose compiles were recorded at 10 s each."""
    sources = [Source(Compile("gcc", (), f"{n}.c", "/p"), f"{n}.c", "x", 10) for n in range(count)]
    return Trials(Project(MAKE, "/p", "/p", sources), SimpleNamespace(jobs=cores), None), sources


def ran(trials, step, cpu, when=0):
    trials.runs.setdefault(step, []).append(Run(when, cpu, 0))


def grouped(trials, sources, times):
    """Returns a plan of pairs, of which the first ones took these times."""
    groups = list(zip(sources[::2], sources[1::2], strict=True))
    for group, cpu in zip(groups, times, strict=False):
        ran(trials, Step(group), cpu)
        for source in group:
            ran(trials, Step((source,)), 10)
    return Plan(groups)


def test_a_saving_is_a_share_of_compiles_and_links():
    trials, sources = build(8)
    plan = grouped(trials, sources, [10] * 4)
    assert saving_of(trials, plan).share == pytest.approx(0.5)
    trials.link_cpu["prog"] = 20
    assert saving_of(trials, plan).share == pytest.approx(0.4)


def test_a_sample_stands_for_the_rest_with_a_wider_range():
    (whole, sources), (sampled, others) = build(8), build(8)
    exact = saving_of(whole, grouped(whole, sources, [10] * 4))
    rough = saving_of(sampled, grouped(sampled, others, [10]))
    assert rough.share == pytest.approx(exact.share)
    assert rough.low < exact.low < exact.share < exact.high < rough.high


@pytest.mark.parametrize(
    ("times", "words"), [([], "none"), ([19.8] * 4, "none"), ([30] * 4, "-50%")]
)
def test_no_timing_noise_and_a_loss_are_no_gain(times, words):
    trials, sources = build(8)
    saving = saving_of(trials, grouped(trials, sources, times))
    assert not saving.is_gain and saving_in_words(saving).startswith(words)


def test_building_the_header_counts():
    trials, sources = build(4)
    header = PrecompiledHeader(("<vector>",), sources[0])
    ran(trials, Step((), header), 12)
    for source in sources:
        ran(trials, Step((source,)), 10)
        ran(trials, Step((source,), header), 5)
    assert saving_of(trials, Plan((), dict.fromkeys(sources, header))).share == pytest.approx(0.2)


def test_a_machine_that_gets_faster_is_no_saving():
    trials, sources = build(2)
    for source in sources:
        ran(trials, Step((source,)), 20, when=0)
        ran(trials, Step((source,)), 10, when=100)
    ran(trials, Step(tuple(sources)), 20, when=101)
    assert saving_of(trials, Plan([tuple(sources)])).share == pytest.approx(0)


def test_unity_can_save_cpu_time_and_still_slow_the_build_and_a_rebuild():
    trials, sources = build(4, cores=4)
    plan = grouped(trials, sources, [12, 12])
    effect = effect_of(trials, plan, saving_of(trials, plan))
    assert [*effect.cpu, *effect.elapsed, *effect.rebuild] == pytest.approx(
        [40, 24, 10, 12, 10, 12]
    )
