"""Loads each run in one text as a separate profile, so that the runs can be compared.

An example is a forum post that shows one report from before a change and one from after it.
"""

from contextlib import ExitStack

from ctview.load.detect import combined, parser_named, read_source
from ctview.load.external_tools import is_raw
from ctview.load.files import NothingLoaded
from ctview.load.inputs import InputFinder
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress
from ctview.model.errors import CtviewError, ParseError
from ctview.model.profile import Profile
from ctview.model.totals import TOTALS

_MOST_RUNS = 12  # more are the compiles of a build


def load_runs(name: str, options: LoadOptions, progress: Progress) -> dict[str, Profile]:
    """Loads a file that holds several runs, and returns a profile for each run.

    A typical file has one report from before a change and one from after it. The keys are the runs'
    names, such as `run 1`. Raises `CtviewError` if the file has fewer than two runs.
    """
    if options.format:
        parser_named(options.format)
    profiles: list[Profile] = []
    with ExitStack() as cleanup:
        finder = InputFinder(options.stdin, options.max_bytes, progress, cleanup)
        source = next(finder.expand([name]), None)
        if isinstance(source, ParseError):
            raise source
        while source and source.named and not is_raw(source):
            reading = read_source(
                source, options.format, options.max_bytes, run=len(profiles), with_totals=True
            )
            if not reading.profiles:
                raise NothingLoaded(*reading.problems)
            if not 1 < reading.runs <= _MOST_RUNS:
                break
            profiles += combined([reading]).profiles
            if len(profiles) >= reading.runs:
                if reading.run_names:
                    return dict(zip(reading.run_names, profiles, strict=True))
                return {f"run {n}": run for n, run in enumerate(_distinct(profiles, name), 1)}
    raise CtviewError(
        f"{name} holds no before and after runs to compare; "
        "name two or more profiles: the old one, then the new"
    )


def _distinct(runs: list[Profile], name: str) -> list[Profile]:
    """Returns the runs, without those that exactly repeat an earlier run.

    Repeats occur in a forum thread, for example, when a reply quotes a report.
    """
    distinct: dict[object, Profile] = {}
    for run in runs:
        costs = run.entries.costs
        columns = (*costs.own.values(), *costs.total.values(), costs.count)
        figures = (*run.total.items(), *run.entries.name, *map(bytes, columns))
        # Short runs often have equal totals, so all else that was printed must be equal too.
        units = run.units if TOTALS in run.views else []
        details = tuple((unit.name, run.exit_status, *unit.facts.items()) for unit in units)
        distinct.setdefault((figures, details), run)
    if len(distinct) < 2:
        raise CtviewError(
            f"{name} only repeats one report, so there is nothing to compare; "
            "name two or more profiles"
        )
    return list(distinct.values())
