"""What a piece of compiled code does and names, whatever its comments, docstrings and line numbers are."""

import bisect
import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from mtil_baselines.runner.identity import digest

_NO_EFFECT = ("NOP", "EXTENDED_ARG")
_FOR_READERS = ("__doc__", "__firstlineno__")


class Names(NamedTuple):
    paths: tuple[tuple[str, ...], ...]  # each a global, and the attributes that are taken from it at once
    imports: tuple[str, ...]  # a relative one starts with its dots


def _instructions(code: CodeType) -> list[dis.Instruction]:
    kept: list[dis.Instruction] = []
    for each in dis.get_instructions(code):
        if each.opname == "STORE_NAME" and each.argval in _FOR_READERS and kept[-1].opname == "LOAD_CONST":
            kept.pop()
        elif each.opname not in _NO_EFFECT:
            kept.append(each)
    return kept


def code_checksum(code: CodeType) -> str:
    instructions = _instructions(code)
    offsets = [each.offset for each in instructions]

    def place(offset: int) -> int:
        return bisect.bisect_left(offsets, offset)

    def argument(each: dis.Instruction) -> object:
        if each.opcode in dis.hasjrel or each.opcode in dis.hasjabs:
            return place(each.argval)
        if each.opcode not in dis.hasconst:
            return each.argval, each.argrepr
        constant = code.co_consts[each.arg or 0]
        if isinstance(constant, CodeType):
            return code_checksum(constant)
        return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant

    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return digest(
        [(each.opname, argument(each)) for each in instructions],
        [(place(each.start), place(each.end), place(each.target)) for each in handlers],
        [code.co_argcount, code.co_kwonlyargcount, code.co_varnames],
    )


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Also in the functions and classes within it."""
    paths: list[list[str]] = []
    imports: list[str] = []
    for inner in _with_inner_code(code):
        instructions, is_in_a_path = _instructions(inner), False
        for index, each in enumerate(instructions):
            if is_in_a_path and each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                paths[-1].append(each.argval)
                continue
            is_in_a_path = each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            if is_in_a_path or each.opname == "STORE_GLOBAL":
                paths.append([each.argval])
            elif each.opname == "IMPORT_NAME":
                imports.append("." * instructions[index - 2].argval + each.argval)
    return Names(tuple(dict.fromkeys(map(tuple, paths))), tuple(imports))


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
