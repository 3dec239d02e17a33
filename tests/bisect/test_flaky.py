"""The whole search with flaky tests, on a simulated build of 16 files."""

import random
from collections import Counter

import pytest

from ctview.bisect.judge import Judge, Progress
from ctview.bisect.search import bisect
from ctview.bisect.session import FAILS, PASSES, Request
from ctview.build_hook.build import Compiled
from ctview.model.errors import CtviewError

FILES = [f"/f{number}.c" for number in range(16)]
CULPRIT, SEARCHES = FILES[5], 200


class SimulatedSession:
    """Every option changes every object, and only -fwrapv cures the culprit."""

    request = Request(("-O0",), ("-O2",), "", "", None)
    last_output = ""

    def __init__(self, state, seed, shows, noise, persistence):
        self.state, self.shows, self.noise, self.persistence = state, shows, noise, persistence
        self.compiled = [Compiled(file, None, None, "gcc", [], "") for file in FILES]
        self.chance = random.Random(seed + 1)
        self.luck = self.chance.random()

    def tell(self, line):
        pass

    def build(self, mix):
        self.flags = {file: mix.by_file.get(file, mix.others) for file in FILES}
        return repr(self.flags)

    def test(self):
        if self.chance.random() >= self.persistence:
            self.luck = self.chance.random()
        has_bug = "-O2" in self.flags[CULPRIT] and "-fwrapv" not in self.flags[CULPRIT]
        fails = self.luck < self.noise or (has_bug and self.luck > 1 - self.shows)
        return FAILS if fails else PASSES


@pytest.fixture
def outcomes(tmp_path, monkeypatch):
    monkeypatch.setattr(Progress, "_save", lambda _: None)

    def count(shows, noise, persistence=0.0):
        counts = Counter()
        for seed in range(SEARCHES):
            try:
                result = bisect(Judge(SimulatedSession(tmp_path, seed, shows, noise, persistence)))
            except CtviewError as error:
                counts["too flaky" if "the test is flaky" in str(error) else "refused"] += 1
                continue
            [culprit] = result.culprits
            assert culprit.compiled.file == CULPRIT
            assert [cure.option for cure in culprit.cures] in (["-fwrapv"], [])
            counts["cured" if culprit.cures else "named"] += 1
        return counts

    return count


@pytest.mark.parametrize(
    ("shows", "noise"), [(1, 0), (0.95, 0), (0.7, 0), (1, 0.03), (1, 0.15), (0.9, 0.1)]
)
def test_a_mildly_flaky_test_still_finds_the_culprit_and_its_cure(outcomes, shows, noise):
    assert outcomes(shows, noise)["cured"] >= 0.9 * SEARCHES


@pytest.mark.parametrize("persistence", [0, 0.9])  # 0.9 gives streaks of about ten runs
@pytest.mark.parametrize(("shows", "noise"), [(0.1, 0), (0.4, 0), (1, 0.5), (1, 0.9), (0.6, 0.3)])
def test_a_very_flaky_test_names_no_innocent_file_and_no_false_cure(
    outcomes, shows, noise, persistence
):
    assert outcomes(shows, noise, persistence)["too flaky"] > 0


def test_failures_that_have_nothing_to_do_with_the_flags_name_no_file(outcomes):
    counts = outcomes(0, 0.5)
    assert counts["too flaky"] + counts["refused"] == SEARCHES
