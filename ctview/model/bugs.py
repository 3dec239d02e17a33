"""Remembers the internal errors that ctview survived, so that its exit status can tell of them."""

survived: list[BaseException] = []


def note_bug(error: BaseException | None) -> None:
    """Keeps the first such error. A refusal by the system is no bug, and is left to a warning."""
    if error and not survived and not isinstance(error, OSError | SystemExit):
        survived.append(error)
