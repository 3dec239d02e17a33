"""How a long load says where it is, and hears that it should stop."""

from ctview.model.errors import Cancelled


class Progress:
    """Written by the loading thread, read by whoever shows it."""

    def __init__(self) -> None:
        self.label = ""
        self.fraction: float | None = None
        self._cancelled = False

    def update(self, label: str, fraction: float | None) -> None:
        if self._cancelled:
            raise Cancelled
        self.label, self.fraction = label, fraction

    def cancel(self) -> None:
        self._cancelled = True
