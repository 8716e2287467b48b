"""The changes to the user's text that no macro can make. Each keeps the columns where they are."""

from __future__ import annotations

import re

_NOT_CODE = re.compile(
    r"""//(?:[^\r\n\\]|(?<![\udc80-\udcff])\\(?:\r\n|[\r\n])|\\)*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"""
    r""""(?:[\udc80-\udcff]\\|\\.|[^"\\\r\n])*"|(?<!\w)'(?:\\.|[^'\\\r\n])*'""",
    re.DOTALL,
)
_TRAILING_BYTE = re.compile(r"(?<=[\udc80-\udcff])\\")  # in GBK, a character's second byte can be a backslash's
_TOKEN = re.compile(r"\w+|::|\S")
_ATTRIBUTE = r"(?:alignas|__align__|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
# What can stand between the start of a declaration and its `__ubuf__`.
_BEFORE_STORAGE = re.compile(rf"(?:^|[;{{}}):\\\n])(?:\s|{_ATTRIBUTE}|\b(?!typedef\b)\w+\b)*\Z")
_ENTRY = re.compile(r"__global__(?:\s|\\|\w+)*?\b(__aicore__)|(__aicore__)(?:\s|\\|inline|static)*__global__")
_INCLUDE = re.compile(r'(?:#\s*(?:include|import)|__has_include\s*\()\s*(?:"([^"\r\n]+)"|<([^>\r\n]+)>)')


def _decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def includes(content: bytes) -> list[tuple[str, bool]]:
    """Return each name that may be included, and whether it is in quotes. `#if` is not followed."""
    return [(quoted or angled, bool(quoted)) for quoted, angled in _INCLUDE.findall(_decoded(content))]


def rewritten(content: bytes) -> bytes:
    text = _NOT_CODE.sub(_without_false_backslashes, _decoded(content))
    code, edits = _NOT_CODE.sub(lambda found: " " * len(found[0]), text), list[tuple[int, str]]()
    # `__ubuf__` is both a storage class and a pointer's qualifier.
    edits += ((each.start(), "__UBUF__") for each in re.finditer(r"\b__ubuf__\b", code) if _is_storage(code, each))
    # An operator's entry would be both a kernel and a device function.
    edits += ((each.start(each.lastindex or 0), "__vector__") for each in _ENTRY.finditer(code))
    letters = list(text)
    for start, word in edits:
        letters[start : start + len(word)] = word
    return "".join(letters).encode(errors="surrogateescape")


def _without_false_backslashes(found: re.Match[str]) -> str:
    return _TRAILING_BYTE.sub(" " if found[0][0] == "/" else r"\\\\", found[0]) if found[0][0] != "R" else found[0]


def _is_storage(code: str, word: re.Match[str]) -> bool:
    """Whether it opens the declaration of a variable that is no pointer or reference."""
    before = code[max(word.start() - 200, 0) : word.start()]
    opening = _BEFORE_STORAGE.search(before)
    if (
        opening is None
        or before[: opening.start() + 1].rstrip().endswith((",", "(", "=", "<"))
        or "typedef" in re.split(r"[;{}]", before)[-1]
    ):
        return False
    depth = 0
    for token in (each[0] for each in _TOKEN.finditer(code, word.end())):
        depth += (token in "<(") - (token in ">)")
        if depth < 0 or (not depth and token in ("*", "&", "#", "{")):
            return False
        if not depth and token in (";", "[", ",", "="):
            return True
    return False
