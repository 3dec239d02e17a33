"""Tracks the cursor in a scrolling list, and which part of the list is visible."""

from dataclasses import dataclass


@dataclass
class Cursor:
    """The selected row of a list, and how far the list is scrolled."""

    index: int = 0
    top: int = 0
    page: int = 10
    _centre: bool = False
    _chosen_top: int | None = None  # where the user's last move left the view; None until drawn

    def moved(self) -> None:
        """Notes that the user moved the cursor, so that the next drawing scrolls to it."""
        self._chosen_top = None

    def press(self, key: str, length: int) -> bool:
        steps = {
            **dict.fromkeys(("down", "j"), 1),
            **dict.fromkeys(("up", "k"), -1),
            **dict.fromkeys(("end", "G"), length),
            **dict.fromkeys(("home", "g"), -length),
            "pagedown": self.page,
            "pageup": -self.page,
        }
        if key not in steps:
            return False
        if key.startswith("page"):
            self.top += steps[key]
        self.index = max(0, min(self.index + steps[key], length - 1))
        self.moved()
        return True

    def jump(self, index: int) -> None:
        """Moves to a row, and scrolls to show what is around it."""
        self.index, self._centre = index, True
        self.moved()

    def window(self, length: int, height: int) -> range:
        self.page = height = max(height, 1)
        self.index = max(0, min(self.index, length - 1))
        if self._centre:
            self.top, self._centre = self.index - height // 3, False
        self.top = min(max(self.top, self.index - height + 1), self.index)
        self.top = max(0, min(self.top, length - height))
        return range(self.top, min(self.top + height, length))

    def steady_window(self, length: int, height: int) -> list[int]:
        """Returns the indexes of the rows to draw, for a list that new data may reorder.

        If the user scrolled the list to the top, it stays at the top. New data or a smaller screen
        can push the cursor's row out of view. That row is then drawn on the last line.
        """
        if self._chosen_top is not None:
            self.top = self._chosen_top
        window = self.window(length, height)
        if self._chosen_top is None:
            self._chosen_top = window.start
        elif self._chosen_top == 0 and window.start and height > 1:
            self.top = 0
            return [*range(height - 1), self.index]
        return list(window)
