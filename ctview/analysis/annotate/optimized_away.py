"""Decides which statements the compiler optimized away. Doubtful cases are left unmarked."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise, takewhile

from ctview.source.syntax.statements import Body, Statement

_DIRECTIVE = re.compile(r"\s*+#\s*+(if|el|endif)")
_INCLUDE = re.compile(r"\s*+#?\s*+include\s*+[<\"']", re.IGNORECASE)
_READS_OR_CALLS = {"[", "(", "->", ".", "%"}
# In a statement with one of these words, calls may be unevaluated or run at compile time.
_NOT_RUN = {
    *("assert", "static_assert", "_Static_assert", "constexpr", "constinit"),
    *("sizeof", "decltype", "typeof", "__typeof__", "noexcept", "requires"),
}
_CONSTEXPR = re.compile(r"\bconst(?:expr|eval)\b")
_ENDLESS = {"for(;;)", "while(1)", "while(true)"}


@dataclass
class Verdicts:
    """Which source lines have machine code, and which loops were optimized away."""

    has_code: dict[int, bool] = field(default_factory=dict)  # lines left out are unknown
    # (function, outermost loop)
    lost_loops: list[tuple[str, Statement]] = field(default_factory=list)


class _Lines:
    def __init__(self, numbers: Iterable[int]) -> None:
        self._numbers = sorted(numbers)

    def between(self, first: int, last: int) -> list[int]:
        numbers = self._numbers
        return numbers[bisect_left(numbers, first) : bisect_left(numbers, last + 1)]

    def any_in(self, first: int, last: int) -> bool:
        return bisect_left(self._numbers, first) < bisect_left(self._numbers, last + 1)


def find_optimized_away(
    bodies: Sequence[Body], lines: Sequence[str], with_code: Iterable[int], mentioned: Iterable[int]
) -> Verdicts:
    """Finds the statements and loops in function `bodies` that have no machine code.

    `with_code` holds the line numbers that have instructions. `mentioned` holds all the line
    numbers in the DWARF line table, with instructions or without.
    """
    return _StatementChecker(lines, _Lines(with_code), _Lines(mentioned)).judge(bodies)


class _StatementChecker:
    def __init__(self, lines: Sequence[str], code: _Lines, mentioned: _Lines) -> None:
        self._lines, self._code, self._mentioned = lines, code, mentioned
        self._inactive = _Lines(_maybe_inactive(lines, mentioned))
        self._includes = _Lines(n for n, line in enumerate(lines, 1) if _INCLUDE.match(line))
        self._verdicts = Verdicts()

    def judge(self, bodies: Sequence[Body]) -> Verdicts:
        """Decides which statements of the functions `bodies` the compiler optimized away.

        A function with no machine code at all is normally not reported. It may simply be unused, or
        merged with an identical function. Such a function is reported only if a call to it was
        optimized away.
        """
        namesakes = Counter(body.name for body in bodies)
        pending, absent = [], {}
        for body in bodies:
            if any(self._code.any_in(span.start, span.stop - 1) for span in body.inside):
                pending.append(body)
            else:
                self._mark_present(body)
                if namesakes[body.name] == 1 and not self._needs_no_code(body):
                    absent[body.name] = body
        while pending:
            body = pending.pop()
            self._mark_present(body)
            pending += [absent.pop(name) for name in self._mark_missing(body) if name in absent]
            self._verdicts.lost_loops += [(body.name, loop) for loop in self._emptied_loops(body)]
        self._verdicts.lost_loops.sort(key=lambda lost: lost[1].first)
        return self._verdicts

    def _needs_no_code(self, body: Body) -> bool:
        """Returns whether a function is constexpr or consteval, or is a one-line stub."""
        if any(map(_CONSTEXPR.search, self._lines[body.head.start - 1 : body.head.stop - 1])):
            return True
        return any(map(self._has_code, body.statements))

    def _has_code(self, statement: Statement) -> bool:
        return self._code.any_in(statement.first, statement.end)

    def _mark_present(self, body: Body) -> None:
        for statement in body.statements:
            if own := self._code.between(statement.first, statement.last):
                # The lines in between may belong to a lambda, which is checked separately.
                lines = [statement.first] if "{" in statement.words else [statement.first, *own]
                self._verdicts.has_code |= dict.fromkeys(lines, True)

    def _mark_missing(self, body: Body) -> Iterator[str]:
        """Marks a function's statements that have no machine code.

        Yields the names of the functions that those statements call unconditionally.
        """
        places = _contexts(body, self._mentioned)
        shared = self._maybe_shared(places)
        absorbed = self._maybe_absorbed(body.statements, shared)
        parents = {statement.parent for statement in body.statements}
        lost: set[Statement | None] = set()
        spared: set[Statement | None] = set()
        for statement in body.statements:
            place, parent, kind = places[statement], statement.parent, statement.kind
            if self._has_code(statement) or not place.compiled or self._is_hidden(statement):
                continue
            if parent in spared or (statement in shared and parent not in lost):
                spared.add(statement)
                continue
            if not place.in_branch:
                yield from _called(statement.words)
            in_live_loop = place.loop is not None and self._has_code(place.loop)
            if kind in ("quiet", "optional") or (in_live_loop and _only_counts(statement)):
                if parent in lost:
                    lost.add(statement)
                continue
            if (kind == "branch" or statement in absorbed) and parent not in lost:
                continue  # it may survive as a select, minimum or sum attributed to another line
            if statement not in parents and "".join(statement.words[:5]) in _ENDLESS:
                continue  # its single jump may be attributed to the previous line
            self._verdicts.has_code.setdefault(statement.first, False)
            if kind == "loop" and place.loop not in lost:
                self._verdicts.lost_loops.append((body.name, statement))
            lost.add(statement)

    def _emptied_loops(self, body: Body) -> Iterator[Statement]:
        """Yields the outermost loops whose counter has machine code but whose body has none."""
        work: dict[Statement, list[bool]] = {}  # for each statement in a loop: whether it is lost
        for statement in body.statements:
            kind = statement.kind
            if kind == "plain" or (kind != "loop" and self._has_code(statement)):
                around = statement.parent
                while around:
                    is_lost = self._verdicts.has_code.get(statement.first) is False
                    work.setdefault(around, []).append(is_lost)
                    around = around.parent
        end = 0
        for loop in filter(_is_counted, body.statements):
            is_counting = self._code.any_in(loop.first, loop.last)
            if is_counting and loop.first > end and all(work.get(loop, [False])):
                end = loop.end
                yield loop

    def _maybe_shared(self, places: dict[Statement, _Context]) -> set[Statement]:
        """Returns the statements whose machine code may have been merged with another statement's.

        Compilers merge the identical tails of branches, and combine adjacent stores into one wide
        store.
        """
        simple = [statement for statement in places if statement.kind in ("plain", "quiet")]
        living = [statement for statement in simple if self._has_code(statement)]
        starts = Counter(map(_start, simple))
        branched = {_start(statement) for statement in simple if places[statement].in_branch}
        stored = {_stored_in(statement) for statement in living} - {None}
        texts = {tuple(statement.words) for statement in living if places[statement].in_branch}
        shared = {statement for statement in simple if _stored_in(statement) in stored}
        for statement in simple:
            if starts[_start(statement)] > 1 and _start(statement) in branched:
                shared.add(statement)
                loop = places[statement].loop if _stored_in(statement) else None
                while loop and places[loop].in_branch:  # both may be one call of memset
                    shared.add(loop)
                    loop = places[loop].loop
            parent = statement.parent
            if parent and places[parent].in_branch and tuple(statement.words) in texts:
                shared.add(parent)
        return shared

    def _maybe_absorbed(
        self, statements: list[Statement], shared: set[Statement]
    ) -> set[Statement]:
        """Returns the assignments whose instructions may be listed under another statement's line.

        Such an assignment looks optimized away, but may not be. There are two cases:

        - A statement that still has machine code uses the assigned value.
        - One store instruction sets several consecutive struct members.
        """
        absorbed, used = set(), set[str]()
        for statement in reversed(statements):
            name, around, words = _assigned(statement), statement.parent, statement.words
            is_tested = around and around.kind == "branch" and name in around.words
            is_used = name in used or (around and is_tested and self._has_code(around))
            if is_used and any(map(str.isidentifier, words[1:])):
                absorbed.add(statement)
            may_live = statement in absorbed or statement in shared or words[0] == "return"
            if may_live or self._code.any_in(statement.first, statement.last):
                used.update(words[1:] if words[1:2] == ["="] else words)
        runs = _member_runs(statements)
        return absorbed.union(*(run for run in runs if any(map(self._has_code, run))))

    def _is_hidden(self, statement: Statement) -> bool:
        first, end = statement.first, statement.end
        return self._inactive.any_in(first, first) or self._includes.any_in(first, end)


@dataclass(frozen=True)
class _Context:
    compiled: bool = True
    in_branch: bool = False
    loop: Statement | None = None


def _contexts(body: Body, mentioned: _Lines) -> dict[Statement, _Context]:
    places: dict[Statement, _Context] = {}
    for statement in body.statements:
        if (parent := statement.parent) is None:
            places[statement] = _Context()
            continue
        outer = places[parent]
        seen = parent.kind != "optional" or mentioned.any_in(parent.last + 1, parent.end - 1)
        places[statement] = _Context(
            outer.compiled and seen,
            outer.in_branch or parent.kind in ("branch", "quiet"),  # `do ... while (0)` may break
            parent if parent.kind == "loop" else outer.loop,
        )
    return places


def _maybe_inactive(lines: Sequence[str], mentioned: _Lines) -> set[int]:
    """Returns the line numbers inside `#if` branches that the preprocessor may have skipped.

    A branch qualifies if none of its lines is in `mentioned`, the binary's line table.
    """
    opened: list[int] = []
    silent: list[range] = []
    for number, line in enumerate(lines, 1):
        if match := _DIRECTIVE.match(line):
            if match[1] != "if" and opened and not mentioned.any_in(start := opened.pop(), number):
                while silent and silent[-1].start > start:
                    silent.pop()
                silent.append(range(start, number))
            if match[1] != "endif":
                opened.append(number)
    return {number for span in silent for number in span}


def _start(statement: Statement) -> tuple[str, ...]:
    """Returns a statement's tokens before the first `(`, `[`, `=` or `<<`.

    They name the function that is called, or the variable that is assigned.
    """
    return tuple(takewhile(lambda word: word not in ("(", "[", "=", "<<"), statement.words))


def _stored_in(statement: Statement) -> str | None:
    """Returns the array or structure whose element a statement assigns, or None."""
    words = statement.words
    ends = (at for at, word in enumerate(words) if word.endswith("="))
    target = words[: next(ends, 0)]
    return next(filter(str.isidentifier, target), None) if len(target) > 1 else None


def _assigned(statement: Statement) -> str | None:
    """Returns the variable that a statement assigns as a whole, or None."""
    words = statement.words
    return words[0] if statement.kind == "plain" and "".join(words[1:2]).endswith("=") else None


def _member_runs(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    """Yields each run of consecutive C or C++ assignments to members or globals."""
    quiet = (statement.words for statement in statements if statement.kind == "quiet")
    local = {None, *(word for words in quiet if words[0] != "return" for word in words)}
    runs = groupby(statements, lambda item: item.words[-1] == ";" and _assigned(item) not in local)
    return (list(run) for is_member, run in runs if is_member)


def _called(words: list[str]) -> Iterator[str]:
    is_macro = words[0].isupper() and words[1:2] == ["("]  # it may drop its arguments
    if is_macro or not _NOT_RUN.isdisjoint(words):
        return
    for before, name, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if before == "call" or (after == "(" and before not in (".", "->", "::")):
            yield name


def _is_counted(statement: Statement) -> bool:
    """Returns whether a statement is a counting loop, such as `for (...; ...; i++)`.

    A `while` loop is excluded, because the compiler may merge the loop's body into the loop's
    condition.
    """
    words = statement.words
    has_step = len(words) > 1 and "while" not in words and words[-2:] != [";", ")"]
    return statement.kind == "loop" and has_step


def _only_counts(statement: Statement) -> bool:
    """Returns whether a statement is plain arithmetic, with no memory read and no call.

    The compiler may merge such a statement into the update of a loop counter.
    """
    words = statement.words
    reads = any(a in ("=", "+=") and b == "*" for a, b in pairwise(words))
    return statement.kind == "plain" and not reads and _READS_OR_CALLS.isdisjoint(words)
