"""Writes excerpts of source files, with their costs and remarks."""

from collections.abc import Iterator

from ctview.analysis.annotate.hot_lines import Excerpt, HotLines
from ctview.analysis.remarks.by_line import mark, wording
from ctview.model.display import counted
from ctview.output.contents.source import cost_columns
from ctview.output.html.markup import Markup, Part, element
from ctview.output.report import Heading, Note

_LONGEST = 300  # characters of a line
_REMARKS = 5  # under one line


def source_parts(hot: HotLines, metric: str | None) -> Iterator[Part]:
    """Yields a listing for each file."""
    if hot.excerpts:
        yield Note(f"The lines that matter most{f', with costs in {metric}' * bool(metric)}.")
    if any(each.annotation.savings for each in hot.excerpts):
        yield Note("`saves` is an estimate for deleting that #include alone. It may be needed.")
    yield from map(Note, hot.omissions)
    for excerpt in hot.excerpts:
        yield Heading(str(excerpt.annotation.path))
        yield from (Markup(element("p", each, "warning")) for each in excerpt.warnings)
        yield Markup(f'<table class="source">{"".join(_rows(excerpt, metric))}</table>')
        if excerpt.left_out:
            cut = (
                f"Not on this page: {counted(excerpt.left_out, 'more line')} with costs or remarks"
            )
            yield Markup(element("p", cut, "note"))


def _rows(excerpt: Excerpt, metric: str | None) -> Iterator[str]:
    annotation, numbers = excerpt.annotation, excerpt.shown
    columns = [*cost_columns(annotation, metric or "", numbers), ["line", *map(str, numbers)]]
    labels, *margins = zip(*columns, strict=True)
    yield f"<tr>{''.join(element('th', label) for label in labels)}<td class=words></td></tr>"
    for line, margin in zip(numbers, margins, strict=True):
        code = element("code", _cut(annotation.lines[line - 1].expandtabs(4)))
        remarks = annotation.remarks.get(line, [])
        texts = [f"{mark([each])} {each.kind}: {wording(each)}" for each in remarks[:_REMARKS]]
        texts += [counted(len(remarks[_REMARKS:]), "more remark")] * (len(remarks) > _REMARKS)
        code += "".join(element("p", _cut(text), "note") for text in texts)
        kind = " ".join(["hot"] * (line in excerpt.hot) + ["gap"] * (line - 1 not in numbers))
        cells = "".join(element("td", cell) for cell in margin)
        yield f'<tr class="{kind}">{cells}<td class="words">{code}</td></tr>\n'


def _cut(text: str) -> str:
    return text[:_LONGEST] + "…" * (len(text) > _LONGEST)
