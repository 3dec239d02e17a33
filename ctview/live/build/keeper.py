"""The keeper: a helper process between ctview and a recorded command, which can outlive ctview.

It is the command's parent and a child subreaper, so all of the command's descendants stay below it.
When output is captured, it is also the session leader of the command's pseudo-terminal, as a shell
would be. It buffers the output while ctview's interface is on the screen, and prints it even if
ctview is killed.
"""

from __future__ import annotations

import ctypes
import fcntl
import gc
import marshal
import os
import re
import resource
import select
import signal
import socket
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from ctview.live.build.captured_output import Backlog
from ctview.live.build.launch import CannotStart, SignalState, start_held
from ctview.live.build.pseudo_terminal import PseudoTerminal
from ctview.live.new_processes import KEEPER_NAME

# Requests from ctview. Each one except DISCARD gets one reply.
REAP, SHOW, HIDE, FINISH, DISCARD = "reap", "show", "hide", "finish", "discard"
LONGEST_MESSAGE = 4096

_PRCTL = ctypes.CDLL(None).prctl
_SET_NAME, _SET_CHILD_SUBREAPER = 15, 36
_OUTPUT_MODES = 1  # in the result of tcgetattr
_ADDS_RETURNS = termios.OPOST | termios.ONLCR
_MOST_UNSENT = 16 << 20  # bytes of output to keep for ctview while it is suspended
# Undoes the terminal modes of ctview's interface: keyboard protocol, alternate screen, mouse and
# other reports, and hidden cursor.
_RESET_SCREEN = b"\x1b[<u\x1b[?1049l\x1b[?1000;1003;1004;1006;1015;2004;2048l\x1b[?7;25h\x1b[m"
# Escape sequences that query the terminal: status, cursor position, attributes, modes and colours.
_QUERIES = re.compile(rb"\x1b(?:\[(?:\??\d+n|[>=]?0?c|\??\d+\$p|\?u)|\][\d;]+\?(?:\x07|\x1b\\))")


def keep(
    channel: socket.socket,
    command: Sequence[str],
    environment: Mapping[str, str],
    signals: SignalState,
    stdout: int,
    terminal: PseudoTerminal | None,
    copy: int,
) -> NoReturn:
    """Starts the command, and then serves ctview's requests on `channel`.

    This is the main function of ctview's helper process. Call it in a fresh fork of ctview. The
    helper first sends the command's PID on `channel`, or a negated errno on failure. `copy` is a
    pipe through which ctview gets a copy of the command's output.
    """

    def prepare() -> None:
        if terminal:
            terminal.take_over()
        os.dup2(stdout, 1)
        signals.restore()

    try:
        # Collecting ctview's objects would close descriptors that have been reused.
        gc.disable()
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
        signal.signal(signal.SIGCHLD, lambda *_: None)  # if ignored, it would lose exit statuses
        _PRCTL(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        if terminal:
            os.setsid()
            fcntl.ioctl(terminal.slave, termios.TIOCSCTTY, 0)
        try:
            pid = start_held(command, environment, prepare)
        except CannotStart as error:
            channel.send(marshal.dumps(-error.code))
        else:
            _PRCTL(_SET_NAME, KEEPER_NAME.encode())
            needed = [channel.fileno()]
            if terminal:
                needed += [1, copy, terminal.master, terminal.slave, terminal.probe]
            _close_all_but(needed)
            _Keeper(channel, pid, _OutputRelay(terminal, copy) if terminal else None).run()
    finally:
        os._exit(0)


def _close_all_but(needed: list[int]) -> None:
    """Closes every file descriptor that is not in `needed`.

    Otherwise this process would hold the user's pipes open, and their readers would see no end of
    file.
    """
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in needed:
            with suppress(OSError):
                os.close(descriptor)


class _Keeper:
    def __init__(self, channel: socket.socket, pid: int, relay: _OutputRelay | None) -> None:
        self._channel, self._pid, self._relay = channel, pid, relay
        self._is_connected = True
        self._has_ended = self._is_reaped = self._owes_finish_reply = self._is_finished = False
        self._wakeup_reader, wakeup_writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])

    def run(self) -> None:
        relay = self._relay
        self._reply(self._pid)
        while self._is_connected or (relay and not relay.is_done):
            poll = select.poll()
            poll.register(self._wakeup_reader, select.POLLIN)
            if self._is_connected:
                poll.register(self._channel, select.POLLIN)
            if relay:
                relay.register(poll)
            ready = dict(poll.poll(None if self._is_connected else 1000))
            if self._wakeup_reader in ready:
                os.read(self._wakeup_reader, 4096)
                self._reap_orphans()
            if self._channel.fileno() in ready:
                self._serve()
            if relay:
                relay.step(ready)
                if self._owes_finish_reply and not relay.backlog:
                    self._owes_finish_reply = False
                    self._reply(None)
                if not (self._is_connected or ready):
                    relay.hang_up_if_abandoned()

    def _reap_orphans(self) -> None:
        """Reaps the command's orphaned descendants that have exited.

        The command itself stays a zombie, so that ctview can read its counters. Once ctview has
        disconnected, the command is reaped too.
        """
        with suppress(ChildProcessError):
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if child.si_pid == self._pid and not self._is_reaped:
                    self._note_end()
                    if self._is_connected:
                        return
                    self._is_reaped = True
                os.waitpid(child.si_pid, 0)

    def _note_end(self) -> None:
        if self._relay and not self._has_ended:
            self._relay.take_back_foreground()
        self._has_ended = True

    def _serve(self) -> None:
        try:
            message = self._channel.recv(LONGEST_MESSAGE)
        except OSError:
            message = b""
        if not message:
            self._continue_without_ctview()
            return
        request, notice = marshal.loads(message)
        if request == REAP:
            self._reply(self._reap())
        elif self._relay and request == DISCARD:
            self._relay.backlog = Backlog()
        elif self._relay:
            self._relay.is_shown = request != HIDE
            self._relay.read_all()
            self._relay.backlog.insert_before_prompt(notice)
            if request == FINISH:
                self._owes_finish_reply = self._is_finished = True
            else:
                self._reply(None)

    def _reap(self) -> tuple[int, int, int, float, int]:
        """Reaps the command.

        Returns its wait status, minor and major faults, CPU time and peak RSS.

        The usage includes all orphaned descendants that have been reaped.
        """
        _, status = os.waitpid(self._pid, 0)
        self._is_reaped = True
        self._note_end()
        self._reap_orphans()
        if self._relay:
            self._relay.read_all()
            self._relay.send_whole_copy()
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = used.ru_utime + used.ru_stime
        return status, used.ru_minflt, used.ru_majflt, cpu, 1024 * used.ru_maxrss

    def _continue_without_ctview(self) -> None:
        self._is_connected = False
        self._reap_orphans()
        if not self._is_reaped:
            with suppress(PermissionError):
                # It may still be stopped at its first instruction.
                os.kill(self._pid, signal.SIGCONT)
        if self._relay and not self._is_finished:
            self._relay.take_over_from_killed_ctview(None if self._is_reaped else self._pid)

    def _reply(self, value: int | tuple[float, ...] | None) -> None:
        with suppress(OSError):
            self._channel.send(marshal.dumps(value))


