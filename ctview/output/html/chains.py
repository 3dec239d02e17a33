"""Lists the chains of `#include` lines that bring in the costliest headers."""

from ctview.analysis.build.why import why
from ctview.analysis.tables.listing import whole_view
from ctview.model.display import counted
from ctview.model.profile import Profile
from ctview.output.html.markup import Part
from ctview.output.report import Table

_HEADERS = 40
_CHAINS = 5  # of each header
_NO_GRAPH = "This is partial: with no include graph, only sampled or slow readings are known."


def chain_parts(profile: Profile, metric: str | None) -> list[Part]:
    """Returns one table of chains, the costliest header's first."""
    if "headers" not in profile.views:
        return []
    listing = whole_view(profile, "headers")
    ranking = listing.ranking(listing.metric_for(profile, metric))
    found = [why(profile, profile.entries.name[listing.entries[n]]) for n in ranking[:_HEADERS]]
    rows = [
        [each.marked(f"{route.units:,}"), each.path, each.label(route)]
        for each in found
        for route in each.routes[:_CHAINS]
    ]
    counts = {
        "more chain": sum(len(each.routes[_CHAINS:]) for each in found),
        "cheaper header": len(ranking) - len(found),
    }
    cut = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    labels = ["units", "header", "each includes the next"]
    notes = [] if profile.includes else [_NO_GRAPH]
    return [Table(labels, rows, [1], cut and f"{cut} (`ctview why` prints all)", notes)] * bool(
        rows
    )
