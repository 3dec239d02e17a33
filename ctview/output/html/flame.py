"""Puts the boxes of a flame graph on the page, for the script to draw."""

import json

from ctview.analysis.flame import DEEPEST, Flame
from ctview.analysis.tables.sheet import metric_label
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.output.html.markup import Markup, Part, element, fitted, spelled

_NARROWEST = 1 / 10_000  # of the whole; finer than a screen, so that zooming in shows more
_MOST_BOXES = 10_000
_KEYS = "Click or press Enter to zoom in, and Escape to zoom out. The arrow keys move."


def flame_parts(profile: Profile, metric: str | None) -> list[Part]:
    """Returns the flame graph in the metric, or else in one that the stacks have."""
    present = profile.stacks.own
    metric = profile.metric_among(present, metric)
    if not metric or (flame := Flame(profile, metric, (), _NARROWEST)).whole <= 0:
        return []
    unit, whole = profile.metrics[metric], profile.total.get(metric, flame.whole)
    costs = sorted((box.cost for box in flame.boxes), reverse=True)
    least = costs[_MOST_BOXES] if costs[_MOST_BOXES:] else flame.whole * _NARROWEST
    places, names, boxes = {-1: -1}, dict[str, int](), list[object]()
    for number, box in enumerate(flame.boxes):
        if box.parent in places and (box.cost > least or not box.path):
            places[number] = len(boxes)
            name = fitted(profile.entries.name[box.path[-1]]) if box.path else "all"
            span = (round(each / flame.whole, 8) for each in (box.start, box.cost))
            figures = f"{quantity(box.cost, unit)}, {share(box.cost, whole)}"
            boxes.append([places[box.parent], names.setdefault(name, len(names)), *span, figures])
    data = json.dumps({"names": list(map(spelled, names)), "boxes": boxes}, separators=(",", ":"))
    about = (
        f"Each box is as wide as its cost in {metric_label(metric)}, under what caused it. {_KEYS} "
        f"Not on this page: boxes of {quantity(least, unit)} or less"
    )
    about += (
        f", and those more than {DEEPEST} deep." if flame.boxes[-1].path[DEEPEST - 1 :] else "."
    )
    data = data.replace("<", "\\u003c")  # so that no name can end the element
    return [
        Markup(element("p", about, "note")),
        Markup("<noscript><p>The flame graph needs JavaScript.</p></noscript>"),
        Markup(f'<div id="flame"><script type="application/json">{data}</script></div>'),
    ]
