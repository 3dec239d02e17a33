"""The exceptions that are shown to the user as a one-line message, without a traceback."""


class CtviewError(Exception):
    """An error in the input or the usage. The message names the file or option, and the cause."""


class ParseError(CtviewError):
    """An input that cannot be read, or a report that is recognised but broken."""

    def __init__(self, file: str, cause: str, line: int | None = None) -> None:
        super().__init__(file, cause, line)
        self.file, self.cause, self.line = file, cause, line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}"


class NoReportError(ParseError):
    """Raised for a readable file with no known report in it.

    In a folder, such a file is skipped.
    """


class Cancelled(Exception):
    """Raised inside a long task when the user has cancelled it."""


class PatternError(CtviewError):
    """Raised when the user's regular expression is not valid, or takes too long to match."""
