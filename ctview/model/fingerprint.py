"""Defines `Fingerprint`, a summary of a compile's inputs that is saved in a build's profile.

`ctview diff` uses it to tell whether the inputs changed between two builds.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fingerprint:
    """A summary of a compile's inputs.

    The summary holds no secrets, and does not depend on where the sources are checked out.
    """

    digest: str = ""  # of the files read, the flags and the compiler; empty where not known
    compiler: str = ""  # such as `gcc 12.2.0`
    flags: str = ""  # space-separated; only those with no path and no free text
    text: int = 0  # the punctuation marks in the preprocessed text, as a measure of its length
    object_kib: int = 0
    # A digest of a few bits of each string and value that `digest` leaves out. It is empty if the
    # job may have read more than is known, and in the recordings of version 0.1.
    values: str = ""
