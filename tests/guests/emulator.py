"""Runs a shell script in an emulated guest that has one CPU and no network."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.guests.images import tool

MACHINES = {
    "amd64": ("qemu-system-x86_64", "q35", "Nehalem", "ttyS0"),
    # It has pointer authentication, with a cipher that is quick to emulate.
    "arm64": ("qemu-system-aarch64", "virt", "max,pauth-impdef=on,sve=off", "ttyAMA0"),
}
_PADDING = 1 << 16  # bytes after the script, where the kernel looks for a table of partitions


class Outcome(NamedTuple):
    console: str
    problem: str | None  # None if the script ran to its end and succeeded


def boot(architecture, image, project, script, time_limit):
    """Runs the script as root. The guest's writes to its disks are thrown away."""
    program, machine, processor, console = MACHINES[architecture]
    with tempfile.NamedTemporaryFile(dir=project.parent) as script_disk:
        script_disk.write(script.encode() + bytes(_PADDING))
        script_disk.flush()
        command = [tool(program), "-machine", machine, "-cpu", processor, "-m", "2G"]
        # The clocks count a nanosecond for each instruction, so that neither the emulator's
        # slowness nor this machine's load shows in the CPU times that the tests measure.
        command += ["-accel", "tcg", "-icount", "shift=0"]
        command += ["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"]
        command += ["-no-reboot", "-kernel", image / "kernel", "-initrd", image / "initrd"]
        command += ["-append", f"console={console} quiet panic=-1 cryptomgr.notests"]
        for disk in (image / "disk", project, Path(script_disk.name)):
            name = str(disk).replace(",", ",,")
            command += ["-drive", f"file={name},format=raw,if=virtio,snapshot=on"]
        return outcome_of(command, time_limit)


def outcome_of(command, time_limit):
    """Runs the emulator, and reads the script's status from the console."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        console = _text(subprocess.run(command, timeout=time_limit, **streams).stdout)
    except subprocess.TimeoutExpired as expired:
        return Outcome(_text(expired.stdout), f"it was still running after {time_limit} s")
    statuses = re.findall(r"^guest status: (\d+)$", console, re.MULTILINE)
    if not statuses:
        return Outcome(console, "it stopped before its tests had ended")
    if statuses[-1] != "0":
        return Outcome(console, f"its tests ended with status {statuses[-1]}")
    return Outcome(console, None)


def _text(output):
    return (output or b"").decode(errors="replace").replace("\r", "")
