"""Describes the processor architectures that the samplers support: x86-64 and AArch64."""

from __future__ import annotations

import platform

from ctview.live.processors.aarch64 import AARCH64
from ctview.live.processors.description import Processor
from ctview.live.processors.x86_64 import X86_64

__all__ = ["BY_ELF_MACHINE", "BY_UNAME", "HOST", "IS_HOST_KNOWN", "NAMES", "Processor"]

BY_UNAME = {"x86_64": X86_64, "aarch64": AARCH64}
BY_ELF_MACHINE = {processor.elf_machine: processor for processor in BY_UNAME.values()}
NAMES = " or ".join(processor.name for processor in BY_UNAME.values())
IS_HOST_KNOWN = platform.machine() in BY_UNAME
# On any other machine the default only lets modules load: `check_platform` refuses to sample.
HOST = BY_UNAME.get(platform.machine(), X86_64)
