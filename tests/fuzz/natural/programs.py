"""Writes the programs. In a template, `{kind}` is an expression or a name of that kind, and `BODY` a nested block."""

import random
import re

PRELUDE = """
import dataclasses, functools, math, operator, typing

TABLE = np.array([3, -1, 4, 1, -5, 9, 2, 6])

class Point(typing.NamedTuple):
    a: int
    b: int = 1

    def __add__(self, other):
        return Point((self.a + other.a) % 97, self.b - other.b)

    @property
    def area(self):
        return self.a * self.b % 101

@dataclasses.dataclass
class Tally:
    total: int
    last: list
    width: int = 3

    def push(self, v):
        if v % 5 == 0:
            return 0
        self.total = (self.total * 3 + v) % 1009
        for j in range(self.width - 1):
            self.last[j] = self.last[j + 1]
        self.last[-1] = v
        return self.total

@dataclasses.dataclass
class Job:
    inputs: tuple
    origin: Point
    missing: object
    size: simtjit.Const

def at(view, place):
    return view[place % len(view)] if len(view) else -1

def bump(items, v):
    for j, old in enumerate(items):
        if old > v:
            items[j] = v
            return j
    items[0] += 1
    return -1

def pick(first, second, v):
    if v % 2:
        return first
    return second

def scaler(by):
    return lambda v: v * by % 89
"""
START = """
x, m = job.inputs
n0, n1, n2 = i, x[i], 3
l0, l1, l2 = [0] * 3, [x[i + j] for j in range(job.size)], [1, 2, i]
g0 = [[0] * 3 for _ in range(2)]
p0, p1 = job.origin, Point(i)
t0, t1 = Tally(0, [0, 0, 0]), Tally(i, [1, 1, 1])
v0, v1 = x, m[i % 6]
w0, w1 = out[i, 0], out[i, 1]
def f0(v):
    nonlocal n2
    n2 = (n2 + v) % 53
    return n2 + n1
"""
END = """
out[i, 2, :] = n0, n1, n2, p0.a, p0.b, p1.area, t0.total, t1.total
for k, part in enumerate((l0, l1, l2, g0[0], g0[1], t0.last, t1.last, v0)):
    out[i, 3, k] = sum((j + 1) * e for j, e in enumerate(part))
"""
NAMES = {"N": "n0 n1 n2", "L": "l0 l1 l2", "P": "p0 p1", "T": "t0 t1", "V": "v0 v1", "W": "w0 w1", "k": "0 1 2 -1"}
# The first of each kind is a leaf.
EXPRESSIONS = {
    "int": """
        {N}; i; {k}; 7; ({int} + {int}); ({int} - {int}); {int} * {int} % 211; {list}[{k}]; {list}[{int} % 3]; {L}[{k}]
        g0[{int} % 2][{k}]; {point}.a; {P}.area; {T}.total; {T}.push({small}); bump({L}, {small}); f0({small})
        at({view}, {int}); len({view}); sum({view}); sum({list}); max({list}); TABLE[{int} % 8]; scaler({int})({int})
        ({int} if {test} else {int}); ({N} := {small}); int({test}); min({int}, {int}, key=abs); np.clip({int}, -9, 50)
        sum(e * {N} for e in {view} if e % 3); max((e - j for j, e in enumerate({view})), default=0); abs({int})
        sum(a * b for a, b in zip({list}, {view})) % 499; operator.xor({int}, 5); (lambda a, b=2: a - b + {N})({int})
        (0 if job.missing is None else unknown); at(x.view(np.int16), {int}); m.ravel()[{int} % 48]; len(range({int}))
    """,
    "small": "{N} % 100; {int} % 100; {int} % 100 - 50",
    "bound": "{k}; {int} % 12; {int} % 60 - 20; None; 5",
    "test": """
        {N} % 2 == 0; {int} < {int}; {int} % 3 == 1; ({test} and {test}); ({test} or {test}); (not {test})
        {list} == {list}; {point} < {point}; {int} in {list}; any(e > {N} for e in {view}); all(e for e in {list})
    """,
    "list": """
        {L}; {L}; [{small}, {small}, {small}]; [{small} + j for j in range(3)]; {list}[::-1]; list({list}); {T}.last
        ({list} if {test} else {list}); sorted({list}); [(a - b) % 71 for a, b in zip({list}, {list})]; g0[{k} % 2]
        [{small}] * 3; ({list}[1:] + [{small}]); pick({list}, {list}, {int})
    """,
    "point": """
        {P}; Point({small}, {small}); ({point} + {point}); {P}._replace(b={small}); ({point} if {test} else {point})
        max({point}, {point}); (p0, p1)[{int} % 2]
    """,
    "tally": "{T}; Tally({small}, list({list})); dataclasses.replace({T}, last=[0] * 3); pick({T}, {T}, {int})",
    "view": """
        {V}; {view}[{bound}:{bound}]; {view}[{bound}:{bound}:{step}]; m[{int} % 6]; m[{bound}:, {int} % 8]; {W}
        ({view} if {test} else {view}); x.reshape(-1, 4)[{int} % 12]; m.T[{int} % 8]; (x, m[0], TABLE)[{int} % 3]
        {view}[n0 : n0 + 3]; {view}[2 * (i - 20) : i * 2 - 35 : 2]; {view}[-3:{k}]
    """,
    "step": "2; -1; -3; {int} % 3 + 1; {int} % 2 * 3 - 2",
}
STATEMENTS = """
    {N} = {small}; {N} += {small}; {L}[{k}] = {small}; {L}[{k}] += {small}; {L} = list({list}); {L} = {list}
    l0, l1 = l1, l0; {L}[0], {L}[2] = {small}, {small}; {L}.reverse(); {L}[:] = {list}; g0[{k} % 2][{k}] -= {small}
    {L}.append({small})\\nLAST.pop(0); {P} = {point}; {T} = {tally}; {T}.total = {small}; {T}.push({small})
    t0, t1 = t1, t0
    {V} = {view}; v0, v1 = v1, v0; w0, w1 = w1, w0; {W}[{int} % 8] += {small}; {W}[{bound}:{bound}:{step}] = {small}
    {W}.view(np.int32)[{int} % 8 * 2] = {int} % 99; {N}, *rest = {list}\\nn1 = rest[1]; {N}, _ = {point}
    for j in range(3):\\n    {L}[j] = ({L}[j - 1] + {small}) % 307
    for a in range(2):\\n    for b in range(3):\\n        g0[a][b] += {small} * a + b
    for j, e in enumerate({view}[n1 % 9 - 4 : n1 % 9 - 1]):\\n    {L}[j] += e
    {W}[{bound}:{bound}] += {small}; {W}[:3] = {list}
    for row in g0:\\n    row[{k}] = {small}
    tmp = list({list})\\ntmp[{k}] += {small}\\n{N} = tmp[0] + tmp[2]
"""
BLOCKS = """
    if {test}:\\nBODY; if {test}:\\nBODY\\nelse:\\nBODY; for _ in range({int} % 4):\\nLOOP; for n1 in range(3):\\nLOOP
    for n0 in {view}[:4]:\\nLOOP\\nelse:\\nBODY; for n0 in {list}:\\nLOOP; for n1, n0 in enumerate({view}[-3:]):\\nLOOP
    for j in range(3):\\n    {L}[j] += j\\nLOOP\\nelse:\\nBODY
    COUNT = {int} % 4\\nwhile (COUNT := COUNT - 1) >= 0:\\nLOOP\\nelse:\\nBODY
    match {int} % 4:\\n case 0:\\nBODY\\n case 1 | 2 if {test}:\\nBODY\\n case _:\\nBODY
    match {point}:\\n case Point(0, n1):\\nBODY\\n case (n0, _) if {test}:\\nBODY
"""


