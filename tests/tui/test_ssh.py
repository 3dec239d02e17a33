"""ctview through a real OpenSSH server on loopback, with keys made for the test."""

import getpass
import os
import re
import shlex
import socket
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import ROOT, gcc_report, need_tool, sample
from tests.terminal import CTVIEW, Terminal
from tests.tui.test_live import busy  # noqa: F401 (a fixture)

pytestmark = [
    pytest.mark.real_tools,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Debian's OpenSSH server"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """(the server's process, the client's command)"""
    folder = tmp_path_factory.mktemp("ssh")
    sshd = need_tool("/usr/sbin/sshd")
    for key in ("host", "user"):
        make = [need_tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
        subprocess.run(make, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nUsePAM no\n"
        "KbdInteractiveAuthentication no\nDisableForwarding yes\nPermitUserRC no\n"
    )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    start = [sshd, "-D", "-e", "-f", folder / "config"]
    with subprocess.Popen(start, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "listening" in process.stderr.readline()
            client = [
                need_tool("ssh"),
                "-tt",
                "-F",
                os.devnull,
                "-p",
                str(port),
                "-i",
                f"{folder}/user",
            ]
            client += ["-o", f"UserKnownHostsFile={folder}/known", "-o", "IdentityAgent=none"]
            yield psutil.Process(process.pid), [*client, f"{getpass.getuser()}@127.0.0.1"]
        finally:
            process.terminate()


class Remote(Terminal):
    """A terminal that also counts the bytes that reach it."""

    def __init__(self, server, arguments, tmp_path):
        remote = f"cd {shlex.quote(str(ROOT))} && LANG=C.UTF-8 exec {CTVIEW} {arguments}"
        super().__init__(shlex.join([*server[1], remote]))
        self._log = tmp_path / "received"
        self._log.touch()
        self.tmux("pipe-pane", f"cat >> {self._log}")

    def received(self):
        return self._log.read_bytes()

    def quiet(self):
        """How many bytes have come, once no more do."""
        while True:
            before = len(self.received())
            time.sleep(0.7)
            if len(self.received()) == before:
                return before


def test_open_sort_drill_attach_resize_quit(server, busy, tmp_path):  # noqa: F811
    with Remote(server, f"{sample('gcc')} --view passes", tmp_path) as terminal:
        terminal.wait("wall ▼")
        terminal.press("s")
        terminal.wait("memory ▼")
        terminal.press("Enter")
        terminal.wait("Passes › template instantiation", "parse.cpp")
        terminal.press("a")
        terminal.wait("Attach to:")
        terminal.type(f"{busy.pid} busy")
        terminal.wait(": 1 of ")
        terminal.press("Enter")
        terminal.wait("Minor faults/s")
        terminal.tmux("resize-window", "-x", "40", "-y", "10")
        terminal.wait(lambda screen: "q quit" in screen.splitlines()[9])
        terminal.tmux("resize-window", "-x", "160", "-y", "50")
        terminal.wait(lambda screen: "q quit" in "".join(screen.splitlines()[49:]), "RSS")
        terminal.press("q")
        terminal.wait("[exit 0]")


def test_bytes_for_a_cursor_key_for_the_pane_and_for_nothing(server, tmp_path):
    with Remote(server, "demo gprof --view functions", tmp_path) as terminal:
        terminal.wait("▶")
        start = terminal.quiet()
        time.sleep(2)
        assert len(terminal.received()) == start
        terminal.press("j")
        terminal.wait("─ blur")
        terminal.quiet()
        table, rule, pane = terminal.received()[start:].partition("─".encode())
        assert b"blur" in table
        assert len(table) < 1500
        assert 0 < len(rule + pane) < 6000


def test_a_held_key_draws_no_pane_and_leaves_no_backlog(server, tmp_path):
    (tmp_path / "r").write_text(gcc_report({f"pass {n:04}": 30 - n / 100 for n in range(2500)}))
    with Remote(server, tmp_path / "r", tmp_path) as terminal:
        terminal.wait("─ pass 0000")
        start = terminal.quiet()
        terminal.type("j" * 2000)
        terminal.wait("─ pass 2000")
        sent = terminal.received()[start:]
        assert len(re.findall(rb"wall \d", sent)) < 10  # panes
        assert len(sent) < 2000 * 200  # a scrolled table is 2 kB, so most were never sent


def test_the_live_pane_is_frugal_and_a_dropped_connection_leaves_nothing(server, busy, tmp_path):  # noqa: F811
    with Remote(server, busy.pid, tmp_path) as terminal:
        terminal.wait("Minor faults/s", "! ")
        start, began = len(terminal.received()), time.monotonic()
        time.sleep(5)
        assert 0 < (len(terminal.received()) - start) / (time.monotonic() - began) < 4000
        remote = server[0].children(recursive=True)
        assert any("ctview" in process.cmdline() for process in remote)
        shell = psutil.Process(int(terminal.tmux("display", "-p", "#{pane_pid}")))
        shell.children()[0].kill()
        _, left = psutil.wait_procs(remote, timeout=10)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
    assert busy.poll() is None
