"""Regular expressions must mean the same on every Python that ctview runs on."""

import importlib
import pkgutil
import re
from re import _constants as ops
from re import _parser

import ctview

_SAFE = (ops.ATOMIC_GROUP, ops.IN, ops.LITERAL, ops.NOT_LITERAL, ops.ANY)


def has_unsafe_repeat(node):
    if isinstance(node, tuple) and node and node[0] is ops.POSSESSIVE_REPEAT:
        body = node[1][2]
        if len(body) != 1 or body[0][0] not in _SAFE:
            return True
    return isinstance(node, tuple | list | _parser.SubPattern) and any(map(has_unsafe_repeat, node))


def is_unsafe(pattern):
    return has_unsafe_repeat(_parser.parse(pattern.pattern, pattern.flags))


def test_a_possessive_repeat_has_an_atomic_body():
    """Up to 3.11.4, as in Debian 12, `(?:ab)*+` loses its place after half a match."""
    assert is_unsafe(re.compile("x((?:ab)*+)")) and not is_unsafe(re.compile("(?>ab)*+c++"))
    names = [module.name for module in pkgutil.walk_packages(ctview.__path__, "ctview.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    unsafe = {
        f"{module.__name__}.{name}"
        for module in modules
        for name, value in vars(module).items()
        if isinstance(value, re.Pattern) and is_unsafe(value)
    }
    assert unsafe == set()
