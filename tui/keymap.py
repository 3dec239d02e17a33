"""Maps each key to its action."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from ctview.model.display import printable
from ctview.tui.panes.machine_code import toggle_instructions
from ctview.tui.panes.source_view import SourceView
from ctview.tui.tabs.base import TAB_KEYS
from ctview.tui.widgets.prompt import Prompt
from ctview.tui.workspace import Workspace, select_burst

_TABLE_KEYS = ("s", "S", "/")


class Host(Protocol):
    """The Textual app's methods that key handlers call, such as copying to the clipboard."""

    def copy_to_clipboard(self, text: str) -> None: ...
    def edit(self, path: Path, line: int) -> None: ...
    def hand_over_terminal(self) -> None: ...


class Commands:
    def __init__(self, workspace: Workspace, host: Host) -> None:
        browser = workspace.browser
        self._workspace, self._browser, self._host = workspace, browser, host
        self.keys: dict[str, Callable[[], object]] = {
            **{key: partial(browser.choose_number, n) for n, key in enumerate(TAB_KEYS)},
            "tab": partial(browser.with_pane, self._next_pane),
            "]": partial(browser.step_tab, 1),
            "[": partial(browser.step_tab, -1),
            "shift+tab": partial(browser.step_tab, -1),
            "enter": self._enter,
            "escape": self._back,
            "backspace": self._back,
            "s": browser.sort_by_next,
            "S": lambda: browser.sort_by(browser.tab.arrangement.sort),
            "/": self._search,
            "m": browser.next_metric,
            "v": partial(browser.with_pane, self._toggle_full),
            "n": partial(self._next, forward=True),
            "N": partial(self._next, forward=False),
            ":": self._on_source(self._ask_for_line),
            "e": self._on_source(lambda source: host.edit(source.document.path, source.line)),
            "d": self._on_source(self._toggle_instructions),
            "r": self._on_source(self._unfold_remarks),
            "x": self._toggle_hidden,
            "y": self._copy,
            "Y": self._copy_name,
            "z": self._select_recent,
            "b": workspace.show_output,
            "t": host.hand_over_terminal,
            "o": workspace.toggle_own_code,
            "f": workspace.toggle_inlined,
            "a": workspace.pick_process,
            " ": workspace.toggle_pause,
            "p": workspace.ask_to_allow_pauses,
            "i": workspace.ask_for_interval,
            "w": workspace.ask_where_to_save,
        }

    def press(self, key: str) -> None:
        browser = self._browser
        browser.message, browser.page.opening = "", None
        if browser.prompt:
            self._type(browser.prompt, key)
        elif key in _TABLE_KEYS and not (browser.tab.is_table or browser.in_pane):
            browser.message = (
                "Only a table can be sorted or filtered. Press a number key to go to one."
            )
        elif key in self.keys and (browser.in_pane or not browser.tab.table.takes(key)):
            self.keys[key]()
        elif browser.in_pane:
            browser.pane.press(key)
        elif browser.tab.table.press(key):
            pass
        elif browser.tab.has_chart:
            browser.with_pane(lambda: browser.pane.press(key))
        elif self._workspace.live_chart:
            self._workspace.live_chart.press(key)

    def _type(self, prompt: Prompt, key: str) -> None:
        browser = self._browser
        if key == "enter":
            browser.prompt = None
            prompt.accepted(prompt.text)
        elif key == "escape" or (key == "backspace" and not prompt.text):
            browser.prompt = None
            prompt.cancelled()
        elif not prompt.edit(key) and not browser.in_pane:
            browser.tab.table.press(key)

    def _on_source(self, action: Callable[[SourceView], object]) -> Callable[[], None]:
        browser = self._browser

        def act() -> None:
            if browser.pane.source:
                action(browser.pane.source)
            else:
                browser.message = "There is no source for this row."

        return partial(browser.with_pane, act)

    def _back(self) -> None:
        browser, subject = self._browser, self._workspace.visible_subject
        could_go_back = browser.can_go_back
        browser.back()
        if subject and not could_go_back:
            subject.selection.widen()

    def _select_recent(self) -> None:
        if subject := self._workspace.visible_subject:
            subject.selection.select_recent()

    def _next(self, *, forward: bool) -> None:
        """Handles the keys n (forward) and N (backward).

        On a chart, they select a spike in page faults or CPU use. In source code, they go to a
        search match. If no search is active, they go to a line that has a cost.
        """
        browser, subject = self._browser, self._workspace.visible_subject

        def to_burst() -> None:
            from ctview.tui.panes.activity import ActivityView

            if subject and isinstance(view := browser.pane.body, ActivityView):
                select_burst(browser, subject, view.chart, 1 if forward else -1)

        if browser.tab.has_chart:
            browser.with_pane(to_burst)
        else:
            self._on_source(partial(self._step, forward=forward))()

    def _enter(self) -> None:
        if self._browser.in_pane:
            self._toggle_full()
        else:
            self._browser.drill()

    def _next_pane(self) -> None:
        browser = self._browser
        if browser.pane.source:
            browser.in_pane, browser.full = not browser.in_pane, False
        else:
            browser.step_tab(1)

    def _toggle_full(self) -> None:
        browser = self._browser
        browser.in_pane = browser.full = not browser.full

    def _search(self) -> None:
        browser, source = self._browser, self._browser.pane.source
        if not (browser.in_pane and source):
            text = browser.tab.arrangement.filter
            browser.prompt = Prompt(
                "Filter", text, browser.filter, cancelled=lambda: browser.filter("")
            )
            return
        start = source.line

        def find(query: str) -> None:
            if not source.search(query, start):
                browser.message = "No match."

        browser.prompt = Prompt("Search", "", find, find, partial(find, ""))

    def _step(self, source: SourceView, *, forward: bool) -> None:
        if not source.step(forward=forward):
            self._browser.message = "No match." if source.query else "No line here has a cost."

    def _toggle_instructions(self, source: SourceView) -> None:
        if subject := self._workspace.visible_subject:
            toggle_instructions(self._browser, source, subject.profile, subject.finder)

    def _unfold_remarks(self, source: SourceView) -> None:
        if not source.toggle_remarks():
            self._browser.message = "There are no optimization remarks on this file."

    def _toggle_hidden(self) -> None:
        browser = self._browser
        if browser.tab.shows_hidden is None:
            browser.message = "This table has no hidden rows."
        else:
            browser.tab.toggle_hidden()
            browser.rearrange(browser.tab.arrangement)

    def _ask_for_line(self, source: SourceView) -> None:
        browser = self._browser

        def go(text: str) -> None:
            if text.strip().isdecimal():
                browser.in_pane = True
                source.go_to(int(text.strip()[:12]))
            elif text:
                browser.message = f"Not a line number: {text}"

        browser.prompt = Prompt("Go to line", accepted=go)

    def _copy_name(self) -> None:
        if name := self._browser.tab.table.name_text():
            self._host.copy_to_clipboard(name)
            self._browser.message = f"Copied: {name}"

    def _copy(self) -> None:
        browser, source = self._browser, self._browser.pane.source
        copied = browser.tab.table.row_text()
        if browser.in_pane and source:
            copied = f"{source.document.path}:{source.line}"
        self._host.copy_to_clipboard(printable(copied))
        browser.message = f"Copied: {copied}"  # some terminals ignore the request
