"""Remembers internal errors that ctview recovered from, so that its exit status can report them."""

survived: list[BaseException] = []


def note_bug(error: BaseException | None) -> None:
    """Records the first internal error. An `OSError` is not a bug, so it is ignored."""
    if error and not survived and not isinstance(error, OSError | SystemExit):
        survived.append(error)
