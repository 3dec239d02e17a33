"""Normalizes function names, which compilers, profilers and the source spell differently."""

from functools import lru_cache

from ctview.source.function_names import Signature, possible_signatures


@lru_cache(maxsize=1 << 16)
def signature_of(name: str) -> Signature | None:
    """Parses a function's name into scope, name and parameters, or returns None if it cannot."""
    return next(iter(possible_signatures(name.partition(" [with ")[0])), None)


def qualified(signature: Signature) -> str:
    """Returns a function's name with its scopes, joined by `::`."""
    return "::".join([*signature.scope, signature.name])


@lru_cache(maxsize=1 << 16)
def short_name(name: str) -> str:
    """Returns a function's name without parameters and template arguments."""
    signature = signature_of(name)
    if signature is None:
        return name
    return f"{signature.inner} in {signature.name}" if signature.inner else qualified(signature)


def function_key(name: str, *, fortran: bool) -> str:
    """Normalizes a function's name, to match optimization remarks with profiled functions.

    Overloads, and all instances of a template, get the same result.
    """
    parts = short_name(name).split("::")
    return parts[-1].lower().rstrip("_") if fortran else "::".join(parts[-2:])
