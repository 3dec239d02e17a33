"""Parses the reports of nvcc, which runs several tools for each source and architecture."""

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMPILER


def add_source(builder: ProfileBuilder, source: str) -> int:
    """Adds a unit with no time yet, and returns its id. A link is named by all its sources."""
    row = builder.entry("files", source, file=source)
    return builder.add_unit(source, {"wall": 0.0}, row=row, facts={COMPILER: "nvcc"})


def phase_name(step: str, architecture: str) -> str:
    """Names a step. nvcc gives the host's steps an architecture too, but runs them only once."""
    is_host_step = step == "cudafe++" or step.endswith("(compiling)")
    return f"{step} [{architecture}]" if architecture and not is_host_step else step
