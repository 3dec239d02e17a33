"""The app under Textual's pilot."""

import asyncio
import time
from contextlib import asynccontextmanager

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
        deadline = time.monotonic() + 30
        await self.pilot.pause()
        while not self.app.settled:
            assert time.monotonic() < deadline, self.text()
            await asyncio.sleep(0.01)
        await self.pilot.pause()

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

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
    async with app.run_test(size=size) as pilot:
        session = Session(app, pilot)
        await session.settle()
        yield session