def _split(text):
    return [each.strip().replace("\\n", "\n") for line in text.strip().splitlines() for each in line.split(";")]


class Writer:
    def __init__(self, seed):
        self.random, self.counters = random.Random(seed), 0
        self.is_walrus_allowed = True

    def filled(self, template, depth):
        # Python forbids `:=` in much of a comprehension, and in a lambda it would make the name local.
        outer, self.is_walrus_allowed = self.is_walrus_allowed, self.is_walrus_allowed and " for " not in template
        text = re.sub(r"\{(\w+)\}", lambda match: self.expression(match[1], depth), template)
        self.is_walrus_allowed = outer
        return text

    def expression(self, kind, depth):
        if kind in NAMES:
            return self.random.choice(NAMES[kind].split())
        options = [each for each in _split(EXPRESSIONS[kind]) if self.is_walrus_allowed or ":=" not in each]
        is_leaf = depth <= 0 or self.random.random() < 0.15
        text = self.filled(options[0] if is_leaf else self.random.choice(options), depth - 1)
        return f"({text})" if "%" in text else text

    def block(self, depth, in_loop, count):
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        if in_loop and self.random.random() < 0.15:
            return [self.filled("if {test}:", 2), f"    {self.random.choice(['break', 'continue'])}"]
        template = self.random.choice(_split(BLOCKS if depth and self.random.random() < 0.45 else STATEMENTS))
        self.counters += 1
        text, lines = self.filled(template.replace("COUNT", f"c{self.counters}"), 3), []
        for line in text.replace("LAST", text[:2]).splitlines():
            if line in ("BODY", "LOOP"):
                inner = self.block(depth - 1, in_loop or line == "LOOP", self.random.randint(1, 3))
                lines += [f"    {each}" for each in inner]
            else:
                lines.append(line)
        return lines


def source_of(seed):
    """Return a module that defines `thread(i, job, out)`."""
    lines = [*START.strip().splitlines(), *Writer(seed).block(2, False, 5), *END.strip().splitlines()]
    return PRELUDE + "\ndef thread(i, job, out):\n" + "".join(f"    {line}\n" for line in lines)
