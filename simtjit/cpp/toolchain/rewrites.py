"""The changes to the user's text that no macro can make. Only an alias of `__ubuf__` moves a column."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

_NOT_CODE = re.compile(
    r"""//(?:[^\r\n\\]|(?<![\udc80-\udcff])\\(?:\r\n|[\r\n])|\\)*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"""
    r""""(?:[\udc80-\udcff]\\|\\.|[^"\\\r\n])*"|(?<!\w)'(?:\\.|[^'\\\r\n])*'""",
    re.DOTALL,
)
_TRAILING_BYTE = re.compile(r"(?<=[\udc80-\udcff])\\")  # in GBK, a character's second byte can be a backslash's
_TOKEN = re.compile(r"\\\r?\n|\w+|\S|[\r\n]")
_ENTRY = re.compile(r"__global__[\w\s\\]{0,200}?\b(__aicore__)|(__aicore__)[a-z\s\\]{0,200}__global__")
_STRUCT = re.compile(r"\b(struct|union|class)\b(\s+\w+)?\s*$")
# Names that stand for `__ubuf__`, alone or with an element type.
_ALIAS = re.compile(
    r"#[ \t]*define[ \t]+(\w+)[ \t][\w \t]*\b__ubuf__\b[\w \t]*(?=[\r\n]|\Z)"
    r"|\busing\s+(\w+)\s*=[\w\s]{0,80}\b__ubuf__\b[\w\s]{0,80};|\btypedef\s+__ubuf__\b[\w\s]{0,80}\s(\w+)\s*;"
)
_INCLUDE = re.compile(r'(?:#\s*(?:include|import)|__has_include\s*\()\s*(?:"([^"\r\n]+)"|<([^>\r\n]+)>)')


def _decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def includes(content: bytes) -> list[tuple[str, bool]]:
    """Return each name that may be included, and whether it is in quotes. `#if` is not followed."""
    return [(quoted or angled, bool(quoted)) for quoted, angled in _INCLUDE.findall(_decoded(content))]


def _code_of(text: str) -> str:
    return _NOT_CODE.sub(lambda found: " " * len(found[0]), text)


def ubuf_aliases(content: bytes) -> set[str]:
    return {"".join(each) for each in _ALIAS.findall(_code_of(_decoded(content)))} if b"__ubuf__" in content else set()


def rewritten(content: bytes, aliases: Collection[str], redirects: Mapping[str, str]) -> bytes:
    def redirected(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return found[0][: -len(name) - 2] + redirects[name] if name in redirects else found[0]

    text = _NOT_CODE.sub(_without_false_backslashes, _INCLUDE.sub(redirected, _decoded(content)))
    code = _code_of(text)
    # An operator's entry would be both a kernel and a device function.
    edits = [(*each.span(each.lastindex or 0), "__vector__") for each in _ENTRY.finditer(code)]
    # `__ubuf__` is both a storage class and a pointer's qualifier.
    for word in _storage_words(code, {"__ubuf__", *aliases}) if aliases or "__ubuf__" in code else ():
        edits.append((*word.span(), "__UBUF__" if word[0] == "__ubuf__" else f"__UBUF__ {word[0]}"))
    pieces, at = list[str](), 0
    for start, end, new in sorted(edits):
        pieces += text[at:start], new
        at = end
    return "".join([*pieces, text[at:]]).encode(errors="surrogateescape")


def _without_false_backslashes(found: re.Match[str]) -> str:
    return _TRAILING_BYTE.sub(" " if found[0][0] == "/" else r"\\\\", found[0]) if found[0][0] != "R" else found[0]


def _storage_words(code: str, words: Collection[str]) -> Iterator[re.Match[str]]:
    """Yield the words that open the declaration of a variable which is no pointer, reference or parameter."""
    depth, may_declare, in_directive = 0, True, False
    candidate: re.Match[str] | None = None
    outside: list[re.Match[str] | None] = []  # for each open brace, the candidate whose struct it may define
    for token in _TOKEN.finditer(code):
        text = token[0]
        if text == "{":
            is_struct = candidate is not None and _STRUCT.search(code, candidate.end(), token.start())
            outside.append(candidate if is_struct else None)
            if candidate is not None and not is_struct and "(" not in code[candidate.end() : token.start()]:
                yield candidate
        if candidate is not None and not depth and text in (";", "[", ",", "="):
            yield candidate
        if text in (";", "{", "}") or (in_directive and text in ("\r", "\n")):
            depth, may_declare, candidate = 0, True, outside.pop() if text == "}" and outside else None
            in_directive = in_directive and text in ";{}"
        elif text in ("(", "<", ")", ">"):
            depth = max(depth + (1 if text in "(<" else -1), 0)
        elif text == "#":
            in_directive = True
        elif not depth and text in ("*", "&", "[", ",", "=", "typedef", "using"):
            may_declare, candidate = may_declare and text == "[" and candidate is None, None
        elif text in words and may_declare and not depth:
            candidate = token
