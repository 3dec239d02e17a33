"""Draws the README's pictures with the real app: python docs/pictures/make.py [report|live]"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.terminal_theme import MONOKAI

from ctview.load.files import load
from ctview.load.task import LoadTask
from ctview.record.attach import attach
from ctview.tui.app import CtviewApp
from ctview.tui.workspace import Start

HERE = Path(__file__).resolve().parent
SAMPLES = HERE.parent.parent / "samples"


async def draw(name: str, title: str, start: Start, size: tuple[int, int], seconds: float) -> None:
    app = CtviewApp(start)
    app.ansi_theme_dark = MONOKAI
    async with app.run_test(size=size) as pilot:
        await pilot.pause(seconds)
        picture = app.export_screenshot(title=title, simplify=True)
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # nothing is fetched
    picture = picture.replace("Fira Code", "Menlo, DejaVu Sans Mono")
    (HERE / name).write_text(picture.replace("<text ", '<text xml:space="preserve" '))


async def report() -> None:
    os.chdir(SAMPLES / "gcc")
    start = Start(LoadTask(lambda _: load(["logstat.ctv"])), view="summary")
    await draw("report.svg", "ctview demo", start, (124, 40), 3)


async def live() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "phases")
        subprocess.run(["cc", "-O1", "-g", SAMPLES / "pidstat/phases.c", "-o", program], check=True)
        with subprocess.Popen([program], stdout=subprocess.DEVNULL) as process:
            feed = attach(process.pid, 0.4)
            await draw("live.svg", f"ctview {process.pid}", Start(feed=feed), (124, 32), 33)
            feed.stop()
            process.kill()


PICTURES = {"report": report, "live": live}
for name in sys.argv[1:] or PICTURES:
    asyncio.run(PICTURES[name]())
