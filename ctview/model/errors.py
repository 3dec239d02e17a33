"""The errors that reach the user as one line."""


class CtviewError(Exception):
    """Bad input or usage. The message names the thing and the cause."""


class ParseError(CtviewError):
    """An input that cannot be read, or a report that is recognised but broken."""

    def __init__(self, file: str, cause: str, line: int | None = None) -> None:
        super().__init__(file, cause, line)
        self.file, self.cause, self.line = file, cause, line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}"


class NoReportError(ParseError):
    """A readable file that holds nothing ctview knows. In a folder it is passed over."""


class Cancelled(Exception):
    """The user quit while work was going on."""


class PatternError(CtviewError):
    """A typed regular expression that is not valid, or takes too long."""
