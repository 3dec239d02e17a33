"""Parses the reports of nvcc, which runs several tools for each source and architecture."""

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMPILER


def add_source(builder: ProfileBuilder, source: str) -> int:
    """Adds nvcc's compilation of `source` to the profile, with zero time, and returns its unit id.

    For a link step, `source` lists all the source files.
    """
    row = builder.entry("files", source, file=source)
    return builder.add_unit(source, {"wall": 0.0}, row=row, facts={COMPILER: "nvcc"})


def phase_name(step: str, architecture: str) -> str:
    """Returns the row name for an nvcc step, with the GPU architecture if it is a device step.

    nvcc logs an architecture for host steps too, but runs them only once.
    """
    is_host_step = step == "cudafe++" or step.endswith("(compiling)")
    return f"{step} [{architecture}]" if architecture and not is_host_step else step
