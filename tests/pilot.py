"""The app under Textual's pilot."""

import time
from contextlib import asynccontextmanager
from unittest.mock import patch

from textual import events

from ctview.load.files import load
from ctview.load.task import LoadTask
from ctview.model.profile import Profile
from ctview.tui.app import CtviewApp
from ctview.tui.tabs.base import TAB_KEYS
from ctview.tui.widgets.canvas import Canvas
from ctview.tui.workspace import Start


class Session:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    async def settle(self):
        """Waits until the screen shows the result of every key, in the pane too."""
        await self._wait(lambda: self.app.settled)

    async def press(self, *keys):
        """Does as `Pilot.press`, but waits for the app's state and not for the CPU to be idle."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
            await self._wait(lambda: self.app.background.urgent_for() is None)
        await self.settle()

    async def _wait(self, is_ready):
        deadline = time.monotonic() + 30
        await self.pilot.pause(0)  # handles the messages so far, and then lays out and draws
        while not (is_ready() and self._is_drawn()):
            assert time.monotonic() < deadline, self.text()
            await self.pilot.pause(0 if is_ready() else 0.003)

    def _is_drawn(self):
        """Returns whether Textual has no message to handle and no layout to redo."""
        widgets = self.app.screen.walk_children(with_self=True)
        return not self.app.message_queue_size and not any(
            widget.message_queue_size or widget._layout_required for widget in widgets
        )

    def lines(self, part):
        canvas = self.app.query_one(f"#{part}", Canvas)
        rows = range(canvas.size.height) if canvas.display else ()
        return [canvas.render_line(y).text.rstrip() for y in rows]

    def text(self, *parts):
        parts = parts or ("header", "main", "pane", "live", "footer")
        return "\n".join(line for part in parts for line in self.lines(part))

    @property
    def names(self):
        shown = self.app.browser.tab.table.shown
        return [shown.sheet.names[row] for row in shown.order]

    @property
    def current(self):
        return self.names[self.app.browser.tab.table.cursor.index]

    async def choose(self, title):
        """Presses a table's number until the table is in sight."""
        page = self.app.browser.page
        place = page.place_of(title)
        (number,) = (number for number, group in enumerate(page.groups) if place in group)
        while page.tab.title != title:
            await self.press(TAB_KEYS[number])


@asynccontextmanager
async def opened(what, size=(80, 24), **settings):
    task = LoadTask(lambda _: what if isinstance(what, Profile) else load([str(what)]))
    app = CtviewApp(Start(task if what else None, **settings))
    with patch("ctview.tui.app._PANE_DELAY", 0.01):  # the tests in a terminal keep the real one
        async with app.run_test(size=size) as pilot:
            session = Session(app, pilot)
            await session.settle()
            yield session
