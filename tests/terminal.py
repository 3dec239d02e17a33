"""A real terminal for tests: a tmux server of its own, with one window."""

import os
import shlex
import subprocess
import sys
import tempfile
import time

from tests.support import ROOT, need_tool

CTVIEW = f"{shlex.quote(sys.executable)} -m ctview"


class Terminal:
    def __init__(self, command, size=(80, 24), cwd=ROOT, env=None):
        self._folder = tempfile.TemporaryDirectory()
        self._tmux = [need_tool("tmux"), "-u", "-f", os.devnull, "-S", f"{self._folder.name}/s"]
        script = f'{command}; echo "[exit $?]"; exec sleep 600'
        settings = {k: v for k, v in os.environ.items() if k not in ("TMUX", "NO_COLOR", "LC_ALL")}
        window = ["-x", str(size[0]), "-y", str(size[1]), "-c", str(cwd), "bash", "-c", script]
        options = ["start", ";", "set", "-s", "escape-time", "0", ";", "set", "-g", "status", "off"]
        subprocess.run(
            [*self._tmux, *options, ";", "new-session", "-d", *window],
            check=True,
            env={**settings, "LANG": "C.UTF-8", **(env or {})},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        subprocess.run([*self._tmux, "kill-server"], capture_output=True)
        self._folder.cleanup()

    def tmux(self, *words):
        done = subprocess.run([*self._tmux, *words], check=True, capture_output=True)
        return done.stdout.decode(errors="replace")

    def press(self, *keys):
        for key in keys:
            self.tmux("send-keys", key)
            if key == "Escape":
                time.sleep(0.2)  # or it and the next key would read as one sequence

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def screen(self, colours=False):
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if colours else []))

    def wait(self, *wanted, seconds=30):
        """The screen, once it holds each text and passes each test."""
        deadline = time.monotonic() + seconds
        while True:
            screen = self.screen()
            if all(want(screen) if callable(want) else want in screen for want in wanted):
                return screen
            assert time.monotonic() < deadline, f"waited for {wanted}, and saw:\n{screen}"
            time.sleep(0.05)
