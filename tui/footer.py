"""Draws the last line: what is being typed, a message, or the keys that matter here."""

from rich.segment import Segment

from ctview.record.feed import BuildFeed
from ctview.tui.widgets.picture import BOLD, CURSOR, DIM, KEY, Line, Picture, text
from ctview.tui.workspace import Workspace

SLOW = 0.3  # seconds after which work is announced, and keys stop waiting for it


class Footer(Picture):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._browser = workspace, workspace.browser

    def draw(self, width: int, height: int) -> list[Line]:
        browser = self._browser
        if prompt := browser.prompt:
            typed = prompt.text[-max(1, width - len(prompt.label) - 5) :]
            line = [text(f" {prompt.label}: ", KEY), text(typed), Segment(" ", CURSOR)]
            return [[*line, text(f"  {browser.message}", DIM)]]
        if browser.message:
            return [[text(f" {browser.message}", BOLD)]]
        if (waited := browser.background.busy_for() or 0) >= SLOW:
            return [[text(f" Working… {waited:.0f} s", BOLD)]]
        return [hints(self._keys(), width)]

    def _keys(self) -> list[str]:
        browser = self._browser
        if browser.in_pane and browser.pane.source:
            step = "n next match" if browser.pane.source.query else "n next hot line"
            remarks = ["r remarks"] if browser.pane.source.remarks else []
            subject = self._workspace.subject_in_sight
            code = ["d instructions"] if subject and subject.profile.programs else []
            return [
                "esc back",
                step,
                *remarks,
                *code,
                "/ search",
                ": line",
                "e edit",
                "v full size",
            ]
        if browser.full and not browser.pane.body:
            return ["esc back", "↑↓ scroll"]
        if browser.tab.hints and browser.tab.is_table:
            return [*(["esc back"] if browser.has_way_back else []), *browser.tab.hints]
        live = ["space resume" if self._workspace.paused else "space pause"] * bool(
            self._workspace.is_sampling
        )
        feed = self._workspace.live.feed if self._workspace.live else None
        live += ["b output"] if isinstance(feed, BuildFeed) else []
        live += ["t terminal"] if self._workspace.running_build else []
        subject = self._workspace.subject_in_sight
        can_narrow = bool(subject and subject.whole.activity)
        if not browser.tab.is_table:
            metric = ["m metric"] if len(browser.tab.metrics) > 1 else []
            recent = ["z last 10 s"] if can_narrow else []
            return [*browser.tab.hints, *live, *metric, *recent, "w save", "a attach"]
        if browser.tab.has_chart:
            selecting = ["z last 10 s", "enter only this", "H/L select"] if can_narrow else []
            return [
                *live,
                "n burst",
                *selecting,
                "←→ read",
                "+- zoom",
                *(["m metric"] if len(browser.tab.metrics) > 1 else []),
                *(["i interval"] if live else []),
                "w save",
            ]
        enter = "enter only this" if can_narrow and browser.tab.chosen else "enter open"
        keys = [enter, *(["esc back"] if browser.has_way_back else []), *live]
        keys += ["s sort", "/ filter", *(["m metric"] if len(browser.tab.metrics) > 1 else [])]
        keys += ["z last 10 s"] if can_narrow else []
        keys += ["o own code"] if subject and len(subject.profile.stacks) else []
        keys += ["f fold inlined"] if subject and subject.whole.stacks.inlined else []
        keys += ["r remarks"] if browser.pane.source and browser.pane.source.remarks else []
        return keys + (["v source", "n hot line"] if browser.pane.source else []) + ["a attach"]


def hints(keys: list[str], width: int) -> Line:
    """Returns a line of as many key hints as fit, always with help and quit."""
    keys = [*keys, "? help", "q quit"]
    while len(keys) > 2 and sum(len(each) + 2 for each in keys) > width + 1:
        del keys[-3]
    pairs = (each.partition(" ") for each in keys)
    return [part for key, _, does in pairs for part in (text(f" {key}", KEY), text(f" {does} "))]
