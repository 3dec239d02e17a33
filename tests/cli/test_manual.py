"""The manual agrees with the command line. `benchmarks/manual.py` runs its commands for real."""

import re
from itertools import takewhile
from urllib.parse import unquote, urlsplit

import click
import pytest

from benchmarks.manual_text import PAGES, code_spans, commands, examples, simple_commands, tokens
from ctview.cli.main import cli
from tests.support import ROOT

# Long options that the manual names alone, and that are not ctview's.
FOREIGN_FLAGS = {
    "--analyzer",  # benchmarks.clang_build
    "--cap-add",  # docker
    "--human",  # pidstat
    "--inline-file-names",  # gprof
    "--separate-callers",  # callgrind
    "--separate-recs",
    "--traces",  # mprof-report
    "--verbose",
}
PLACEHOLDERS = {"FORMAT": "folded"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def ctview_arguments(line):
    return [
        [PLACEHOLDERS.get(word, word) for word in takewhile(lambda word: word != ">", words[1:])]
        for words in simple_commands(line)
        if words[0] == "ctview"
    ]


def parse(arguments):
    """Does all that the command line does before it runs a command."""
    group = cli.make_context("ctview", list(arguments))
    name = arguments[0] if arguments and arguments[0] in commands() else "open"
    own = arguments[1:] if arguments[:1] == [name] else arguments
    commands()[name].make_context(name, list(own), parent=group)


def refusal(arguments, *, whole):
    try:
        parse(arguments)
    except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
        return None
    except click.MissingParameter as error:
        # Prose may name a command without its operands.
        return error.format_message() if whole else None
    except click.UsageError as error:
        return error.format_message()
    return None


@pytest.fixture(autouse=True)
def any_path_exists(monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)


def test_every_example_is_accepted():
    lines = [line for example in examples() for line in example.lines]
    typed = [arguments for line in lines for arguments in ctview_arguments(line)]
    assert len(typed) > 50
    assert [(each, why) for each in typed if (why := refusal(each, whole=True))] == []


@each_page
def test_every_inline_command_is_accepted(page):
    spans = [span for span in code_spans(page) if re.search(r"(^|[|&] )ctview ", span)]
    typed = [arguments for span in spans for arguments in ctview_arguments(span)]
    assert [(each, why) for each in typed if (why := refusal(each, whole=False))] == []


@pytest.mark.parametrize(
    "line",
    ["make | ctview --jsno", "ctview report x --top many", "ctview export x", "ctview demo a b"],
)
def test_a_wrong_command_is_refused(line):
    (arguments,) = ctview_arguments(line)
    assert refusal(arguments, whole=True)


def flags_of(command):
    options = command.get_params(click.Context(command))
    return {flag for option in options for flag in option.opts}


@each_page
def test_every_flag_exists(page):
    flags = {name: flags_of(command) for name, command in commands().items()}
    anywhere = FOREIGN_FLAGS.union(flags_of(cli), *flags.values())
    for span in code_spans(page):
        first = span.removeprefix("ctview ").partition(" ")[0]
        if first in flags or first.startswith("--"):
            named = re.findall(r"(?<!\S)--[a-z][\w-]*", span.partition(" -- ")[0])
            assert set(named) <= flags.get(first, anywhere), span


def anchors(page):
    found = tokens(page)
    titles = [found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_every_relative_link_resolves(page):
    for token in tokens(page):
        address = token.attrGet("href") or token.attrGet("src")
        if address and not (link := urlsplit(address)).scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), address
            assert not link.fragment or link.fragment in anchors(target), address
