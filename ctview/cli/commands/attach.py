"""`ctview attach`: watches a running process."""

import signal
from bisect import bisect_right
from collections.abc import Iterator
from threading import Event, Lock
from typing import Any

import click

from ctview.analysis.tables.sort_and_search import ranked
from ctview.cli.options import Options, finding_sources, printing, saving, watching
from ctview.cli.printing import print_profile, print_report, write_lines
from ctview.cli.screen import run_app
from ctview.cli.terminal import is_interactive, say, screen_and_keyboard
from ctview.live.pause.suspension import no_pauses
from ctview.model import timeline as series
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import save
from ctview.model.timeline import Timeline
from ctview.output.report import Report, sheet_table
from ctview.record.attach_list import running_processes
from ctview.record.feed import Feed
from ctview.tui.signals import ENDING_SIGNALS, handling, set_handler

_COLUMNS = {
    series.MINOR_RATE: ("minor/s", 1),
    series.MAJOR_RATE: ("major/s", 1),
    series.RSS: ("RSS_KiB", 1024),
    series.CPU: ("CPU_%", 1),
}


class _Session:
    """One run of `ctview attach`: samples the watched process, and saves its profile for -o.

    The samples come from `feed`, which is replaced if the user attaches to another process in the
    full-screen app.
    """

    def __init__(self, options: Options) -> None:
        self._options, self._lock = options, Lock()
        self.feed: Feed | None = None

    def attach(self, pid: int) -> Feed:
        from ctview.record.attach import attach

        options = self._options
        self.feed = attach(
            pid,
            options.interval,
            duration=options.duration,
            sample_lines=not options.no_lines,
            pause=options.pause,
        )
        return self.feed

    def finish(self, signal_number: int | None = None) -> None:
        with self._lock:
            feed, self.feed = self.feed, None
            if feed:
                feed.stop()
                if self._options.output:
                    save(_final_snapshot(feed), self._options.output)


@click.command()
@click.argument("process", metavar="[PID|NAME]", required=False)
@watching
@saving
@printing
@finding_sources
def attach(process: str | None, **options: Any) -> None:
    """Profile a running process and its descendants.

    Shows their page faults, memory and CPU use. With no PID or name, choose from a list.

    \b
    Examples:
      ctview attach 4242
      ctview attach make --duration 5 --json
      ctview attach 4242 --pause
    """
    watch(process, Options(**options))


def watch(process: str | None, options: Options) -> None:
    """Profiles the process with the given PID or name.

    If `process` is None, this lists the running processes instead.
    """
    from ctview.live.processes import find_process

    session = _Session(options)
    pid = None if process is None else find_process(process)
    if is_interactive() and not options.prints:
        feed = None if pid is None else session.attach(pid)
        with screen_and_keyboard():
            run_app(options, feed=feed, attach=session.attach, finish=session.finish)
    elif pid is not None:
        _watch_without_screen(session, pid, options)
    elif options.prints or options.output:
        raise CtviewError("name the process to watch: ctview attach PID|NAME")
    else:
        sheet = running_processes()
        rows = ranked(sheet.columns[0].values)[: options.top or None]
        print_report(Report([], [sheet_table(sheet, rows)]), options)


def _watch_without_screen(session: _Session, pid: int, options: Options) -> None:
    interrupted = Event()
    set_handler(lambda *_: interrupted.set(), ENDING_SIGNALS, (signal.SIGINT, signal.SIGTERM))
    if options.pause:
        set_handler(_suspend, [signal.SIGTSTP])
    feed, printed_until = session.attach(pid), 0.0
    try:
        heading = "".join(f"{label:>12}" for label, _ in (("seconds", 1), *_COLUMNS.values()))
        has_reader = options.prints or write_lines([heading])
        while has_reader and not interrupted.is_set():
            is_last = feed.finished
            if (feed.wait(0.1) or is_last) and not options.prints:
                overall = feed.snapshot(0).overall
                if overall and overall.times:
                    has_reader = write_lines(_sample_lines(overall, printed_until))
                    printed_until = overall.times[-1]
            if is_last:
                break
    finally:
        session.finish()
    if not options.prints:
        write_lines([""])
    print_profile(_final_snapshot(feed), options)


def _final_snapshot(feed: Feed) -> Profile:
    """Returns the watched process's profile, after waiting for its addresses to be symbolized.

    Tells the user if the wait takes more than two seconds.
    """
    profile = feed.snapshot(patience=2)
    if not feed.is_symbolizing:
        return profile
    say("reading debug information")
    return feed.snapshot()


def _suspend(*_: object) -> None:
    """Handles Ctrl-Z by suspending ctview.

    With --pause, ctview briefly stops the watched process to take each sample. If such a sample is
    under way, ctview finishes it first, so that the process is not left stopped.
    """
    with no_pauses(), handling(signal.SIG_DFL, [signal.SIGTSTP]):
        signal.raise_signal(signal.SIGTSTP)


def _sample_lines(timeline: Timeline, after: float) -> Iterator[str]:
    for index in range(bisect_right(timeline.times, after), len(timeline.times)):
        values = timeline.values_at(index)
        cells = (
            f"{values[name] / scale:12.0f}" if name in values else f"{'-':>12}"
            for name, (_, scale) in _COLUMNS.items()
        )
        yield f"{timeline.times[index]:12.2f}" + "".join(cells)
