"""Finds a JSON report that was pasted among other text, and so is not a JSON file any more."""

import json
import re
from contextlib import suppress

from ctview.parsers.input import Input

_START = re.compile(r'\{\s{0,99}+"traceEvents"|\[\s{0,99}+\{\s{0,99}+"format":\s?"1"')


def embedded_json(source: Input) -> list[Input]:
    """Each such document as an input of its own. One that does not end takes all the rest."""
    blocks, found = (block for _, block in source.blocks()), []
    text = next(filter(_START.search, blocks), "") + "".join(blocks)
    end = 0
    while start := _START.search(text, end):
        end = len(text)
        with suppress(ValueError, RecursionError):
            end = json.JSONDecoder(object_hook=len).raw_decode(text, start.start())[1]
        found.append(Input.of(text[start.start() : end].encode(errors="replace"), source.name))
    return found
