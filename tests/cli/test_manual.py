"""The manual agrees with the command line. `benchmarks/manual.py` runs its commands for real."""

import re
import subprocess
import sys
from itertools import takewhile
from urllib.parse import unquote, urlsplit

import click
import pytest

from benchmarks.manual_text import PAGES, code_spans, commands, examples, simple_commands, tokens
from ctview.cli.main import cli
from tests.support import ROOT

# Long options that the manual names alone, and that are not ctview's.
FOREIGN_FLAGS = {
    "--param",
    "--analyzer",  # benchmarks.clang_build
    "--cap-add",  # docker
    "--clean-first",  # cmake
    "--config",
    "--target",
    "--disable-static",  # configure
    "--human",  # pidstat
    "--inline-file-names",  # gprof
    "--no-load",  # benchmarks.gate
    "--quiet",  # ninja
    "--separate-callers",  # callgrind
    "--separate-recs",
    "--traces",  # mprof-report
    "--verbose",
    "--hierarchy",  # perf
    "--latency",
    "--per-core",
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
    assert [(words, why) for words in typed if (why := refusal(words, whole=True))] == []


@each_page
def test_every_inline_command_is_accepted(page):
    spans = [span for span in code_spans(page) if re.search(r"(^|[|&] )ctview ", span)]
    typed = [arguments for span in spans for arguments in ctview_arguments(span)]
    assert [(words, why) for words in typed if (why := refusal(words, whole=False))] == []


@pytest.mark.parametrize(
    "line",
    ["make | ctview --jsno", "ctview report x --top many", "ctview export x", "ctview demo a b"],
)
def test_a_wrong_command_is_refused(line):
    (arguments,) = ctview_arguments(line)
    assert refusal(arguments, whole=True)


def flags_of(command):
    options = command.get_params(click.Context(command, **cli.context_settings))
    return {flag for option in options for flag in option.opts + option.secondary_opts}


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
    titles = [found[at + 1].content for at, item in enumerate(found) if item.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for token in tokens(page):
        address = token.attrGet("href") or token.attrGet("src")
        if address and not (link := urlsplit(address)).scheme:
            target = page.parent / unquote(link.path) if link.path else page
            yield target.resolve(), link.fragment


@each_page
def test_every_relative_link_resolves(page):
    for target, fragment in links(page):
        assert target.exists(), target
        assert not fragment or fragment in anchors(target), (target, fragment)


def test_every_page_is_in_an_index():
    indexes = [page for page in PAGES if page.name == "README.md"]
    listed = {target for index in indexes for target, _ in links(index)}
    assert set(PAGES) - listed == {ROOT / "README.md"}


def test_the_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("ctview/**/*.toml")]
    sources += [
        path for top in ("ctview", "parsers", "tui") for path in ROOT.glob(f"{top}/**/*.py")
    ]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_architecture_lists_the_packages_that_exist():
    page = ROOT / "docs/internals/architecture.md"
    tree = next(token.content for token in tokens(page) if token.type == "fence")
    listed, parents = set(), []
    for indent, name in re.findall(r"^( *)(\w+)/", tree, re.MULTILINE):
        parents[len(indent) // 2 :] = [name]
        listed.add(ROOT.joinpath(*parents))
    packages = [*ROOT.glob("ctview/**/__init__.py"), *ROOT.glob("tui/**/__init__.py")]
    assert listed == {path.parent for path in packages} | {ROOT / "parsers"}


@pytest.mark.parametrize(
    ("page", "command"),
    [
        ("getting-started.md", "ctview report samples/gcc/logstat.ctv --view lines --top 3"),
        ("guides/hot-lines-and-vectorization.md", "ctview demo vectorize --top 3"),
    ],
)
def test_the_output_shown_for_a_sample_is_what_ctview_prints(page, command):
    block = (ROOT / "docs" / page).read_text().partition(f"$ {command}\n")[2].partition("```")[0]
    shown = set(block.splitlines()) - {"..."}
    words = [sys.executable, "-m", *command.split()]
    printed = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert shown
    assert shown <= set(printed.splitlines())
