"""Finds the commands, flags and links in the manual: the README, docs/ and each `--help`."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
from markdown_it import MarkdownIt
from markdown_it.token import Token

from benchmarks.measure import ROOT
from ctview.cli.main import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_JOINERS = ("|", "&&", "||", ";", "&")


@dataclass(frozen=True)
class Example:
    """Lines that a reader types one after another, in one folder."""

    place: str
    lines: list[str]


def tokens(page: Path) -> list[Token]:
    """The page's blocks, each followed by what it holds."""
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def code_spans(page: Path) -> list[str]:
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def commands() -> dict[str, click.Command]:
    context = click.Context(cli)
    found = {name: cli.get_command(context, name) for name in cli.list_commands(context)}
    return {name: command for name, command in found.items() if command}


def examples() -> Iterator[Example]:
    for page in PAGES:
        blocks = [
            Example(f"{page.relative_to(ROOT)}:{token.map[0] + 1}", lines)
            for token in tokens(page)
            if token.type == "fence" and token.map and (lines := _typed_lines(token))
        ]
        if page.parent.name == "guides":  # each step builds on the one before
            yield Example(blocks[0].place, [line for block in blocks for line in block.lines])
        else:
            yield from blocks
    for name, command in {"ctview": cli, **commands()}.items():
        lines = (command.help or "").partition("Examples:")[2].splitlines()
        yield Example(f"{name} --help", [line.strip() for line in lines if line.strip()])


def _typed_lines(fence: Token) -> list[str]:
    lines = [line for line in fence.content.replace("\\\n", "").splitlines() if line.strip()]
    if prompted := [line[2:] for line in lines if line.startswith("$ ")]:
        return prompted
    names_ctview = not fence.info and any(line.startswith("ctview ") for line in lines)
    return lines if fence.info in ("sh", "bash", "shell") or names_ctview else []


def simple_commands(line: str) -> list[list[str]]:
    """The words of each command in a pipeline or list. A redirection is `>` and its target."""
    lexer = shlex.shlex(line.replace(" 2>&1", "").replace(" 2>", " >"), None, True, True)
    lexer.whitespace_split = True
    found: list[list[str]] = [[]]
    for word in lexer:
        if word in _JOINERS:
            found.append([])
        else:
            found[-1].append(word)
    return [words for words in found if words]
