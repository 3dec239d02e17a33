"""The table beside Textual's DataTable, and the cost of a cursor key as the table grows."""

import asyncio
import random
import time
from collections.abc import Callable
from statistics import median

from textual import events
from textual.app import App, ComposeResult
from textual.widgets import DataTable

from benchmarks.measure import verdict
from ctview.load.task import LoadTask
from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.tui.app import CtviewApp
from ctview.tui.widgets.table import Table
from ctview.tui.workspace import Start


def profile_of(length: int) -> Profile:
    numbers, builder = random.Random(1), ProfileBuilder("benchmark")
    columns = {metric: [numbers.random() for _ in range(length)] for metric in ("wall", "user")}
    unit = builder.add_unit(None, {metric: sum(values) for metric, values in columns.items()})
    builder.add_leaves("passes", unit, [f"pass {n}" for n in range(length)], columns)
    return builder.build()


class Rival(App[None]):
    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.profile = profile

    def compose(self) -> ComposeResult:
        yield DataTable()

    def on_mount(self) -> None:
        table, entries = self.query_one(DataTable), self.profile.entries
        self.keys = table.add_columns("wall", "user", "pass")
        table.add_rows(zip(*entries.costs.own.values(), entries.name, strict=True))
        table.sort(self.keys[0], reverse=True)


async def painted(app: App[None], ready: Callable[[], object] = lambda: True) -> float:
    """The time at which the app is ready and has drawn itself."""
    while not ready():
        await asyncio.sleep(0.001)
    drawn: asyncio.Future[float] = asyncio.Future()
    app.call_after_refresh(lambda: drawn.set_result(time.perf_counter()))
    return await drawn


async def rival_times(profile: Profile) -> tuple[float, float]:
    start, app = time.perf_counter(), Rival(profile)
    async with app.run_test() as pilot:
        opened = await painted(app) - start
        await pilot.pause()
        sorts = []
        for key in (1, 0, 1):
            start = time.perf_counter()
            app.query_one(DataTable).sort(app.keys[key], reverse=True)
            sorts.append(await painted(app) - start)
            await pilot.pause(0.1)
        return opened, median(sorts)


async def ctview_times(profile: Profile) -> tuple[float, float, float]:
    """Seconds to open and to sort, and CPU seconds for a cursor key."""
    start, app = time.perf_counter(), CtviewApp(Start(LoadTask(lambda _: profile)))

    def table() -> Table:
        return app.browser.tab.table if app.browser else Table()

    async with app.run_test() as pilot:
        opened = await painted(app, lambda: len(table().shown.order)) - start
        await pilot.pause(0.5)
        sorts = []
        for _ in range(3):
            before, start = table().shown, time.perf_counter()
            app.post_message(events.Key("S", "S"))
            sorts.append(await painted(app, lambda b=before: table().shown is not b) - start)
            await pilot.pause(0.5)
        start = time.process_time()
        for index in range(1, 91):
            app.post_message(events.Key("down", None))
            await painted(app, lambda index=index: table().cursor.index == index)
        return opened, median(sorts), (time.process_time() - start) / 90


async def main() -> None:
    large = profile_of(100_000)
    small_key = (await ctview_times(profile_of(100)))[2]
    opened, sort, _ = await ctview_times(large)
    huge_key = (await ctview_times(profile_of(1_000_000)))[2]
    rival_opened, rival_sort = await rival_times(large)
    print(f"open: {opened:.3f} s against {rival_opened:.3f} s")
    print(f"sort: {sort:.3f} s against {rival_sort:.3f} s")
    print(f"key: {small_key * 1e3:.2f} ms at 100 rows, {huge_key * 1e3:.2f} ms at 1,000,000")
    verdict("opening 100,000 rows", rival_opened / opened, "x faster", least=20)
    verdict("sorting 100,000 rows", rival_sort / sort, "x faster", least=20)
    verdict("a key at 1,000,000 rows", huge_key / small_key, "x", most=1.1)


if __name__ == "__main__":
    asyncio.run(main())
