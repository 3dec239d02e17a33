"""Decides which statements the compiler optimized away. A doubtful one gets no verdict."""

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
# What stands in a statement with one of these may be for the compiler only, and never run.
_NOT_RUN = {
    *("assert", "static_assert", "_Static_assert", "constexpr", "constinit"),
    *("sizeof", "decltype", "typeof", "__typeof__", "noexcept", "requires"),
}
_CONSTEXPR = re.compile(r"\bconst(?:expr|eval)\b")
_ENDLESS = {"for(;;)", "while(1)", "while(true)"}


@dataclass
class Verdicts:
    """Which lines have code, and the loops whose work has none, each with its function's name."""

    has_code: dict[int, bool] = field(default_factory=dict)  # lines left out are unknown
    lost_loops: list[tuple[str, Statement]] = field(default_factory=list)  # only the outermost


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
    """Compares the statements of functions with the lines that have machine code.

    `mentioned` holds the lines that the line table names, with code or without.
    """
    return _Judge(lines, _Lines(with_code), _Lines(mentioned)).judge(bodies)


class _Judge:
    def __init__(self, lines: Sequence[str], code: _Lines, mentioned: _Lines) -> None:
        self._lines, self._code, self._mentioned = lines, code, mentioned
        self._inactive = _Lines(_maybe_inactive(lines, mentioned))
        self._includes = _Lines(n for n, line in enumerate(lines, 1) if _INCLUDE.match(line))
        self._verdicts = Verdicts()

    def judge(self, bodies: Sequence[Body]) -> Verdicts:
        """Judges each function that has code, and each that a removed statement called.

        Any other function without code may just be unused, or merged with an identical one.
        """
        namesakes = Counter(body.name for body in bodies)
        pending, absent = [], {}
        for body in bodies:
            if any(self._code.any_in(span.start, span.stop - 1) for span in body.inside):
                pending.append(body)
            else:
                self._credit(body)
                if namesakes[body.name] == 1 and not self._needs_no_code(body):
                    absent[body.name] = body
        while pending:
            body = pending.pop()
            self._credit(body)
            pending += [absent.pop(name) for name in self._blame(body) if name in absent]
            self._verdicts.lost_loops += [(body.name, each) for each in self._emptied(body)]
        self._verdicts.lost_loops.sort(key=lambda each: each[1].first)
        return self._verdicts

    def _needs_no_code(self, body: Body) -> bool:
        """Says whether a function is meant to run in the compiler, or is a one-line stub."""
        if any(map(_CONSTEXPR.search, self._lines[body.head.start - 1 : body.head.stop - 1])):
            return True
        return any(self._has_code(each) for each in body.statements)

    def _has_code(self, statement: Statement) -> bool:
        return self._code.any_in(statement.first, statement.end)

    def _credit(self, body: Body) -> None:
        for each in body.statements:
            if own := self._code.between(each.first, each.last):
                # The lines between may be a lambda's, which is judged by itself.
                lines = [each.first] if "{" in each.words else [each.first, *own]
                self._verdicts.has_code |= dict.fromkeys(lines, True)

    def _blame(self, body: Body) -> Iterator[str]:
        """Marks the statements that have no code, and yields the names that they surely call."""
        places = _contexts(body, self._mentioned)
        shared = self._maybe_shared(places)
        absorbed = self._maybe_absorbed(body.statements, shared)
        parents = {each.parent for each in body.statements}
        lost: set[Statement | None] = set()
        spared: set[Statement | None] = set()
        for each in body.statements:
            place = places[each]
            if self._has_code(each) or not place.compiled or self._is_hidden(each):
                continue
            if each.parent in spared or (each in shared and each.parent not in lost):
                spared.add(each)
                continue
            if not place.in_branch:
                yield from _called(each.words)
            in_live_loop = place.loop is not None and self._has_code(place.loop)
            if each.kind in ("quiet", "optional") or (in_live_loop and _only_counts(each)):
                lost |= {each} if each.parent in lost else set()
                continue
            if (each.kind == "branch" or each in absorbed) and each.parent not in lost:
                continue  # it may live on in a select, a minimum or a sum that names another line
            if each not in parents and "".join(each.words[:5]) in _ENDLESS:
                continue  # its one jump may name the line before
            self._verdicts.has_code.setdefault(each.first, False)
            if each.kind == "loop" and place.loop not in lost:
                self._verdicts.lost_loops.append((body.name, each))
            lost.add(each)

    def _emptied(self, body: Body) -> Iterator[Statement]:
        """Yields the outermost loops that still count, and have lost all the work in them."""
        work: dict[Statement, list[bool]] = {}  # for each statement in a loop: whether it is lost
        for each in body.statements:
            if each.kind == "plain" or (each.kind != "loop" and self._has_code(each)):
                around = each.parent
                while around:
                    is_lost = self._verdicts.has_code.get(each.first) is False
                    work.setdefault(around, []).append(is_lost)
                    around = around.parent
        end = 0
        for each in body.statements:
            is_counting = _is_counted(each) and self._code.any_in(each.first, each.last)
            if is_counting and each.first > end and all(work.get(each, [False])):
                end = each.end
                yield each

    def _maybe_shared(self, places: dict[Statement, _Context]) -> set[Statement]:
        """Returns the statements whose code may have been merged with another's.

        Branches that end alike share their ending, and neighbouring stores become one wide store.
        """
        simple = [each for each in places if each.kind in ("plain", "quiet")]
        living = [each for each in simple if self._has_code(each)]
        starts = Counter(map(_start, simple))
        branched = {_start(each) for each in simple if places[each].in_branch}
        stored = {_stored_in(each) for each in living} - {None}
        texts = {tuple(each.words) for each in living if places[each].in_branch}
        shared = {each for each in simple if _stored_in(each) in stored}
        for each in simple:
            if starts[_start(each)] > 1 and _start(each) in branched:
                shared.add(each)
                loop = places[each].loop if _stored_in(each) else None
                while loop and places[loop].in_branch:  # both may be one call of memset
                    shared.add(loop)
                    loop = places[loop].loop
            if each.parent and places[each.parent].in_branch and tuple(each.words) in texts:
                shared.add(each.parent)
        return shared

    def _maybe_absorbed(
        self, statements: list[Statement], shared: set[Statement]
    ) -> set[Statement]:
        """Returns the assignments whose work may be in the instructions of another statement.

        Either live code uses the value, or members that are set in a row take one store.
        """
        absorbed, used = set(), set[str]()
        for each in reversed(statements):
            name, around = _assigned(each), each.parent
            is_tested = around and around.kind == "branch" and name in around.words
            is_used = name in used or (around and is_tested and self._has_code(around))
            if is_used and any(map(str.isidentifier, each.words[1:])):
                absorbed.add(each)
            may_live = each in absorbed or each in shared or each.words[0] == "return"
            if may_live or self._code.any_in(each.first, each.last):
                used.update(each.words[each.words[1:2] == ["="] :])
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
    for each in body.statements:
        if (parent := each.parent) is None:
            places[each] = _Context()
            continue
        outer = places[parent]
        seen = parent.kind != "optional" or mentioned.any_in(parent.last + 1, parent.end - 1)
        places[each] = _Context(
            outer.compiled and seen,
            outer.in_branch or parent.kind in ("branch", "quiet"),  # `do ... while (0)` may break
            parent if parent.kind == "loop" else outer.loop,
        )
    return places


