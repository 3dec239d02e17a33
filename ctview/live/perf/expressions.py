"""Evaluates the DWARF expressions with which unwind rules describe unusual frames."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping

Expression = tuple[tuple[int, int], ...]  # each DW_OP, and its operand

DEREF, CONSTANT, PLUS, REGISTER = 0x06, 0x11, 0x22, 0x70  # a register's number is added to the last
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    PLUS: operator.add,
    0x24: lambda value, bits: value << (bits & 63),
    0x2A: operator.ge,
}


def evaluate(
    expression: Expression, registers: Mapping[int, int], word: Callable[[int], int], frame: int = 0
) -> int:
    """Returns the value, or 0 if it needs a register, a word or an operation that is unknown."""
    stack = [frame]
    try:
        for operation, operand in expression:
            if operation == CONSTANT:
                stack.append(operand)
            elif operation in _BINARY:
                stack[-2:] = [_BINARY[operation](*stack[-2:])]
            elif operation == DEREF:
                if not (value := word(stack.pop())):
                    return 0
                stack.append(value)
            else:
                stack.append(registers[operation - REGISTER] + operand)
    except (KeyError, IndexError, TypeError):
        return 0
    return stack[-1] if expression else 0
