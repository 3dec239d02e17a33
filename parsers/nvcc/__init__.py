"""Parses the reports of nvcc, which runs several tools for each source and architecture."""

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMPILER


def add_source(builder: ProfileBuilder, source: str) -> int:
    """Adds one run of nvcc to the profile, and returns its index in `Profile.units`.

    The run's time starts at zero, and the caller adds to it. `source` names the run: it is the
    source file, or for a link the text with all the source files' names.
    """
    row = builder.entry("files", source, file=source)
    return builder.add_unit(source, {"wall": 0.0}, row=row, facts={COMPILER: "nvcc"})


def phase_name(step: str, architecture: str) -> str:
    """Returns the row name for an nvcc step, such as `ptxas [sm_80]`.

    Only device steps get the GPU architecture in their name. nvcc also logs an architecture for a
    host step, but runs that step only once for all architectures.
    """
    is_host_step = step == "cudafe++" or step.endswith("(compiling)")
    return f"{step} [{architecture}]" if architecture and not is_host_step else step