def _maybe_inactive(lines: Sequence[str], mentioned: _Lines) -> set[int]:
    """Returns the lines in those branches of #if that the binary never mentions."""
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
    """Returns the words that name what a statement calls or assigns to."""
    return tuple(takewhile(lambda word: word not in ("(", "[", "=", "<<"), statement.words))


def _stored_in(statement: Statement) -> str | None:
    """Returns the array or structure of which a statement assigns a part."""
    words = statement.words
    ends = (at for at, word in enumerate(words) if word.endswith("="))
    target = words[: next(ends, 0)]
    return next(filter(str.isidentifier, target), None) if len(target) > 1 else None


def _assigned(statement: Statement) -> str | None:
    """Returns the variable that a statement assigns as a whole."""
    words = statement.words
    return words[0] if statement.kind == "plain" and "".join(words[1:2]).endswith("=") else None


def _member_runs(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    """Yields runs of C or C++ assignments to variables that the function does not declare."""
    quiet = (each.words for each in statements if each.kind == "quiet")
    local = {None, *(word for words in quiet if words[0] != "return" for word in words)}
    runs = groupby(statements, lambda each: each.words[-1] == ";" and _assigned(each) not in local)
    return (list(run) for is_member, run in runs if is_member)


def _called(words: list[str]) -> Iterator[str]:
    is_macro = words[0].isupper() and words[1:2] == ["("]  # it may drop its arguments
    if is_macro or not _NOT_RUN.isdisjoint(words):
        return
    for before, name, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if before == "call" or (after == "(" and before not in (".", "->", "::")):
            yield name


def _is_counted(statement: Statement) -> bool:
    """Says whether a loop's own head moves it on. In a `while`, the test may absorb the body."""
    words = statement.words
    has_step = len(words) > 1 and "while" not in words and words[-2:] != [";", ")"]
    return statement.kind == "loop" and has_step


def _only_counts(statement: Statement) -> bool:
    """Says whether a statement is scalar arithmetic, which a loop's counter may have absorbed."""
    words = statement.words
    reads = any(a in ("=", "+=") and b == "*" for a, b in pairwise(words))
    return statement.kind == "plain" and not reads and _READS_OR_CALLS.isdisjoint(words)
