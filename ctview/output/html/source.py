"""Writes excerpts of source files, with their costs, remarks and findings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ctview.analysis.annotate.hot_lines import Excerpt, HotLines
from ctview.analysis.findings.finding import Finding
from ctview.analysis.remarks.by_line import mark, wording
from ctview.analysis.tables.sheet import metric_label
from ctview.model.display import counted
from ctview.output.contents.source import cost_columns
from ctview.output.html.links import line_id, linked_entries
from ctview.output.html.markup import Markup, Part, element, escaped, warning_html
from ctview.output.report import Heading, Note

_LONGEST = 300  # characters of a line
_REMARKS = 5  # under one line
_HEATS = ((0.5, "hot"), (0.1, "warm"), (0.0, "mild"))  # above this share of the costliest line


def source_parts(hot: HotLines, metric: str | None, findings: Sequence[Finding]) -> Iterator[Part]:
    """Yields the web page's "Source" tab: an excerpt of each file, coloured by cost."""
    costs = [_costs(excerpt, metric) for excerpt in hot.excerpts]
    highest = max((cost for lines in costs for cost in lines.values()), default=0.0)
    if highest and metric:
        yield Note(f"Costs are in {metric_label(metric)}. A stronger colour is a higher cost.")
    if any(excerpt.annotation.savings for excerpt in hot.excerpts):
        yield Note(
            "`saves` estimates the gain from deleting only that #include line. The code may still "
            "need the header."
        )
    yield from map(Note, hot.omissions)
    for number, excerpt in enumerate(hot.excerpts):
        yield Heading(str(excerpt.annotation.path))
        yield from (Markup(warning_html(warning)) for warning in excerpt.warnings)
        heats = {line: _heat(cost, highest) for line, cost in costs[number].items()}
        rows = _rows(excerpt, number, metric, heats, _finding_titles(hot, excerpt, findings))
        yield Markup(f'<table class="source">{"".join(rows)}</table>')
        if excerpt.left_out:
            lines = counted(excerpt.left_out, "more line")
            yield Note(f"Not on this page: {lines} with costs or remarks")


def _costs(excerpt: Excerpt, metric: str | None) -> dict[int, float]:
    sides = (excerpt.annotation.own, excerpt.annotation.total)
    return {
        line: max(side.get(line, {}).get(metric or "", 0.0) for side in sides)
        for line in excerpt.shown
    }


def _heat(cost: float, highest: float) -> str:
    return next((name for least, name in _HEATS if cost > max(least * highest, 0)), "")


def _finding_titles(
    hot: HotLines, excerpt: Excerpt, findings: Sequence[Finding]
) -> dict[int, list[str]]:
    """Returns the titles of the findings to show in a source excerpt, by line number.

    A finding is shown at the source line of the first table row that it is about.
    """
    titles = defaultdict(list)
    for finding in findings:
        for entry in linked_entries([finding])[:1]:
            place = hot.places.get(entry)
            if place and place.line and place.path == excerpt.annotation.path:
                titles[place.line].append(finding.title)
    return titles


def _rows(
    excerpt: Excerpt,
    file: int,
    metric: str | None,
    heats: Mapping[int, str],
    finding_titles: Mapping[int, Sequence[str]],
) -> Iterator[str]:
    annotation, numbers = excerpt.annotation, excerpt.shown
    columns = list(cost_columns(annotation, metric or "", numbers))
    labels = "".join(element("th", column[0]) for column in columns)
    yield f"<thead><tr>{labels}<th>line</th><td class=words></td></tr></thead>"
    for position, line in enumerate(numbers, 1):
        code = element("code", _cut(annotation.lines[line - 1].expandtabs(4)))
        code += "".join(element("p", title, "warning") for title in finding_titles.get(line, ()))
        remarks = annotation.remarks.get(line, [])
        texts = [
            f"{mark([remark])} {remark.kind}: {wording(remark)}" for remark in remarks[:_REMARKS]
        ]
        if more := len(remarks[_REMARKS:]):
            texts.append(counted(more, "more remark"))
        code += "".join(element("p", _cut(text), "note") for text in texts)
        kind = heats[line] if line - 1 in numbers else f"{heats[line]} gap"
        cells = "".join(
            f'<td data-label="{column[0]}">{escaped(column[position])}</td>' for column in columns
        )
        yield (
            f'<tr id="{line_id(file, line)}" class="{kind}">{cells}'
            f'<td class="line">{line}</td><td class="words">{code}</td></tr>\n'
        )


def _cut(text: str) -> str:
    return text[:_LONGEST] + "…" if len(text) > _LONGEST else text
