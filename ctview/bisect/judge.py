"""Decides how often to run the test, which may be flaky, and saves the search's progress."""

from __future__ import annotations

import json
import random
from collections import Counter, defaultdict
from contextlib import suppress
from math import log
from pathlib import Path

from ctview.bisect.session import FAILS, PASSES, UNCLEAR, Mix, Session
from ctview.model.errors import CtviewError
from ctview.model.saving import write_atomically

_ODDS_TO_CONFIRM = 2000  # odds against chance; a repeatable test reaches them in 12 runs
_ODDS_TO_CONFIRM_IF_FLAKY = 1_000_000  # a flaky test produces many more false suspects
_ODDS_TO_GIVE_UP = 0.02
_MOST_RUNS_TO_CONFIRM = 400
# Hypotheses for how often a run shows a real difference, with the prior weight of each.
_ACCURACIES = {1.0: 0.5, 0.9: 0.25, 0.75: 0.25}
_RUNS_TO_MEASURE = 24  # with all-good and with all-bad flags, for a flaky test
_LEAST_RATE_GAP = 0.35  # between the failure rates with all-good and all-bad flags
_ODDS_TO_DECIDE = 100
_MOST_RUNS_TO_DECIDE = 60
_ADVICE = (
    "Make the test repeatable. If the bug appears only sometimes, make the test run several times "
    "and fail if any run fails. If the test can fail for unrelated reasons, make it exit with "
    "status 125 in those cases, so that bisect treats the run as inconclusive"
)


class UnconfirmedError(Exception):
    """Repeated runs of the test contradict results that the search has relied on."""


