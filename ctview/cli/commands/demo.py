"""`ctview demo`: shows a sample that comes with ctview."""

from pathlib import Path
from typing import Any

import click

import ctview
from ctview.cli.loading import browse_or_print
from ctview.cli.options import Options, printing
from ctview.cli.shell_completion import one_of
from ctview.model.errors import CtviewError

_SAMPLES = Path(ctview.__file__).parent / "samples"
DEFAULT_SAMPLE = "logstat"


def _samples() -> dict[str, Path]:
    """Returns the path of each bundled sample, a folder of reports or a .ctv file, by its name."""
    paths = [*filter(Path.is_dir, _SAMPLES.iterdir()), *_SAMPLES.glob("*/*.ctv")]
    return dict(sorted((path.stem, path) for path in paths))


@click.command()
@click.argument("name", default=DEFAULT_SAMPLE, shell_complete=one_of(_samples))
@printing
def demo(name: str, **options: Any) -> None:
    """Open a bundled sample, by default a recorded GCC build.

    \b
    Examples:
      ctview demo
      ctview demo clang-build
    """
    samples = _samples()
    if name not in samples:
        raise CtviewError(f"there is no sample {name}; the samples are {', '.join(samples)}")
    browse_or_print([str(samples[name])], Options(**options))
