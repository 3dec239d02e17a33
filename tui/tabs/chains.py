"""Shows the chains of includes or instantiations that lead to a header or a template."""

from __future__ import annotations

from dataclasses import replace

from ctview.analysis.annotate.line_costs import locate
from ctview.analysis.build.include_chains import PATH_VIEWS, chain_label, chains
from ctview.analysis.detect_library_code import LIBRARY
from ctview.analysis.tables.listing import Listing
from ctview.analysis.tables.sheet import Sheet
from ctview.model.profile import Profile
from ctview.output.contents.chains import timed_chain_sheet
from ctview.source.lookup.finder import Found, SourceFinder
from ctview.source.syntax.includes import include_line
from ctview.source.system_paths import is_system_path
from ctview.tui.panes.base import Pane
from ctview.tui.panes.entry import entry_pane, show_source
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.tabs.row_keys import key_of
from ctview.tui.widgets.picture import PLAIN

Steps = tuple[int, ...]
_STEPS_AT_EACH_END = 30


class ChainTab(Tab):
    """Lists the include or instantiation chains from source files to one header or template."""

    table_share = 0.4

    def __init__(self, context: TabContext, profile: Profile, entry: int) -> None:
        view = profile.entries.view[entry]
        for_header = "Timed chains" if profile.includes else "Include chains"
        super().__init__(for_header if view == "headers" else "Chains")
        self._context, self._profile = context, profile
        self.chains, costs, self._count = chains(profile, entry)
        self._listing = Listing(self.title, view, [entry] * len(costs), costs, profile.total)

    def sheet(self, metric: str | None) -> Sheet:
        sheet = timed_chain_sheet(self._profile, self._listing, self.chains, metric)
        if self._count == len(self.chains):
            return sheet
        some = f"costliest {len(self.chains):,} of {self._count:,}"
        return replace(sheet, heading=f"{sheet.heading} ({some})")

    def pane(self, key: Steps, metric: str | None) -> Pane:
        """Returns the detail pane for an include or instantiation chain.

        The pane shows the last step that is not in a system header, because the user can change
        that code.
        """
        entries = self._profile.entries
        last = 0
        for index, step in enumerate(key[:-1]):
            if (file := entries.file[step]) and not is_system_path(file):
                last = index
        is_path = entries.view[key[last]] in PATH_VIEWS
        pane = _step_pane(
            self._profile, key, min(last + is_path, len(key) - 1), metric, self._context.finder
        )
        names = [entries.name[step] for step in key]
        if (between := len(names) - 2 * _STEPS_AT_EACH_END) > 1:
            names[_STEPS_AT_EACH_END:-_STEPS_AT_EACH_END] = [f"… {between:,} more steps"]
        pane.facts = [(f"  {'› ' if n else ''}\t{name}", PLAIN) for n, name in enumerate(names)]
        return pane

    def open(self, key: Steps) -> Page | None:
        chain = next((chain for chain in self.chains if chain.steps == key), None)
        label = chain_label(self._profile.entries, chain) if chain else "chain"
        return Page(label, lambda: [_StepTab(self._context, self._profile, key)])


class _StepTab(Tab):
    table_share = 0.4

    def __init__(self, context: TabContext, profile: Profile, steps: Steps) -> None:
        super().__init__("Steps")
        self._context, self._profile, self._steps = context, profile, steps

    def sheet(self, metric: str | None) -> Sheet:
        names = [self._profile.entries.name[step] for step in self._steps]
        return Sheet("each row includes or instantiates the next", names)

    def pane(self, key: int, metric: str | None) -> Pane:
        is_path = self._profile.entries.view[self._steps[key]] in PATH_VIEWS
        step = key + 1 if is_path and key + 1 < len(self._steps) else key
        return _step_pane(self._profile, self._steps, step, metric, self._context.finder)

    def open(self, key: int) -> Page | None:
        return self._context.inside(key_of(self._profile.entries, self._steps[key]))


def _step_pane(
    profile: Profile, steps: Steps, step: int, metric: str | None, finder: SourceFinder
) -> Pane:
    """Returns the detail pane for one step of an include or instantiation chain.

    If the step is a header, the pane shows the `#include` line that names the header. Otherwise the
    pane shows the step's own source code.
    """
    entries, entry, metric = profile.entries, steps[step], metric or profile.metric
    if entries.view[entry] != "headers" or not step:
        return entry_pane(profile, entry, metric, finder)
    includer = steps[step - 1]
    found = locate(profile, includer, finder)
    stands_for_many = entries.name[entry].startswith(LIBRARY)
    if entries.view[includer] == "lines" or stands_for_many or not isinstance(found, Found):
        return entry_pane(profile, includer, metric, finder)
    pane = Pane(entries.name[includer])
    show_source(pane, profile, includer, found, metric, finder)
    if pane.source and (line := include_line(pane.source.document.lines, entries.name[entry])):
        pane.source.go_to(line)
    elif pane.source and pane.aside:
        pane.caveat = (
            "No #include names the next header in the chain. ctview may show the wrong file."
        )
    elif pane.source:
        pane.caveat = "No #include names the next header in the chain. A macro or -include adds it."
    return pane
