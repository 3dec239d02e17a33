"""The Textual app: it lays out the screen, reads keys, and shows a profile once it is loaded."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path
from threading import Thread
from time import monotonic

from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.containers import Container
from textual.message import Message
from textual.timer import Timer

from ctview.live.pause.suspension import no_pauses
from ctview.load.progress import Progress
from ctview.model.display import printable
from ctview.model.errors import CtviewError
from ctview.record.feed import BuildFeed
from ctview.tui.background import Background
from ctview.tui.browser import Browser
from ctview.tui.footer import SLOW, Footer
from ctview.tui.hand_over import CTRL_BRACKET, pass_keys, suspend_with
from ctview.tui.header import Header
from ctview.tui.help import Help
from ctview.tui.job_control import run_editor, wait_for_foreground
from ctview.tui.keymap import Commands
from ctview.tui.loading import Loading
from ctview.tui.panes.base import Pane
from ctview.tui.widgets.canvas import Canvas
from ctview.tui.widgets.picture import Picture
from ctview.tui.workspace import Start, Workspace

_CANVASES = ("header", "main", "pane", "live", "footer")
_PANE_DELAY = 0.12  # seconds that the cursor must stay on a row before the pane updates
_BATCH_WAIT = 0.01  # seconds that the UI may wait for more results, to redraw less often
_PANE_WIDTH = 70  # columns that the table must leave, for the pane to stand beside it
_PROMPT_PERIOD = 0.1  # seconds between checks whether a recorded command waits for input
_BROWSING = 2.0  # seconds after a key during which the user counts as still browsing
_SHORT = 16  # with fewer lines than this, only the table is shown


class _WorkDone(Message):
    pass


class CtviewApp(App[None], inherit_bindings=False):
    """The full-screen app, which shows a load's progress and then the profile."""

    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { overflow: hidden hidden; }
    #header, #footer { height: 1; }
    #body, #main, #pane { height: 1fr; width: 1fr; }
    """

    def __init__(self, start: Start) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.animation_level = "none"
        self.failure: Exception | None = None
        self.browser: Browser | None = None
        self.background = Background(self._wake)
        self.workspace: Workspace | None = None
        progress = start.task.progress if start.task else Progress()
        self._cover: Picture | None = Loading(progress)  # if set, it fills the screen
        self._canvases = {name: Canvas(name) for name in _CANVASES}
        self._body = Container(self._canvases["main"], self._canvases["pane"], id="body")
        self._typed_ahead: deque[str] = deque()
        self._ticker: Timer | None = None
        self._pane_timer: Timer | None = None
        self._pending_pane_key: Hashable = None
        self._told_to_exit = False
        self._recording = start.feed if isinstance(start.feed, BuildFeed) else None
        self._has_handed_over = self._is_prompt_dismissed = False
        self._last_passed_key = self._last_own_key = -inf
        self.background.run("load", partial(self._open, start), self._browse)
        loading = start.task and not start.task.future.done()
        self.background.collect(0 if loading else 0.1)  # so that the first frame has the table

    @property
    def settled(self) -> bool:
        """Whether the screen shows the result of every key pressed so far."""
        current = self.browser is not None and not self.browser.pane_is_stale
        return current and self.background.idle and not self._typed_ahead

    def compose(self) -> ComposeResult:
        self._arrange_screen()
        yield from (self._canvases["header"], self._body)
        yield from (self._canvases["live"], self._canvases["footer"])

    def on_mount(self) -> None:
        self.post_message(_WorkDone())
        self.call_later(self._update)
        if self._recording:
            self._prompt_timer = self.set_interval(_PROMPT_PERIOD, self._check_for_prompt)

    def exit_soon(self) -> None:
        """Asks the app to exit. It is safe to call in a signal handler."""
        self._told_to_exit = True
        Thread(target=self._wake, daemon=True).start()  # a thread's message wakes the event loop

    def _fatal_error(self) -> None:
        """Keeps an unhandled exception in `failure` and exits, without Textual's crash report.

        That report prints local variables, which could send control characters from an input file
        to the terminal.
        """
        self.failure = self._exception
        self.panic()

    def _wake(self) -> None:
        if self.is_running:
            self.post_message(_WorkDone())

    def _open(self, start: Start) -> Workspace | CtviewError:
        try:
            return Workspace(start, self.background)
        except CtviewError as error:
            return error

    def _browse(self, workspace: Workspace | CtviewError) -> None:
        if isinstance(workspace, CtviewError):
            self.failure = workspace
            return
        workspace.begin()
        self.workspace, self.browser, self._cover = workspace, workspace.browser, None
        self._commands = Commands(workspace, self)
        self._header, self._footer = Header(workspace), Footer(workspace)

    async def on_event(self, event: events.Event) -> None:
        # Handle keys here, in order. If they went to the focused widget, a burst of keys from a
        # slow link could arrive before the change of focus that the first key causes.
        if isinstance(event, events.Key):
            if not (event.character and self._forward_to_command(event.character)):
                self._key(event.character if event.is_printable and event.character else event.key)
        elif isinstance(event, events.Paste):
            if self.browser and self.browser.prompt:
                self.browser.prompt.type(event.text.strip().partition("\n")[0])
                self._update()
            else:
                self._forward_to_command(event.text)
        else:
            await super().on_event(event)

    def on__work_done(self) -> None:
        has_news = self.background.collect()
        if self.workspace and self.workspace.is_sampling and self.background.urgent_for() is None:
            # draw a sample's table and pane together
            has_news |= self.background.collect(_BATCH_WAIT)
        if self.failure or self._told_to_exit:
            self.exit()
        if has_news:
            self._update()

    def on_resize(self) -> None:
        if self._recording and self._recording.child.terminal:
            self._recording.child.terminal.copy_size()
        self.call_later(self._update)

    def on_canvas_touched(self, touch: Canvas.Touched) -> None:
        if self.browser and not self._cover and touch.canvas.id in ("main", "pane"):
            self.browser.in_pane = touch.canvas.id == "pane" and bool(self.browser.pane.source)
            if touch.double:
                self._typed_ahead.append("enter")
        self._update()

    def edit(self, path: Path, line: int) -> None:
        try:
            with no_pauses(), self.suspend():
                problem = run_editor(path, line)
                wait_for_foreground()
        except SuspendNotSupported:
            problem = "ctview cannot suspend itself on this terminal to run an editor."
        if self.browser:
            self.browser.message = problem

    def hand_over_terminal(self) -> None:
        """Connects the user's terminal to the recorded command.

        The app takes the terminal back when the command exits or the user presses Ctrl-].
        """
        if not self._recording or self._recording.child.has_ended:
            if self.browser:
                self.browser.message = "No recorded command is running."
            return
        child, notice = self._recording.child, ""
        if not self._has_handed_over:
            state = "is waiting for input" if child.waits_for_input else "has the terminal"
            notice = f"ctview: {printable(child.name)} {state}; Ctrl-] returns to the tables"
        self._has_handed_over = self._is_prompt_dismissed = True
        with suppress(SuspendNotSupported), self.suspend():
            child.show_output(notice)
            pass_keys(child, CTRL_BRACKET, lambda: self._told_to_exit)
            child.hide_output()

    def _has_new_prompt(self) -> bool:
        """Returns whether the recorded command is at a prompt that the user has not dismissed."""
        is_waiting = self._recording is not None and self._recording.child.waits_for_input
        self._is_prompt_dismissed &= is_waiting
        return is_waiting and not self._is_prompt_dismissed

    def _check_for_prompt(self) -> None:
        # Keys that the app has already read must reach the command before any later ones.
        is_typing = monotonic() < self._last_passed_key + _PROMPT_PERIOD
        is_browsing = monotonic() < self._last_own_key + _BROWSING
        if self._recording and self._recording.finished:
            self._prompt_timer.stop()
        elif self._has_new_prompt() and not (is_typing or is_browsing or self._told_to_exit):
            self.hand_over_terminal()

    def _forward_to_command(self, text: str) -> bool:
        """Sends typed text to the recorded command, and returns whether the text was sent.

        Text is sent only if the command is waiting for input. Nothing is sent once the user has
        begun to navigate ctview's tables. Otherwise a key meant for ctview, such as Enter, could
        answer a prompt that the user has not seen.
        """
        terminal = self._recording.child.terminal if self._recording else None
        is_typing = monotonic() < self._last_passed_key + _PROMPT_PERIOD
        if not terminal or self._has_handed_over or self._last_own_key > -inf:
            return False
        if not (is_typing or self._has_new_prompt()):
            return False
        terminal.type(text.encode(errors="replace"))
        self._last_passed_key = monotonic()
        return True

    def _key(self, key: str) -> None:
        self._last_own_key = monotonic()
        if key == "ctrl+c" or (key == "q" and not self.browser):
            self._quit()
        elif key == "ctrl+z":
            self._suspend_job()
        else:
            self._typed_ahead.append(key)
            self._update()

    def _suspend_job(self) -> None:
        with suppress(SuspendNotSupported), self.suspend():
            suspend_with(self._recording.child if self._recording else None)

    def _quit(self) -> None:
        if self._recording and not self._recording.finished:
            self._recording.interrupt()
        self.exit()

    def _press(self, key: str, browser: Browser) -> None:
        if self._cover:
            self._cover = self._cover if self._cover.press(key) else None
        elif key == "q" and not browser.prompt:
            if self.workspace and self.workspace.running_build:
                browser.confirm("Stop the recording and quit?", self._quit)
            else:
                self.exit()
        elif key == "?" and not browser.prompt:
            self._cover = Help(browser.tab.table.shown.sheet)
        else:
            self._commands.press(key)

    def _update(self) -> None:
        # A key waits briefly for the result of the one before it, as it would on a fast machine.
        while self._typed_ahead and (self.background.urgent_for() or SLOW) >= SLOW:
            key = self._typed_ahead.popleft()
            if self.browser:
                self._press(key, self.browser)
        self._arrange_screen()
        if (
            self.browser
            and self.browser.pane_is_stale
            and self.browser.pane_key != self._pending_pane_key
        ):
            self._schedule_pane(self.browser)
        busy = self.background.busy_for() is not None
        if busy and not self._ticker:
            self._ticker = self.set_interval(0.1, self._update)
        elif self._ticker and not busy:
            self._ticker.stop()
            self._ticker = None

    def _schedule_pane(self, browser: Browser) -> None:
        def follow() -> None:
            self._pending_pane_key = None
            if self.background.urgent_for() is None:
                browser.with_pane()
                self._pending_pane_key = browser.pane_key
            self._update()

        self._pending_pane_key = browser.pane_key
        if self._pane_timer:
            self._pane_timer.stop()
        self._pane_timer = self.set_timer(_PANE_DELAY, follow)

    def _arrange_screen(self) -> None:
        header, main, pane, live, footer = self._canvases.values()
        browser, (width, height) = self.browser, self.size
        browsing = browser is not None and self._cover is None
        header.display = footer.display = browsing
        if browser is None or self.workspace is None or self._cover:
            main.display, pane.display, live.display = True, False, False
            main.styles.height = main.styles.width = "1fr"
            main.show(self._cover or Picture())
            return
        tab, short = browser.tab, height < _SHORT
        rows = len(tab.table.shown.sheet.names)
        pane_only = browser.full or (short and (browser.in_pane or (tab.has_chart and rows == 1)))
        has_pane = not short and (tab.is_table or browser.in_pane)
        main.display, pane.display = not pane_only, pane_only or has_pane
        table_width = max(width // 2, tab.table.width_wanted())
        beside = width - table_width >= _PANE_WIDTH and not tab.has_chart and tab.table_share < 0.7
        main.styles.width = table_width if beside and pane.display else "1fr"
        if self._body.layout.name != (layout := "horizontal" if beside else "vertical"):
            self._body.styles.layout = layout
        header.styles.height = top = len(self._header.lines(width, compact=short or browser.full))
        # Show the live chart if a report is also open, or otherwise only on a tall screen.
        chart = self.workspace.live_chart
        room = height >= (20 if self.workspace.report else 40)
        has_own_chart = tab.has_chart or not (tab.is_table or self.workspace.report)
        live.display = bool(chart and room and not has_own_chart and not browser.full)
        live.styles.height = bottom = max(8, height // 4) if live.display else 0
        pane.display = pane.display and (
            beside or browser.in_pane or height - bottom >= _SHORT + 3 or not bottom
        )
        table_lines = tab.table_lines(height - top - bottom - 1, in_pane=browser.in_pane)
        main.styles.height = "1fr" if beside or not pane.display else table_lines
        tab.take_pane(Pane() if pane.display else browser.pane)
        tab.table.focused = not browser.in_pane
        browser.pane.focused, browser.pane.full = browser.in_pane, browser.full
        pictures = self._header, tab.table, browser.pane, chart or Picture(), self._footer
        for canvas, picture in zip(self._canvases.values(), pictures, strict=True):
            canvas.show(picture)
