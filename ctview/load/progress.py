"""Reports how far a load has got, and lets the user cancel it."""

from collections.abc import Mapping, Sequence

from ctview.model.errors import Cancelled


class Progress:
    """The state of a load, written by the loading thread and read by whoever shows it."""

    def __init__(self) -> None:
        self.label = ""
        self.fraction: float | None = None
        self.first_rows: Mapping[str, Sequence[tuple[str, float]]] = {}  # by view: seconds so far
        self._cancelled = False

    def update(self, label: str, fraction: float | None) -> None:
        if self._cancelled:
            raise Cancelled
        self.label, self.fraction = label, fraction

    def cancel(self) -> None:
        self._cancelled = True
