"""The recorded command's own terminal, the keeper that holds it, and the question about pauses."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ctview.live import procfs
from ctview.live.build import captured_output
from ctview.live.build.captured_output import Backlog
from ctview.load.files import load
from tests.live.watched import compiled, until
from tests.record.runs import NO_PERF_EVENTS, QUESTION, RECORD, TABLES, OnTerminal
from tests.support import ROOT, ctview, ctview_json, need_tool, unavailable
from tests.terminal import CTVIEW, Terminal

pytestmark = pytest.mark.real_tools

COUNT_ONLY = [*RECORD, "--no-lines", "--"]
ASK = 'printf "Overwrite? [Y/n] "; read answer; echo "<$answer>" >answer'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("setsid")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    os.mkfifo("gate")
    return tmp_path


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    return str(compiled(ROOT / "tests/record/programs/fragile.c", tmp_path_factory.mktemp("bin")))


def open_gate():
    Path("gate").write_text("\n")


def processes(terminal):
    """Returns ctview, the keeper and the command."""
    return procfs.descendants(procfs.stat(terminal.shell.pid))[:3]


def written(name):
    return lambda: Path(name).exists() and Path(name).read_text().endswith("\n")


@pytest.mark.parametrize("way", ["poll", "select", "epoll"])
def test_a_prompt_that_does_not_block_in_read_is_shown(fragile, way):
    with OnTerminal([*COUNT_ONLY, fragile, "ask", way]) as terminal:
        terminal.wait(b"Which one?")
        terminal.type(b"mine\r")
        terminal.quit_when_finished()
    assert b"ctview: fragile is waiting for input; Ctrl-]" in terminal.printed
    assert terminal.commands_output == b"Which one?\r\nmine\r\nchose mine\r\n[status 0]\r\n"


def test_a_password_from_dev_tty_is_not_echoed():
    code = "import getpass; print(len(getpass.getpass()))"
    with OnTerminal([*COUNT_ONLY, sys.executable, "-c", code]) as terminal:
        terminal.wait(b"Password: ")
        terminal.type(b"hunter2\r")
        terminal.quit_when_finished()
    assert terminal.commands_output == b"Password: \r\n7\r\n[status 0]\r\n"
    assert b"hunter2" not in terminal.received


def test_a_line_typed_ahead_reaches_the_command():
    with OnTerminal([*COUNT_ONLY, "sh", "-c", ASK]) as terminal:
        terminal.type(b"n\r")
        terminal.quit_when_finished()
    assert Path("answer").read_text() == "<n>\n"


def test_keys_for_the_tables_and_late_reports_do_not_answer_a_prompt():
    with OnTerminal([*COUNT_ONLY, "sh", "-c", f"read go <gate; {ASK}"]) as terminal:
        terminal.wait_for_tables(b"recording sh")
        terminal.type(b"?")
        terminal.wait_for_tables(b"Esc closes this help")
        open_gate()
        terminal.type(b"\r")
        terminal.wait(b"Overwrite?")
        terminal.type(b"\x1b[?2026;2$y\x1b[Ino\r")
        terminal.quit_when_finished()
    assert Path("answer").read_text() == "<no>\n"


def test_a_prompt_can_be_left_for_the_tables_and_answered_later():
    with Terminal(f"{CTVIEW} record --no-lines -- sh -c '{ASK}'", cwd=".") as terminal:
        terminal.wait("Ctrl-] returns to the tables", "Overwrite? [Y/n]")
        terminal.press("C-]")
        terminal.wait("sh waits for input; press t to give it the terminal")
        terminal.press("b")
        terminal.wait("what the command printed", "Overwrite? [Y/n]")
        terminal.press("t")
        terminal.wait("Ctrl-] returns to the tables")
        terminal.press("n", "Enter")
        terminal.wait("sh exited with 0")
    assert Path("answer").read_text() == "<n>\n"


def test_the_command_sees_a_new_size():
    with OnTerminal([*COUNT_ONLY, "sh", "-c", f"stty size; {ASK}; stty size"]) as terminal:
        terminal.wait(b"Overwrite?")
        terminal.resize(40, 120)
        command = processes(terminal)[2]
        with open(f"/proc/{command.pid}/fd/0") as its_terminal:
            until(lambda: os.get_terminal_size(its_terminal.fileno()) == (120, 40))
        terminal.type(b"\r")
        terminal.quit_when_finished()
    assert b"30 100" in terminal.printed and b"40 120" in terminal.printed


def test_ctrl_z_suspends_the_command_with_ctview():
    with Terminal("PS1='ready> ' bash --norc -i", cwd=".") as terminal:
        terminal.type(f"{CTVIEW} record --no-lines sh -c 'echo $$ >pid; read go <gate; {ASK}'\n")
        terminal.wait("recording sh")
        pid = int(Path("pid").read_text())
        terminal.press("C-z")
        terminal.wait("Stopped")
        assert procfs.stat(pid).state == "T"
        terminal.type("clear; fg\n")
        terminal.wait("recording sh")
        open_gate()
        terminal.wait("is waiting for input")
        terminal.press("C-z")
        terminal.wait("Stopped")
        terminal.type("fg\n")
        until(lambda: procfs.stat(pid).state == "S")
        terminal.press("n", "Enter")
        terminal.wait("sh exited with 0")
    assert Path("answer").read_text() == "<n>\n"


def test_a_command_can_ask_a_question_after_ctrl_c():
    script = f"trap '{ASK}; exit 7' INT; while :; do sleep 0.1; done"
    with OnTerminal([*COUNT_ONLY, "sh", "-c", script]) as terminal:
        terminal.wait_for_tables(b"recording sh")
        terminal.type(b"\x03")
        terminal.wait(b"Overwrite?")
        terminal.type(b"n\r")
        terminal.wait(b"[status 7]")
    assert Path("answer").read_text() == "<n>\n"


@pytest.mark.parametrize("is_terminal_closed", [False, True])
def test_the_command_and_its_output_outlive_a_killed_ctview(is_terminal_closed):
    script = "echo before; read go <gate; seq 50000 && echo done >result"
    with OnTerminal([*COUNT_ONLY, "sh", "-c", script]) as terminal:
        terminal.wait_for_tables(b"recording sh")
        recorder, keeper, _ = processes(terminal)
        os.kill(recorder.pid, signal.SIGKILL)
        terminal.wait(b"before")
        if is_terminal_closed:
            terminal.hang_up()
        open_gate()
        if not is_terminal_closed:
            terminal.wait(b"".join(b"%d\r\n" % number for number in range(1, 50001)))
        until(written("result"))
        until(lambda: not (process := procfs.stat(keeper.pid)) or process.has_ended)


def test_an_abandoned_prompt_is_hung_up_and_takes_no_default():
    with OnTerminal([*COUNT_ONLY, "sh", "-c", ASK]) as terminal:
        terminal.wait(b"Overwrite?")
        recorder, _, command = processes(terminal)
        os.kill(recorder.pid, signal.SIGKILL)
        terminal.wait(b"process %d runs on" % command.pid)
    until(lambda: not procfs.stat(command.pid))
    assert not Path("answer").exists()


def test_a_background_process_outlives_the_command_and_ctview():
    script = "(read go <gate; echo late; echo done >result) &"
    with OnTerminal([*COUNT_ONLY, "sh", "-c", script]) as terminal:
        terminal.quit_when_finished()
        open_gate()
        terminal.wait(b"late\r\n")
        until(written("result"))


def test_long_output_takes_no_room_on_the_disk():
    os.mkdir("small")
    mount = 'mount -t tmpfs -o size=256k none small && TMPDIR=$PWD/small exec "$@"'
    around = [need_tool("unshare"), "-rm", "sh", "-c", mount, "sh"]
    if subprocess.run([*around, "true"]).returncode:
        unavailable("cannot mount a small file system")
    script = "seq 300000; head -c 200000 /dev/zero >$TMPDIR/object"
    with OnTerminal([*around, *COUNT_ONLY, "sh", "-c", script]) as terminal:
        terminal.quit_when_finished()
    lines = b"".join(b"%d\r\n" % number for number in range(1, 300001))
    assert terminal.commands_output == lines + b"[status 0]\r\n"


def test_a_backlog_that_outgrows_its_bound_says_how_much_it_dropped(monkeypatch):
    monkeypatch.setattr(captured_output, "_MOST_COMPRESSED", 1 << 19)
    text, backlog = os.urandom(3 << 20), Backlog()
    for start in range(0, len(text), 4096):
        backlog.add(text[start : start + 4096])
    notice, kept = backlog.take(), b""
    while backlog:
        kept += backlog.take()
    assert text.endswith(kept) and len(kept) < 1 << 20
    assert f" {len(text) - len(kept):,} bytes".encode() in notice


def test_the_profile_is_saved_while_the_tables_are_open():
    Path("a.c").write_text("int a;\n")
    with OnTerminal([*RECORD, need_tool("cc"), "-c", "a.c"]) as terminal:
        terminal.wait(Path("ctview.ctv").exists)
        assert TABLES not in terminal.printed and b"[status" not in terminal.received
    assert ctview_json("report", "--json", "ctview.ctv")["exit_status"] == 0


def test_the_profile_is_saved_before_the_work_after_the_build_and_the_old_one_is_kept():
    Path("a.c").write_text("int a;\n")
    ctview("record", "cc", "-c", "a.c")
    earlier = Path("ctview.ctv").read_bytes()
    # Whatever preprocesses the source again has to wait at the gate.
    Path("a.c").write_text('#include "gate"\n')
    with subprocess.Popen([*RECORD, "cc", "-w", "-c", "a.c"], stderr=subprocess.DEVNULL) as process:
        open_gate()
        until(Path("ctview.ctv.old").exists)
        early = ctview_json("report", "--json", "ctview.ctv")
        process.send_signal(signal.SIGINT)
    assert any("saved before ctview had finished" in warning for warning in early["warnings"])
    assert "a.c" in [unit["name"] for unit in early["units"]]
    last = ctview_json("report", "--json", "ctview.ctv")
    assert not any("saved before ctview had finished" in warning for warning in last["warnings"])
    assert Path("ctview.ctv.old").read_bytes() == earlier


@pytest.mark.parametrize(("answer", "is_paused"), [(b"y\r", True), (b"\r", False), (b"\4", False)])
def test_without_perf_events_it_asks_before_the_command_starts(fragile, answer, is_paused):
    with OnTerminal([*NO_PERF_EVENTS, *RECORD, fragile, "spin"]) as terminal:
        terminal.wait(QUESTION)
        assert len(processes(terminal)) == 1
        terminal.type(answer)
        terminal.quit_when_finished()
    assert b"may lose data" in terminal.printed
    assert ("functions" in ctview_json("report", "--json", "ctview.ctv")["views"]) == is_paused


@pytest.mark.parametrize(
    "words", ["--no-pause true", "--pause true", "--no-lines true", "make -v", "sh -c make\t-v"]
)
def test_it_does_not_ask_when_the_answer_would_change_nothing(words):
    with OnTerminal([*NO_PERF_EVENTS, *RECORD, *words.split(" ")]) as terminal:
        terminal.quit_when_finished()
    assert QUESTION not in terminal.printed


def test_off_a_terminal_there_are_counters_and_advice(fragile):
    done = subprocess.run([*NO_PERF_EVENTS, *RECORD, fragile, "spin"], capture_output=True)
    assert b"--pause" in done.stderr
    report = ctview_json("report", "--json", "ctview.ctv")
    assert report["total"]["cpu"] == pytest.approx(0.5, abs=0.05)
    assert "functions" not in report["views"]


@pytest.mark.parametrize(
    "script",
    ["({} spin &) | cat", "(setsid {} spin &) | cat", "(sh -c '{} spin' &) | cat; sleep 0.3"],
)
def test_an_orphan_is_counted_once(fragile, script):
    report = ctview_json("record", "--json", "sh", "-c", script.format(fragile))
    assert report["total"]["cpu"] == pytest.approx(0.51, abs=0.04)
    assert not [warning for warning in report["warnings"] if "not counted" in warning]


def test_a_killed_keeper_leaves_the_command_running_and_its_status_unknown():
    done = ctview("record", "--no-lines", "sh", "-c", "kill -9 $PPID; sleep 0.3; echo done")
    assert (done.returncode, done.stdout) == (2, "done\n")
    assert "exit status of sh is unknown" in done.stderr


def test_the_raised_priority_ends_with_the_build(monkeypatch):
    from ctview.record.finishing import Finisher
    from ctview.record.start import record

    seen = []
    monkeypatch.setattr(Finisher, "finish", lambda *_: seen.append(os.nice(0)))
    assert record([need_tool("make"), "-v"], capture=True).wait_for_exit(30)
    assert seen == [os.nice(0)]


def test_a_question_to_the_terminal_is_not_replayed_after_its_asker_has_ended():
    with OnTerminal([*COUNT_ONLY, "printf", r"before\033[6n\033[cafter\n"]) as terminal:
        terminal.quit_when_finished()
    assert b"beforeafter" in terminal.printed


def test_the_status_names_the_signal():
    done = ctview("record", "--no-lines", "sh", "-c", "kill -SEGV $$")
    assert "sh exited with 139 (Segmentation fault)" in done.stderr


def test_ctrl_c_stops_the_script_that_called_ctview():
    script = '"$@" sh -c "touch started; exec sleep 99"; touch went-on'
    shell = subprocess.Popen(["bash", "-c", script, "bash", *COUNT_ONLY], start_new_session=True)
    until(Path("started").exists)
    os.killpg(shell.pid, signal.SIGINT)
    assert shell.wait() == -signal.SIGINT
    assert Path("ctview.ctv").exists() and not Path("went-on").exists()


def test_a_users_signal_reaches_the_command_and_ends_nothing():
    script = "trap 'exit 7' USR1; touch started; while :; do sleep 0.05; done"
    process = subprocess.Popen([*COUNT_ONLY, "sh", "-c", script])
    until(Path("started").exists)
    process.send_signal(signal.SIGUSR1)
    assert process.wait() == 7


def test_a_closed_input_stays_closed():
    line = ["sh", "-c", '"$@" <&-', "sh", *COUNT_ONLY, "sh", "-c", "test -e /proc/$$/fd/0"]
    assert subprocess.run(line, capture_output=True).returncode == 1


def test_a_tiny_clang_compile_has_its_start_up_in_a_row_of_its_own():
    Path("a.c").write_text("int main(void) { return 0; }\n")
    ctview("record", need_tool("clang-19"), "-c", "a.c")
    profile = load([Path("ctview.ctv")])
    own = profile.entries.costs.own
    for phase in profile.views["phases"]:
        assert not own["cpu"][phase] > own["wall"][phase] + 1e-9
    assert "(start-up and driver)" in profile.entries.name