class _OutputRelay:
    """Copies the command's output from its pseudo-terminal to the user's terminal and to ctview."""

    def __init__(self, terminal: PseudoTerminal, copy: int) -> None:
        self.backlog, self.is_shown = Backlog(), False
        self._terminal, self._has_writers = terminal, True
        self._copy: int | None = copy
        self._unsent = bytearray()
        os.set_blocking(copy, False)

    @property
    def is_done(self) -> bool:
        return not (self._has_writers or self.backlog)

    def register(self, poll: select.poll) -> None:
        # A slow terminal blocks the command, as it normally would.
        if self.is_shown and self.backlog:
            poll.register(1, select.POLLOUT)
        elif self._has_writers:
            poll.register(self._terminal.master, select.POLLIN)
        if self._unsent and self._copy is not None:
            poll.register(self._copy, select.POLLOUT)

    def step(self, ready: Mapping[int, int]) -> None:
        if self._terminal.master in ready:
            self.read_all()
        if 1 in ready and self.is_shown:
            data = self.backlog.take()
            # Drop terminal queries if the command has gone, or the replies would reach the user's
            # shell.
            _print(data if self._has_writers else _QUERIES.sub(b"", data))
        if self._copy in ready:
            self._send_copy()

    def read_all(self) -> None:
        """Reads pending output from the pseudo-terminal into the buffers.

        The number of reads is limited, because a daemon may go on writing for ever.
        """
        for _ in range(64):
            try:
                data = os.read(self._terminal.master, 1 << 16)
            except BlockingIOError:
                return
            except OSError:  # every process has closed the terminal
                data = b""
            if not data:
                self._has_writers = False
                return
            self.backlog.add(data)
            if self._copy is not None:
                self._unsent += data
                del self._unsent[:-_MOST_UNSENT]

    def send_whole_copy(self) -> None:
        """Sends ctview the rest of the command's output through a pipe, and closes the pipe.

        This may block, but cannot deadlock. One thread of ctview waits for this helper process to
        reply, while another thread keeps reading the pipe.
        """
        while self._unsent and self._copy is not None:
            poll = select.poll()
            poll.register(self._copy, select.POLLOUT)
            poll.poll()
            self._send_copy()
        self._end_copy()

    def take_back_foreground(self) -> None:
        """Moves this helper process to the pseudo-terminal's foreground once the command has ended.

        A shell does the same. Otherwise, any processes that the command left running would get
        SIGHUP.
        """
        with suppress(OSError):
            os.tcsetpgrp(self._terminal.slave, os.getpid())
        self._terminal.close(keep_master=True)
        self.read_all()

    def take_over_from_killed_ctview(self, running_pid: int | None) -> None:
        if not self.is_shown:
            _print(_RESET_SCREEN)
        if running_pid:
            _print(b"\r\nctview has ended; process %d runs on, without input\r\n" % running_pid)
        self.is_shown = True
        self._end_copy()
        self._terminal.signal_foreground(signal.SIGCONT)  # it may have been suspended with ctview

    def hang_up_if_abandoned(self) -> None:
        """Sends SIGHUP to the command if it waits for input that can never come.

        That is the case once ctview and the user's terminal are both gone. Closing the
        pseudo-terminal instead would give the command an end of file, which a prompt may take as
        "yes".
        """
        terminal = self._terminal
        if not os.isatty(1) and terminal.is_awaited(os.getpid()):
            terminal.signal_foreground(signal.SIGHUP)

    def _send_copy(self) -> None:
        try:
            if self._copy is not None:
                del self._unsent[: os.write(self._copy, self._unsent[: 1 << 16])]
        except BlockingIOError:
            pass
        except OSError:
            self._end_copy()

    def _end_copy(self) -> None:
        if self._copy is not None:
            os.close(self._copy)
        self._copy, self._unsent = None, bytearray()


def _print(data: bytes) -> None:
    """Writes to the user's terminal, if it is still there."""
    try:
        modes = termios.tcgetattr(1)[_OUTPUT_MODES]
    except termios.error:
        return
    if modes & _ADDS_RETURNS == _ADDS_RETURNS:
        # Otherwise both terminals would add a carriage return.
        data = data.replace(b"\r\n", b"\n")
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:
            select.select([], [1], [])
        except OSError:
            return
