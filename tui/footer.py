"""Draws the bottom line of the screen: a prompt, a message, or hints for the available keys."""

from rich.segment import Segment

from ctview.record.feed import BuildFeed
from ctview.tui.widgets.picture import BOLD, CURSOR, DIM, KEY, Line, Picture, text
from ctview.tui.workspace import Workspace

SLOW = 0.3  # seconds after which the footer says "Working…" and keys stop waiting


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
        browser, workspace = self._browser, self._workspace
        tab, source, subject = browser.tab, browser.pane.source, workspace.visible_subject
        remarks = ["r remarks"] if source and source.remarks else []
        if browser.in_pane and source:
            step = "n next match" if source.query else "n next hot line"
            code = ["d instructions"] if subject and subject.profile.programs else []
            usual = ["/ search", ": line", "e edit", "v full size"]
            return ["esc back", step, *remarks, *code, *usual]
        if browser.full and not browser.pane.body:
            return ["esc back", "↑↓ scroll"]
        back = ["esc back"] if browser.has_way_back else []
        if tab.hints and tab.is_table:
            return [*back, *tab.hints]
        live = []
        if workspace.is_sampling:
            live.append("space resume" if workspace.paused else "space pause")
        if workspace.live and isinstance(workspace.live.feed, BuildFeed):
            live.append("b output")
        if workspace.running_build:
            live.append("t terminal")
        can_narrow = bool(subject and subject.whole.activity)
        metric = ["m metric"] if len(tab.metrics) > 1 else []
        recent = ["z last 10 s"] if can_narrow else []
        if not tab.is_table:
            return [*tab.hints, *live, *metric, *recent, "w save", "a attach"]
        if tab.has_chart:
            select = [*recent, "enter only this", "H/L select"] if can_narrow else []
            interval = ["i interval"] if live else []
            return [*live, "n burst", *select, "←→ read", "+- zoom", *metric, *interval, "w save"]
        enter = "enter only this" if can_narrow and tab.chosen else "enter open"
        keys = [enter, *back, *live, "s sort", "/ filter", *metric, *recent]
        keys += ["o own code"] if subject and len(subject.profile.stacks) else []
        keys += ["f fold inlined"] if subject and subject.whole.stacks.inlined else []
        return [*keys, *remarks, *(["v source", "n hot line"] if source else []), "a attach"]


def hints(keys: list[str], width: int) -> Line:
    """Returns a line of as many key hints as fit, always with help and quit."""
    keys = [*keys, "? help", "q quit"]
    while len(keys) > 2 and sum(len(hint) + 2 for hint in keys) > width + 1:
        del keys[-3]
    pairs = (hint.partition(" ") for hint in keys)
    return [part for key, _, does in pairs for part in (text(f" {key}", KEY), text(f" {does} "))]
