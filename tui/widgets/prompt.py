"""Edits a line of text input at the bottom of the screen."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Prompt:
    """A line that is being typed, with callbacks for when it changes and is accepted."""

    label: str
    text: str = ""
    changed: Callable[[str], object] = lambda text: None
    accepted: Callable[[str], object] = lambda text: None
    cancelled: Callable[[], object] = lambda: None

    def edit(self, key: str) -> bool:
        if key == "backspace":
            self._set(self.text[:-1])
        elif key == "ctrl+u":
            self._set("")
        elif key == "ctrl+w":
            self._set(self.text.rstrip()[: self.text.rstrip().rfind(" ") + 1])
        elif len(key) == 1:
            self.type(key)
        else:
            return False
        return True

    def type(self, text: str) -> None:
        self._set(self.text + text)

    def _set(self, text: str) -> None:
        self.text = text
        self.changed(text)
