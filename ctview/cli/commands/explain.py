"""`ctview explain`: prints a profile's findings, or the meaning of a pass, column or flag."""

import os
import re
from typing import Any

import click

from ctview.cli.loading import load_and_print, load_profile
from ctview.cli.narrowing import in_focus
from ctview.cli.options import INPUT, Options, focusing, json_or_markdown, reading, top_option
from ctview.cli.printing import print_report
from ctview.cli.terminal import say
from ctview.load.inputs import STDIN
from ctview.model.errors import CtviewError
from ctview.source.lookup.finder import SourceFinder


class _AcceptsCompilerFlags(click.Command):
    """A click command that accepts a compiler flag such as `-ffast-math` as an argument.

    Otherwise click would split the flag into short options, and take its `h` for `-h` (help).
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = [word for word in args if re.match(r"-[^-].*h", word)]
        if names and "--" not in args:
            args = [*(word for word in args if word not in names), "--", *names]
        return super().parse_args(ctx, args)


# Unknown options become arguments, since the user may ask what -O2 means.
@click.command(cls=_AcceptsCompilerFlags, context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="PATH...|NAME", nargs=-1, type=INPUT)
@json_or_markdown
@top_option("With --json, the number of rows to print of each of the profile's tables.")
@focusing
@reading
def explain(words: tuple[str, ...], **given: Any) -> None:
    """Print a profile's findings, or explain a compiler pass or flag.

    Findings are the likely causes of slowness, with advice. NAME is a compiler pass, phase or
    option, or a column of a profiler's table.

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
        if word.startswith("--") and not os.path.lexists(word) and not _is_in_glossary(words):
            raise click.NoSuchOption(word)
    if not any(word == STDIN or os.path.lexists(word) for word in words):
        _explain_name(" ".join(words), options)
    elif options.json:
        load_and_print(words, options)
    else:
        profile = in_focus(load_profile(words, options), options)
        finder = SourceFinder(options.for_sources(), profile.inputs)
        print_report(findings_report(profile, findings(profile, finder)), options)


def _is_in_glossary(words: tuple[str, ...]) -> bool:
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
            raise CtviewError(
                f"'{name}' is not a file, or a known pass, phase, column or option{hint}"
            )
        if close:
            say(f"'{name}' is not in the glossary{hint}")
    print_report(term_report(term), options)


def _is_path_or_option(name: str) -> bool:
    """Returns whether `name` looks like an option or a mistyped path, and not like a pass name."""
    last = name.rpartition(" ")[2]
    has_suffix = os.path.splitext(last)[1][1:].isalnum()
    return name.startswith(("-", "/", ".", "~")) or has_suffix or ("/" in name and last == name)
