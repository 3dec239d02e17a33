"""Measures the page of a profile: its size, and how soon it can be used in Chromium.

python -m benchmarks.page PATH... [--screenshots FOLDER] [--width PIXELS]
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.browser import Browser, chromium
from benchmarks.measure import CTVIEW, run, verdict

ROUNDS = 3


def seconds_to_use(browser: Browser, page: Path, tab: str) -> float:
    """From asking for the file until a click on the tab has been painted."""
    browser.call("Page.navigate", url="about:blank")
    start = time.perf_counter()
    browser.open(page)
    browser.click("nav a", tab)
    assert browser.texts("nav a[aria-current]") == [tab]
    return time.perf_counter() - start


def seconds_to_sort(browser: Browser) -> float:
    label, start = browser.texts("th button")[-1], time.perf_counter()
    browser.click("th button", label)
    assert browser.texts("th[aria-sort]") == [label]
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--screenshots", type=Path)
    parser.add_argument("--width", type=int, default=1280)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        seconds, _ = run([*CTVIEW, "export", *arguments.paths, "--to", "html", "-o", page])
        print(f"export: {seconds:.1f} s")
        verdict("size", page.stat().st_size / 1e6, " MB", most=5)
        with chromium() as browser:
            browser.resize(arguments.width, 800)
            browser.open(page)
            times = {}
            for tab in browser.texts("nav a"):
                times[tab] = median(seconds_to_use(browser, page, tab) for _ in range(ROUNDS))
                for scheme in ("light", "dark") if arguments.screenshots else ():
                    browser.set_scheme(scheme)
                    browser.screenshot(arguments.screenshots / f"{tab} {scheme}.png")
                sorting = (
                    browser.texts("th button") and f", sorted in {seconds_to_sort(browser):.2f} s"
                )
                print(f"{tab}: usable after {times[tab]:.2f} s{sorting or ''}", flush=True)
        verdict("the slowest tab", max(times.values()), " s", most=2)


if __name__ == "__main__":
    main()
