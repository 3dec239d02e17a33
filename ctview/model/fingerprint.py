"""Defines what a recording keeps of a compile's inputs, so that `diff` can tell if they changed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fingerprint:
    """A compile's inputs, with nothing that depends on the checkout's place or may be a secret."""

    digest: str = ""  # of the files read, the flags and the compiler; empty where not known
    compiler: str = ""  # such as `gcc 12.2.0`
    flags: str = ""  # those that hold no path and no free text, between blanks
    text: int = 0  # the punctuation marks in the preprocessed text, as a measure of its length
    object_kib: int = 0
