"""What has been released keeps working. Add to these lists, and never take from them."""

import click
import pytest

from ctview.cli.main import cli
from ctview.parsers.registry import registry

# `=` marks an option that takes a value.
PRINTING = "--json --csv --markdown --view= --own --hidden --metric= --filter= --top="
READING = "--no-cache --format= --max-size="
SOURCES = "--source= --map= --binary="
SAVING = "-o= --output="
WATCHING = "--interval= --duration= --no-lines"
OPTIONS = {
    "attach": f"{PRINTING} {SOURCES} {SAVING} {WATCHING}",
    "demo": PRINTING,
    "diff": f"--fail-above= {PRINTING} {READING} {SOURCES}",
    "explain": f"--json --markdown --top= {READING}",
    "export": f"--to= --metric= {READING} {SAVING}",
    "growth": f"--sizes= {PRINTING} {READING}",
    "open": f"{PRINTING} {READING} {SOURCES} {SAVING} {WATCHING}",
    "record": f"--as-program --no-lines --no-traces {PRINTING} {SOURCES} {SAVING}",
    "report": f"{PRINTING} {READING} {SOURCES} {SAVING}",
    "source": f"--json --markdown --metric= {READING} {SOURCES}",
}
PARSERS = """
    build-log callgrind clang-opt-yaml clang-rpass clang-time-trace folded gcc-opt-info
    gcc-opt-record gcc-sarif gcc-time-report gprof intel-opt-report llvm-time-report
    llvm-time-report-json mprof-decoder mprof-report ninja-log perf-report perf-script pidstat
"""
GROUP = click.Context(cli, **cli.context_settings)


def options_of(command):
    params = command.get_params(click.Context(command, parent=GROUP))
    options = [param for param in params if isinstance(param, click.Option)]
    return {name + ("" if option.is_flag else "=") for option in options for name in option.opts}


@pytest.mark.parametrize("name", OPTIONS)
def test_a_released_command_keeps_its_options(name):
    assert name in cli.list_commands(GROUP)
    assert options_of(cli.get_command(GROUP, name)) >= {"-h", "--help", *OPTIONS[name].split()}


def test_ctview_itself_keeps_its_options():
    assert options_of(cli) >= {"-h", "--help", "--version"}


def test_export_keeps_its_formats():
    (to,) = (param for param in cli.get_command(GROUP, "export").params if param.name == "to")
    assert set(to.type.choices) >= {"speedscope", "chrome", "folded"}


def test_the_released_parsers_keep_their_names():
    assert {parser.name for parser in registry().parsers} >= set(PARSERS.split())
