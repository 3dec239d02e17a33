"""Tracks a position in a list, and the part of the list that is in sight."""

from dataclasses import dataclass


@dataclass
class Cursor:
    """The selected row of a list, and how far the list is scrolled."""

    index: int = 0
    top: int = 0
    page: int = 10
    _centre: bool = False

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
        return True

    def jump(self, index: int) -> None:
        """Moves to a row, and scrolls to show what is around it."""
        self.index, self._centre = index, True

    def window(self, length: int, height: int) -> range:
        self.page = height = max(height, 1)
        self.index = max(0, min(self.index, length - 1))
        if self._centre:
            self.top, self._centre = self.index - height // 3, False
        self.top = min(max(self.top, self.index - height + 1), self.index)
        self.top = max(0, min(self.top, length - height))
        return range(self.top, min(self.top + height, length))
