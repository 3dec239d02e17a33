"""Parses JSON reports that were pasted among other text."""

import json
from collections.abc import Iterator
from contextlib import suppress

from ctview.model.merge import merge
from ctview.model.profile import Profile
from ctview.parsers import detectors, time_trace
from ctview.parsers.input import Input
from ctview.parsers.remarks import gcc_record


def parse(source: Input) -> Profile:
    readers = (
        (detectors.time_trace, time_trace.parse),
        (detectors.gcc_opt_record, gcc_record.parse),
    )
    return merge(
        read(Input.of(document.encode(errors="replace"), source.name))
        for document in _documents(source)
        for fits, read in readers
        if fits(document)
    )


def _documents(source: Input) -> Iterator[str]:
    """Yields each JSON report in the text. An unterminated one extends to the end of the text."""
    blocks = (block for _, block in source.blocks())
    text = next(filter(detectors.JSON_REPORT_START.search, blocks), "") + "".join(blocks)
    end = 0
    while start := detectors.JSON_REPORT_START.search(text, end):
        end = len(text)
        with suppress(ValueError, RecursionError):
            end = json.JSONDecoder(object_hook=len).raw_decode(text, start.start())[1]
        yield text[start.start() : end]
