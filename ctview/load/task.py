"""Runs a load in a thread, so that the screen can start meanwhile."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

from ctview.load.progress import Progress
from ctview.model.profile import Profile


class LoadTask:
    """Loads a profile on a background thread, which starts at once.

    The thread is a daemon, so a pipe that never ends cannot delay the exit.
    """

    def __init__(self, work: Callable[[Progress], Profile]) -> None:
        self.progress = Progress()
        self.future: Future[Profile] = Future()
        self._thread = Thread(target=self._run, args=(work,), name="load", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        """Waits at most `seconds`, and returns whether the load has ended or failed."""
        self._thread.join(seconds)
        return self.future.done()

    def stop(self) -> None:
        self.progress.cancel()
        self.wait(0.5)

    def _run(self, work: Callable[[Progress], Profile]) -> None:
        try:
            self.future.set_result(work(self.progress))
        except Exception as error:
            self.future.set_exception(error)
