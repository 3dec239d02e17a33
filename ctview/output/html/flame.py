"""Embeds flame graph data in the web page as JSON, for `page.js` to draw."""

import json
import re
from typing import Any

from ctview.analysis.flame import DEEPEST, Flame
from ctview.analysis.tables.sheet import metric_label
from ctview.analysis.tables.shorten import shorten
from ctview.model.activity import RESIDENT_GROWTH
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.output.html.markup import Markup, Part, fitted, spelled

_NARROWEST = 1 / 10_000  # of the whole; finer than a screen, so that zooming in shows more
_MOST_BOXES = 10_000
_LABEL_WIDTH = 60
_FILE_NAME = re.compile(r"[^<( ]*/([^<( /]+)")
_HOW = (
    "A box's width shows its cost, and its caller is above it. Click a box to zoom in, and one "
    "above it to zoom out. Arrow keys, Enter and Escape do the same."
)


def flame_parts(profile: Profile, metric: str | None) -> list[Part]:
    """Returns the HTML of the flame graph for `metric`.

    If the call stacks lack that metric, another metric is used. If ctview itself sampled the
    running program, each metric gets a graph. That is because CPU time and page faults, for
    example, can come from very different code.
    """
    present = profile.stacks.metrics
    if not (metric := profile.metric_among(present, metric)):
        return []
    metrics = [metric]
    if profile.activity:  # growth can be negative, which has no width
        metrics += [name for name in present if name not in (metric, RESIDENT_GROWTH)]
    all_graphs = (
        _graph(profile, name, _MOST_BOXES if name == metric else 2000) for name in metrics
    )
    if not (graphs := list(filter(None, all_graphs))):
        return []
    data = json.dumps(graphs, separators=(",", ":"))
    data = data.replace("<", "\\u003c")  # so that no name can end the element
    return [
        Markup(f'<p class="note scripted">{_HOW}</p>'),
        Markup("<noscript><p>The flame graph needs JavaScript.</p></noscript>"),
        Markup(f'<div id="flame"><script type="application/json">{data}</script></div>'),
    ]


def _graph(profile: Profile, metric: str, most_boxes: int) -> dict[str, Any] | None:
    if (flame := Flame(profile, metric, (), _NARROWEST)).whole <= 0:
        return None
    unit, whole = profile.metrics[metric], profile.total.get(metric, flame.whole)
    costs = sorted((box.cost for box in flame.boxes), reverse=True)
    least = costs[most_boxes] if costs[most_boxes:] else flame.whole * _NARROWEST
    places, numbers = {-1: -1}, dict[int | None, int]()  # of boxes, and of entries in `names`
    names: list[list[str]] = []
    boxes: list[object] = []
    for number, (box, kind) in enumerate(zip(flame.boxes, flame.kinds, strict=True)):
        if box.parent in places and (box.cost > least or not box.path):
            places[number] = len(boxes)
            if (entry := box.path[-1] if box.path else None) not in numbers:
                numbers[entry] = len(names)
                names.append([kind.colour, kind.label, *_name_and_label(profile, entry)])
            span = (round(cost / flame.whole, 8) for cost in (box.start, box.cost))
            figures = f"{quantity(box.cost, unit)}, {share(box.cost, whole)}"
            boxes.append([places[box.parent], numbers[entry], *span, figures])
    size = f"{quantity(least, unit)} {metric_label(metric)}"
    note = f"This flame graph and its search omit boxes that cost {size} or less"
    if flame.boxes[-1].path[DEEPEST - 1 :]:
        note += f", and boxes more than {DEEPEST} levels deep"
    return {
        "metric": metric_label(metric),
        "scale": flame.whole / whole if whole else 1,  # from a width to a share of the total
        "note": note + ".",
        "legend": [[kind.colour, kind.label] for kind in flame.legend],
        "names": names,
        "boxes": boxes,
    }


def _name_and_label(profile: Profile, entry: int | None) -> list[str]:
    """Returns the texts of a flame graph box, as the list [full name, shortened name].

    The shortened name is omitted if it equals the full name. `entry` is None for the root box.
    """
    if entry is None:
        return ["all"]
    name = fitted(profile.entries.name[entry])
    if not name.strip():
        return ["(no name)"]
    path = profile.entries.view[entry] == "headers" and _FILE_NAME.fullmatch(name)
    label = shorten(path[1] if path else name, _LABEL_WIDTH)
    return [spelled(text) for text in dict.fromkeys((name, label))]
