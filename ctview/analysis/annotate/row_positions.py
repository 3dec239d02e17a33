"""Fills in the source file and line of each table row, such as a function, for printed reports."""

from dataclasses import replace

from ctview.analysis.annotate.line_costs import locate
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, SourceFinder


def with_positions(profile: Profile, finder: SourceFinder) -> Profile:
    """Returns a copy of the profile with each row's source file and line filled in, where found.

    An ambiguous position is left out, and a guessed position gets a note that says so.
    """
    entries = profile.entries.copied()
    for entry in (entry for members in profile.views.values() for entry in members):
        found = locate(profile, entry, finder)
        if isinstance(found, Found) and not found.is_one_of_several:
            entries.file[entry], entries.line[entry] = str(found.path), found.line or 0
            if found.guess:
                note = f"The source location is a guess: {found.guess}."
                entries.notes[entry] = f"{entries.notes.get(entry, '')} {note}".strip()
    return replace(profile, entries=entries)
