"""Reads the JSON of GCC's -fsave-optimization-record: `[metadata, passes, records]`."""

import json
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.model.remark import Kind, Remark
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn
from ctview.parsers.remarks.common import Place, function_name, place, profile_of
from ctview.parsers.remarks.gcc_messages import LOOP_FAILED, gcc_remark, is_reason, linked
from ctview.parsers.text_helpers import next_json_item

_KINDS: dict[str, Kind] = {"success": "passed", "failure": "missed"}


class _Location(msgspec.Struct, gc=False):
    file: str | None = None
    line: int = 0
    column: int = 0


class _Item(msgspec.Struct, gc=False):
    expr: str = ""
    stmt: str = ""
    symtab_node: str = ""


class _Frame(msgspec.Struct, gc=False):
    fndecl: str = ""


class _Record(msgspec.Struct, gc=False):
    kind: str
    message: list[str | _Item] = []
    location: _Location | None = None
    function: str | None = None
    inlining_chain: list[_Frame] = []  # innermost first
    children: list["_Record"] = []


def parse(source: Input) -> Profile:
    return profile_of("gcc-opt-record", source, _read)


def _read(source: Input, warn: Warn) -> Iterator[Remark]:
    records = _decode(source, warn)
    # Messages name a function by its declaration, and records by its symbol. Map both to one name.
    names = {
        record.inlining_chain[-1].fndecl: function_name(record.function)
        for record in records
        if record.function and record.inlining_chain
    }
    remarks: list[Remark] = []
    detail: list[_Record] = []
    for record in records:
        remark = _remark(record, names)
        if remark.message == LOOP_FAILED and remarks and is_reason(remarks[-1]):
            remarks.insert(-1, remark)  # the order of the text form, where the reason follows
        else:
            remarks.append(remark)
        detail += record.children
    yield from linked(remarks)
    while detail:
        record = detail.pop()
        detail += record.children
        remark = _remark(record, names)
        # Most failures inside a scope are of attempts that were then made another way.
        yield remark if remark.kind == "passed" else replace(remark, loop=None, bookkeeping=True)


def _remark(record: _Record, names: dict[str, str]) -> Remark:
    at = record.location
    where = place(at.file, at.line, at.column) if at else Place()
    function = record.function and function_name(record.function)
    remark = gcc_remark(_KINDS.get(record.kind, "analysis"), _text(record), where, function)
    if not remark.message:
        return replace(remark, message="(no text)", bookkeeping=True)
    if not remark.callee and len(record.inlining_chain) < 2:
        return remark
    inner = (frame.fndecl for frame in reversed(record.inlining_chain[:-1]))
    return replace(
        remark,
        function=remark.function and names.get(remark.function, remark.function),
        callee=remark.callee and names.get(remark.callee, remark.callee),
        via=tuple(names.get(name) or function_name(name) for name in inner),
    )


def _text(record: _Record) -> str:
    """Returns the message of a GCC optimization record, up to the end of its first line.

    The rest is dropped, because GCC appends unrelated dump output to the message.
    """
    text = ""
    for part in record.message:
        if not isinstance(part, str):
            text += part.expr or part.stmt or part.symtab_node
        elif text.endswith("\n") and text.strip() and not part.startswith(" scalar_type"):
            break
        else:
            text += part
    return text


def _decode(source: Input, warn: Warn) -> list[_Record]:
    data = source.data()
    try:
        try:
            return msgspec.json.decode(data, type=tuple[msgspec.Raw, msgspec.Raw, list[_Record]])[2]
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            encoding = source.text_head.encoding if source.text_head else "utf-8"
            return list(_whole_records(data.decode(encoding, "replace"), warn))
    except msgspec.ValidationError as error:
        raise ParseError(source.name, f"not a valid GCC optimization record ({error})") from error
    except RecursionError:
        raise ParseError(
            source.name, "GCC's optimization records are nested too deeply to read"
        ) from None


def _whole_records(text: str, warn: Warn) -> Iterator[_Record]:
    """Yields the records of a truncated or damaged file, up to the damage.

    This is the slow fallback for when the file cannot be decoded at once.
    """
    decoder = json.JSONDecoder(strict=False)
    try:
        position = text.index("[") + 1
        for _ in ("metadata", "passes"):
            position = decoder.raw_decode(text, next_json_item(text, position))[1]
        position = text.index("[", position) + 1
        while not text.startswith("]", position := next_json_item(text, position)):
            record, position = decoder.raw_decode(text, position)
            yield msgspec.convert(record, _Record)
    except ValueError:
        warn(
            None,
            "GCC's optimization records are cut short or damaged; only those before the damage "
            "are shown",
        )
