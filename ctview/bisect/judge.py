"""Decides how often to run the test, which may be flaky, and what its runs prove."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from math import log

from ctview.bisect.progress import Progress
from ctview.bisect.session import FAILS, PASSES, UNCLEAR, Mix, Session
from ctview.model.errors import CtviewError

_ODDS_TO_CONFIRM = 2000  # against luck. A repeatable test reaches them in 12 runs
_ODDS_TO_CONFIRM_IF_FLAKY = 1_000_000  # such a test brings up many more false suspects
_ODDS_TO_GIVE_UP = 0.02
_MOST_RUNS_TO_CONFIRM = 400
# How often a real difference may show in a run, with the weight of each possibility.
_ACCURACIES = {1.0: 0.5, 0.9: 0.25, 0.75: 0.25}
_RUNS_TO_MEASURE = 24  # at each end, for a flaky test
_LEAST_RATE_GAP = 0.35  # between the failure rates of the two ends
_ODDS_TO_STEER = 100
_MOST_RUNS_TO_STEER = 60
_ADVICE = (
    "Make the test repeatable. If the bug shows only now and then, have the test run several "
    "times and fail if any run fails. If it fails for other reasons too, have it exit with 125 then"
)


class UnconfirmedError(Exception):
    """New runs of the test contradict the verdicts that the search has relied on."""


class Judge:
    """Gives verdicts on mixes of flags. Mixes that have the same objects share their runs."""

    def __init__(self, session: Session) -> None:
        self.session, self.progress = session, Progress(session.state)
        request = session.request
        self.good_end = Mix(request.good, {}, f"all files at {' '.join(request.good)}")
        self.bad_end = Mix(request.bad, {}, f"all files at {' '.join(request.bad)}")
        self.objects: dict[str, str] = {}  # the digest of each mix's objects, by the mix's key
        self.is_flaky = False
        self._runs: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by that digest
        self._rates: tuple[float, float] | None = None  # of failure, at the good and the bad end
        self._odds_to_steer = _ODDS_TO_STEER
        self._confirmed: set[tuple[str, str]] = set()
        self._coin = random.Random(0)

    def sample(self, mix: Mix, runs: int) -> Counter[str]:
        """Returns the verdicts of at least that many runs, or of fewer if the build fails."""
        if mix.key not in self.objects and not self._build(mix):
            return Counter()
        seen = self._runs[self.objects[mix.key]]
        while seen.total() < runs and self._run(mix):
            pass
        return seen

    def fails(self, mix: Mix, runs: int = 1) -> bool | None:
        """Says whether the mix has the bug, or returns None if the test cannot tell.

        This is good enough to steer the search. Only `confirms` proves anything.
        """
        seen = self.sample(mix, runs)
        if self._rates:
            return self._fails_by_rate(mix, seen, *self._rates)
        if self.is_flaky:
            raise UnconfirmedError
        return bool(seen[FAILS]) if seen[FAILS] or seen[PASSES] else None

    def confirms(self, failing: Mix, passing: Mix) -> bool:
        """Says whether new runs prove that the first mix fails more often than the second.

        A coin chooses the mix for each run. If the difference between the mixes does not matter,
        a verdict is as predicted with a chance of one half, whatever makes the test flaky. So luck
        takes the likelihood ratio to N in at most one of N comparisons.
        """
        if (failing.key, passing.key) in self._confirmed:
            return True
        needed = _ODDS_TO_CONFIRM_IF_FLAKY if self.is_flaky else _ODDS_TO_CONFIRM
        odds = dict(_ACCURACIES)
        for _ in range(_MOST_RUNS_TO_CONFIRM):
            mix, predicted = self._coin.choice([(failing, FAILS), (passing, PASSES)])
            verdict = self._run(mix, "to confirm, ")
            if self.is_flaky and not self._rates:
                raise UnconfirmedError
            if verdict is None:
                return False
            if verdict == UNCLEAR:
                continue
            if verdict != predicted and not self.is_flaky:
                return False
            for accuracy in odds:
                odds[accuracy] *= 2 * (accuracy if verdict == predicted else 1 - accuracy)
            if sum(odds.values()) >= needed:
                self._confirmed.add((failing.key, passing.key))
                return True
            if sum(odds.values()) < _ODDS_TO_GIVE_UP:
                break
        return False

    def measure_flakiness(self) -> None:
        """Measures how often each end fails, and makes later verdicts rest on more runs.

        It raises CtviewError if the ends are too much alike for a search.
        """
        if self._rates:
            self._odds_to_steer *= 10
        else:
            self.session.tell("the test is flaky, so each step now takes several runs")
            self._confirmed.clear()
        rates = []
        for end in (self.good_end, self.bad_end):
            seen = self.sample(end, _RUNS_TO_MEASURE)
            rates.append((seen[FAILS] + 0.5) / (seen[FAILS] + seen[PASSES] + 1))
        if rates[1] - rates[0] < _LEAST_RATE_GAP:
            raise self.too_flaky()
        self._rates = rates[0], rates[1]

    def describe_flakiness(self) -> str:
        """Says how often the test has failed at each end."""
        parts = []
        for end in (self.good_end, self.bad_end):
            seen = self.sample(end, 0)
            parts.append(f"{seen[FAILS]} of {seen.total()} runs with {end.label}")
        return f"it failed in {parts[0]}, and in {parts[1]}"

    def too_flaky(self) -> CtviewError:
        """Returns the error that ends a search with such a test."""
        return CtviewError(
            "cannot tell which file is at fault, because the test is flaky: it both passes and "
            f"fails with the same objects. In all, {self.describe_flakiness()}. {_ADVICE}"
        )

    def _fails_by_rate(self, mix: Mix, seen: Counter[str], good: float, bad: float) -> bool | None:
        """Runs a sequential probability ratio test between the failure rates of the two ends."""
        for _ in range(_MOST_RUNS_TO_STEER):
            evidence = seen[FAILS] * log(bad / good) + seen[PASSES] * log((1 - bad) / (1 - good))
            if abs(evidence) >= log(self._odds_to_steer):
                return evidence > 0
            is_untestable = seen[UNCLEAR] == seen.total() >= 3
            if is_untestable or mix.key not in self.objects or not self._run(mix):
                break
        return None

    def _build(self, mix: Mix) -> bool:
        objects = self.session.build(mix)
        if objects is None:
            self.session.tell(f"{mix.label}: the build fails")
            return False
        # An object that holds the time of its compile differs from build to build.
        self.objects.setdefault(mix.key, objects)
        return True

    def _run(self, mix: Mix, purpose: str = "") -> str | None:
        """Tests the mix once. Returns None if its build fails."""
        if not self._build(mix):
            return None
        verdict, seen = self.session.test(), self._runs[self.objects[mix.key]]
        seen[verdict] += 1
        self.is_flaky |= bool(seen[PASSES] and seen[FAILS])
        self.progress.count_step()
        self.session.tell(f"step {self.progress.steps}, {purpose}{mix.label}: the test {verdict}")
        return verdict
