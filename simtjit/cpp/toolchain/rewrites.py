"""The changes to the user's text that no macro can make. Only a macro for `__ubuf__` moves a column."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator, Mapping

_NOT_CODE = re.compile(
    r"""//(?:[^\r\n\\]|(?<![\udc80-\udcff])\\(?:\r\n|[\r\n])|\\)*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"""
    r""""(?:[\udc80-\udcff]\\|\\.|[^"\\\r\n])*"|(?<!\w)(?:[LU]|u8?)?'(?:\\.|[^'\\\r\n])*'""",
    re.DOTALL,
)
_TRAILING_BYTE = re.compile(r"(?<=[\udc80-\udcff])\\")  # in GBK, a character's second byte can be a backslash's
_TOKEN = re.compile(r"\\\r?\n|\[[^][;{}]*\]|\w+|\S|[\r\n]")
_ENTRY = re.compile(r"__global__[\w\s\\]{0,200}?\b(__aicore__)|(__aicore__)[a-z\s\\]{0,200}__global__")
_UBUF_MACRO = re.compile(r"#[ \t]*define[ \t]+(\w+)(\([\w \t,]*\))?[ \t][\w \t]*\b__ubuf__\b[\w \t]*(?=[\r\n]|\Z)")
_UBUF_POINTERS = re.compile(r"\*\s*(__ubuf__)\s+\w+\s*\[")  # an array of pointers that is itself in UB
_UBUF_ARGUMENT = re.compile(r"<[\w:\s,]{0,200}?\b(__ubuf__)\b[\w:\s,]{0,200}>\s*\(")
NO_ARGUMENT = "__NOT_UB"  # nothing declares it
_INCLUDE = re.compile(r'(?:#\s*(?:include|import)|__has_include\s*\()\s*(?:"([^"\r\n]+)"|<([^>\r\n]+)>)')


def _decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def includes(content: bytes) -> list[tuple[str, bool]]:
    """Return each name that may be included, and whether it is in quotes. `#if` is not followed."""
    return [(quoted or angled, bool(quoted)) for quoted, angled in _INCLUDE.findall(_decoded(content))]


def _code_of(text: str) -> str:
    return _NOT_CODE.sub(lambda found: " " * len(found[0]), text)


@functools.lru_cache(maxsize=4)
def ubuf_macros(content: bytes) -> dict[str, bool]:
    """Return the macros for `__ubuf__`, alone or with an element type, and whether each takes arguments."""
    found = _UBUF_MACRO.findall(_code_of(_decoded(content))) if b"__ubuf__" in content else ()
    return {name: bool(parameters) for name, parameters in found}


def declares_ubuf(content: bytes, alias: str, line: int, macros: Collection[str]) -> Iterator[bool]:
    """Say of each `typedef` or `using` that has this name on this line whether its type is `__ubuf__`."""
    code, starts = _code_and_lines(content)
    if line >= len(starts):
        return
    for name in re.compile(rf"\b{re.escape(alias)}\b").finditer(code, starts[line - 1], starts[line]):
        first = max(code.rfind(each, 0, name.start()) for each in ";{") + 1
        before, after = code[first : name.start()], code[name.end() : code.find(";", name.end())]
        if re.search(r"\btypedef\b|\busing\s*$", before):
            words = re.findall(r"\w+", re.sub(r"(?s)<.*>", "", before if "typedef" in before else after))
            yield "__ubuf__" in words or not set(words).isdisjoint(macros)


@functools.lru_cache(maxsize=64)
def _code_and_lines(content: bytes) -> tuple[str, list[int]]:
    text = _decoded(content)
    return _code_of(text), [0, *(each.end() for each in re.finditer(r"\r\n|\r|\n", text)), len(text)]


def rewritten(content: bytes, macros: Mapping[str, bool], redirects: Mapping[str, str]) -> bytes:
    def redirected(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return found[0][: -len(name) - 2] + redirects[name] if name in redirects else found[0]

    text = _NOT_CODE.sub(_without_false_backslashes, _INCLUDE.sub(redirected, _decoded(content)))
    code = _code_of(text)
    # An operator's entry would be both a kernel and a device function.
    edits = [(*each.span(each.lastindex or 0), "__vector__") for each in _ENTRY.finditer(code)]
    edits += ((*each.span(1), "__UBUF__") for each in _UBUF_POINTERS.finditer(code))
    edits += ((*each.span(1), NO_ARGUMENT) for each in _UBUF_ARGUMENT.finditer(code))  # a template would lose it
    # Outside a function, or if it is `extern`, a variable must be CUDA's `__shared__`. `storage` finds the others.
    words = {"__ubuf__", *(name for name, takes_arguments in macros.items() if not takes_arguments)}
    for word in _storage_words(code, words) if any(each in code for each in words) else ():
        edits.append((*word.span(), "__UBUF__" if word[0] == "__ubuf__" else f"__UBUF__ {word[0]}"))
    pieces, at = list[str](), 0
    for start, end, new in sorted(set(edits)):
        pieces += text[at:start], new
        at = end
    return "".join([*pieces, text[at:]]).encode(errors="surrogateescape")


def _without_false_backslashes(found: re.Match[str]) -> str:
    return _TRAILING_BYTE.sub(" " if found[0][0] == "/" else r"\\\\", found[0]) if found[0][0] != "R" else found[0]


def _storage_words(code: str, words: Collection[str]) -> Iterator[re.Match[str]]:
    """Yield the words that open a plain declaration: one with no pointer, reference, parameter or alias."""
    depth, may_declare, in_directive = 0, True, False
    candidate: re.Match[str] | None = None
    text = ""
    for token in _TOKEN.finditer(code):
        previous, text = text, token[0]
        if text in (";", "{", "}") or (in_directive and text in ("\r", "\n")):
            if candidate is not None and not depth and (text == ";" or previous[-1] == "]"):
                yield candidate
            depth, may_declare, candidate = 0, True, None
            in_directive = in_directive and text in ";{}"
        elif text in ("(", "<", "[", ")", ">", "]"):
            depth = max(depth + (1 if text in "(<[" else -1), 0)
        elif text == "#":
            in_directive = True
        elif text in ("*", "&", "=", "typedef", "using") and (not depth or previous == "("):
            may_declare, candidate = False, None
        elif text in words and may_declare and not depth:
            candidate = token