class Judge:
    """Runs the user's test to decide whether a mix (a choice of flags for each file) has the bug.

    Mixes that produce identical object files share their test results. `good_end` is the mix with
    the --good flags for all files, and `bad_end` the one with the --bad flags for all.
    """

    def __init__(self, session: Session) -> None:
        self.session, self.progress = session, Progress(session.state)
        request = session.request
        self.good_end = Mix(request.good, {}, f"all files at {' '.join(request.good)}")
        self.bad_end = Mix(request.bad, {}, f"all files at {' '.join(request.bad)}")
        self.objects: dict[str, str] = {}  # the digest of each mix's objects, by the mix's key
        self.is_flaky = False
        self._runs: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by that digest
        # The failure rates at the good and the bad end.
        self._rates: tuple[float, float] | None = None
        self._odds_to_decide = _ODDS_TO_DECIDE
        self._confirmed: set[tuple[str, str]] = set()
        self._coin = random.Random(0)

    def sample(self, mix: Mix, runs: int) -> Counter[str]:
        """Runs the test on a build with the flags `mix` until there are at least `runs` results.

        Returns the counts of PASSES, FAILS and UNCLEAR, including earlier runs. There are fewer
        results if the build fails.
        """
        if mix.key not in self.objects and not self._build(mix):
            return Counter()
        verdicts = self._runs[self.objects[mix.key]]
        while verdicts.total() < runs and self._run(mix):
            pass
        return verdicts

    def fails(self, mix: Mix, runs: int = 1) -> bool | None:
        """Returns whether the test fails with the flags `mix`, or None if that is unclear.

        The answer is good enough to guide the search. For statistical proof, use `confirms`.
        """
        verdicts = self.sample(mix, runs)
        if self._rates:
            return self._fails_by_rate(mix, verdicts, *self._rates)
        if self.is_flaky:
            raise UnconfirmedError
        return bool(verdicts[FAILS]) if verdicts[FAILS] or verdicts[PASSES] else None

    def confirms(self, failing: Mix, passing: Mix) -> bool:
        """Returns whether new runs show more test failures with `failing` than with `passing`.

        Both arguments are choices of flags for the build. Each run picks one at random. This method
        predicts that a run with `failing` fails and that a run with `passing` passes. If the flags
        make no difference, about half of the predictions are right, even for a flaky test.

        Returns True when the likelihood ratio of "the flags matter" to "they do not" reaches a
        threshold N. The chance of a false positive is then at most 1/N.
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
        """Measures the test's failure rate with the --good flags, and with the --bad flags.

        Afterwards the method `fails` repeats the test until the results fit one of these two rates.
        Calling `measure_flakiness` again makes `fails` require more evidence. Raises CtviewError if
        the two rates are too close to tell apart.
        """
        if self._rates:
            self._odds_to_decide *= 10
        else:
            self.session.tell("the test is flaky, so each step now takes several runs")
            self._confirmed.clear()
        rates = []
        for end in (self.good_end, self.bad_end):
            verdicts = self.sample(end, _RUNS_TO_MEASURE)
            rates.append((verdicts[FAILS] + 0.5) / (verdicts[FAILS] + verdicts[PASSES] + 1))
        if rates[1] - rates[0] < _LEAST_RATE_GAP:
            raise self.too_flaky()
        self._rates = rates[0], rates[1]

    def describe_flakiness(self) -> str:
        """Returns a phrase on how often the test failed with the --good flags, and with --bad."""
        parts = []
        for end in (self.good_end, self.bad_end):
            verdicts = self.sample(end, 0)
            parts.append(f"{verdicts[FAILS]} of {verdicts.total()} runs with {end.label}")
        return f"it failed in {parts[0]}, and in {parts[1]}"

    def too_flaky(self) -> CtviewError:
        """Returns the error for a test that is too flaky to search with."""
        return CtviewError(
            "cannot tell which file is at fault, because the test is flaky: it both passes and "
            f"fails with the same object files. In all, {self.describe_flakiness()}. {_ADVICE}"
        )

    def _fails_by_rate(self, mix: Mix, seen: Counter[str], good: float, bad: float) -> bool | None:
        """Decides whether a build with the flags `mix` has the bug, by repeating a flaky test.

        A sequential probability ratio test decides when to stop. `good` is the failure rate when
        all files have the --good flags. `bad` is the rate when all have the --bad flags. `seen`
        counts the results so far. Returns None if the runs are inconclusive.
        """
        for _ in range(_MOST_RUNS_TO_DECIDE):
            evidence = seen[FAILS] * log(bad / good) + seen[PASSES] * log((1 - bad) / (1 - good))
            if abs(evidence) >= log(self._odds_to_decide):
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
        # Keep the first digest: an object that contains __TIME__ differs in every build.
        self.objects.setdefault(mix.key, objects)
        return True

    def _run(self, mix: Mix, purpose: str = "") -> str | None:
        """Builds with the flags `mix`, and runs the test once.

        Returns PASSES, FAILS or UNCLEAR, or None if the build fails.
        """
        if not self._build(mix):
            return None
        verdict, verdicts = self.session.test(), self._runs[self.objects[mix.key]]
        verdicts[verdict] += 1
        self.is_flaky |= bool(verdicts[PASSES] and verdicts[FAILS])
        self.progress.count_step()
        self.session.tell(f"step {self.progress.steps}, {purpose}{mix.label}: the test {verdict}")
        return verdict


class Progress:
    """The test results of a bisect search, saved so that an interrupted search can resume.

    The test or its input files may have changed since the interruption. So saved results only guide
    the search towards a suspect file. New test runs must then confirm the suspect.
    """

    def __init__(self, folder: Path) -> None:
        self.steps = 0
        # Whether each mix failed in an interrupted search, by its key.
        self.earlier: dict[str, bool] = {}
        self._current: dict[str, bool] = {}
        self._path = folder / "progress.json"
        self._ends: list[str] = []

    @property
    def is_saved(self) -> bool:
        """Whether an interrupted search has been saved."""
        return self._path.exists()

    def begin(self, ends: list[str]) -> int:
        """Loads an interrupted search, if the build still produces the same object files.

        `ends` is [digest of the object files built with --good, digest of those built with --bad].
        Returns the number of test runs that the interrupted search made, or 0 if there is nothing
        to resume.
        """
        self._ends, steps = ends, 0
        with suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads(self._path.read_bytes())
            if saved["ends"] == ends:
                self.earlier, steps = dict(saved["verdicts"]), int(saved["steps"])
        self.steps += steps
        self._save()
        return steps

    def count_step(self) -> None:
        """Counts a run of the test."""
        self.steps += 1
        self._save()

    def record(self, mix_key: str, fails: bool) -> None:
        """Saves whether the test failed for the choice of flags whose digest is `mix_key`."""
        self._current[mix_key] = fails
        self._save()

    def discard_verdicts(self) -> None:
        """Discards all saved test results. Called when new runs contradict the search's result."""
        self.earlier, self._current = {}, {}
        self._save()

    def _save(self) -> None:
        if self._ends:
            verdicts = self.earlier | self._current
            saved = {"ends": self._ends, "steps": self.steps, "verdicts": verdicts}
            write_atomically(self._path, [json.dumps(saved).encode()], durable=False)
