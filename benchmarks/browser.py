"""Drives headless Chromium through its DevTools pipe, to test and to time the page."""

import json
import os
import select
import subprocess
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)
_KEYS = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "/": 191}
_KEYS |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
_PATIENCE = 120


class Browser:
    """One tab. `events` holds what Chromium has reported since the page was opened."""

    def __init__(self, process: subprocess.Popen) -> None:
        self._process, self._ids, self._unread, self._session = process, count(1), b"", {}
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(1280, 800)

    def call(self, method: str, **parameters: Any) -> dict[str, Any]:
        number = next(self._ids)
        message = {"id": number, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._read()).get("id") != number:
            pass
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']}")
        return answer["result"]

    def _read(self) -> dict[str, Any]:
        while b"\0" not in self._unread:
            ready = select.select([self._process.stdout], [], [], _PATIENCE)[0]
            if not (data := ready and os.read(self._process.stdout.fileno(), 1 << 20)):
                raise RuntimeError("Chromium does not answer")
            self._unread += data
        text, self._unread = self._unread.split(b"\0", 1)
        self.events.append(json.loads(text))
        return self.events[-1]

    def seen(self, *methods: str) -> list[dict[str, Any]]:
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path: Path, scheme: str = "light") -> None:
        self.set_scheme(scheme)
        self.events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self._read()

    def set_scheme(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def value(self, script: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["result"].get("description"))
        return answer["result"].get("value")

    def painted(self) -> None:
        self.value("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def texts(self, selector: str) -> list[str]:
        """Returns the text of the matching elements that are displayed."""
        return self.value(f"{_displayed(selector)}.map(each => each.textContent)")

    def box(self, selector: str, text: str) -> dict[str, float]:
        """Scrolls to the first displayed element that has just this text, and returns its place."""
        return self.value(
            f"{{ const e = {_displayed(selector)}.find(e => e.textContent === {json.dumps(text)});"
            "e.scrollIntoView({block: 'nearest'}); e.getBoundingClientRect().toJSON() }"
        )

    def click(self, selector: str, text: str) -> None:
        box = self.box(selector, text)
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)
        self.painted()

    def point_at(self, x: float, y: float) -> None:
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        self.painted()

    def touch(self, x: float, y: float) -> None:
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": x, "y": y}])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self.painted()

    def press(self, *keys: str) -> None:
        for key in keys:
            which = {"key": key, "windowsVirtualKeyCode": _KEYS[key]}
            text = {"Enter": "\r", "/": "/"}.get(key, "")
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **which)
            self.call("Input.dispatchKeyEvent", type="keyUp", **which)
            self.painted()

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)
        self.painted()

    def screenshot(self, path: Path) -> None:
        path.write_bytes(b64decode(self.call("Page.captureScreenshot")["data"]))


def _displayed(selector: str) -> str:
    return (
        f"[...document.querySelectorAll({json.dumps(selector)})].filter(e => e.checkVisibility())"
    )


@contextmanager
def chromium(program: str = "chromium") -> Iterator[Browser]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        flags = [*_FLAGS.split(), f"--user-data-dir={folder}"]
        flags += (
            ["--no-sandbox"] if os.geteuid() == 0 else []
        )  # it does not start as root otherwise
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, *flags], **pipes) as process:
            try:
                yield Browser(process)
            finally:
                process.terminate()
