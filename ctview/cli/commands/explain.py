"""`ctview explain`: prints the findings of a profile, or what a name means."""

import os
import re
from typing import Any

import click

from ctview.cli.loading import load_profile
from ctview.cli.narrowing import in_focus
from ctview.cli.options import INPUT, Options, focusing, reading
from ctview.cli.printing import print_report
from ctview.cli.showing import load_and_print
from ctview.cli.terminal import say
from ctview.load.inputs import STDIN
from ctview.model.errors import CtviewError
from ctview.source.lookup.finder import SourceFinder


class _TakesOptionsForNames(click.Command):
    """Click would find its own `-h` among the letters of `-ffast-math`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = [each for each in args if re.match(r"-[^-].*h", each)]
        if names and "--" not in args:
            args = [*(each for each in args if each not in names), "--", *names]
        return super().parse_args(ctx, args)


# Unknown options pass as words, since -O2 is a name here.
@click.command(cls=_TakesOptionsForNames, context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="PATH...|NAME", nargs=-1, type=INPUT)
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option(
    "--top", type=click.IntRange(0), metavar="N", help="Rows per table in a profile's JSON."
)
@focusing
@reading
def explain(words: tuple[str, ...], **given: Any) -> None:
    """Print a profile's findings, or say what a pass, phase, column or option is.

    \b
    Examples:
      ctview explain report.txt
      ctview explain "tree PTA"
      ctview explain minflt
      ctview explain -O2
      ctview explain -ffast-math
    """
    from ctview.analysis.findings import findings
    from ctview.output.contents.explain import findings_report

    if not words and os.isatty(0):
        raise click.UsageError('name a report, a pass such as "tree PTA", or a level such as -O2')
    words, options = words or (STDIN,), Options(**given)
    for word in words:
        if word.startswith("--") and not os.path.lexists(word) and not _is_known(words):
            raise click.NoSuchOption(word)
    if not any(word == STDIN or os.path.lexists(word) for word in words):
        _explain_name(" ".join(words), options)
    elif options.json:
        load_and_print(words, options)
    else:
        profile = in_focus(load_profile(words, options), options)
        found = findings(profile, SourceFinder(options.for_sources(), profile.inputs))
        print_report(findings_report(profile, found), options)


def _is_known(words: tuple[str, ...]) -> bool:
    from ctview.analysis.glossary.terms import explain_typed

    return explain_typed(" ".join(words)).kind != "fallback"


def _explain_name(name: str, options: Options) -> None:
    from ctview.analysis.glossary.families import OTHER
    from ctview.analysis.glossary.terms import close_names, explain_typed
    from ctview.output.contents.explain import term_report

    term = explain_typed(name)
    if term.kind == "fallback":
        close = close_names(name)
        hint = f"; close names: {', '.join(close)}" if close else ""
        if term.family == OTHER or _is_path_or_option(name):
            raise CtviewError(f"'{name}' is no file, and no pass, phase, column or option{hint}")
        if close:
            say(f"'{name}' has no entry of its own{hint}")
    print_report(term_report(term), options)


def _is_path_or_option(name: str) -> bool:
    """Tells a mistyped path, such as `logs/inline.txt`, from the name of a pass."""
    last = name.rpartition(" ")[2]
    has_suffix = os.path.splitext(last)[1][1:].isalnum()
    return name.startswith(("-", "/", ".", "~")) or has_suffix or ("/" in name and last == name)
