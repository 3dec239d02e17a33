import os
import shutil

from ctview.cli.diff_remarks import RemarkDiff
from ctview.cli.options import Options
from ctview.load.files import load
from tests.pilot import opened
from tests.support import ROOT

SAMPLE = ROOT / "samples" / "vectorize"


async def test_the_hot_loop_is_first_and_explained():
    async with opened(SAMPLE, view="remarks") as app:
        assert "smooth.c:21" in app.lines("main")[1]
        assert "restrict" in app.text("pane")
        shown = len(app.names)
        await app.press("x")
        assert len(app.names) > shown
        await app.press("x", "/", *"function:peak", "enter")
        assert app.names == ["couldn't vectorize loop: control flow in loop."]


async def test_a_function_opens_into_its_loops_and_inlining():
    async with opened(SAMPLE, view="functions") as app:
        await app.press("enter")
        await app.choose("Inlined here")
        assert app.names == ["mix"]
        await app.choose("Loops")
        assert app.current.startswith("not vectorized: ")


async def test_remarks_unfold_in_the_source():
    async with opened(SAMPLE / "remarks.txt") as app:
        await app.press("v", "n", "n")
        assert "▶21 ✗" in app.text("pane")
        assert "Inlining mix" not in app.text("pane")
        await app.press("r")
        lines = app.lines("pane")
        under = lines[next(n for n, line in enumerate(lines) if "float value" in line) :]
        assert "✓ Inlining mix" in "".join(under[1:4])
        await app.press("down")
        assert app.app.browser.pane.source.line == 21
        await app.press("r")
        assert "Inlining mix" not in app.text("pane")
        assert "▶21 ✗" in app.text("pane")


async def test_newer_source_gets_a_caveat(tmp_path):
    for name in ("smooth.c", "remarks.txt"):
        shutil.copy(SAMPLE / name, tmp_path)
    os.utime(tmp_path / "remarks.txt", (1e9, 1e9))
    async with opened(tmp_path / "remarks.txt") as app:
        assert "smooth.c is newer than the report" in app.text("pane")
        await app.choose("By function")
        assert sorted(app.names) == ["add_noise", "main", "peak", "smooth"]


async def test_a_diff_of_remarks(tmp_path):
    texts = {"old": "missed: couldn't vectorize loop", "new": "optimized: loop vectorized"}
    for name, text in texts.items():
        (tmp_path / name).write_text(f"a.c:3:5: {text}\n")
    paths = [str(tmp_path / name) for name in texts]
    profiles = [load([path]) for path in paths]
    comparison = RemarkDiff(paths, profiles, Options()).comparison(None)
    async with opened(profiles[0], comparison=lambda: comparison) as app:
        assert app.names == ["loop: not vectorized → vectorized"]
        assert "1 gained" in app.text("header")
        assert "Old, at a.c:3: not vectorized" in app.text("pane")
