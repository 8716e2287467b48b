"""Writes the kernels. A comment names the idiom that a line is, so that the judge needs no analysis."""

import random

START = """
t, b, w = simt.linear_thread_idx(), simt.block_idx().x, simt.linear_thread_idx() // 32
s, r, g = simt.shared_array(96, np.int32), simt.shared_array(96, np.int32), simt.shared_array(96, np.int32)
s[t], r[t], g[t], sink = 0, 0, 0, 0
simt.syncthreads()
"""
PARAMETERS = "d, e, f, c, out"
WHO = ["t == 0", "t == 33", "i == 0", "i == 70", "w == 1", "b == 0", "b == 1", "i // 32 == 2", "t % 32 == 3", "t < 40"]
OWN = {"s": "t", "r": "t", "d": "i", "e": "i"}
OTHERS = ["0", "0", "1", "33", "b", "w", "t", "(t + 32) % 64", "t ^ 1", "t // 2", "i % 64", "i // 32"]
FENCES = ["simt.threadfence()"] * 4 + ["simt.threadfence_block()"] * 2 + ["pass"]


class Writer:
    def __init__(self, seed):
        self.random, self.flags = random.Random(seed), iter(range(96))
        self.blocks, self.threads = self.pick((1, 96), (2, 64), (3, 64), (2, 96))
        self.arrays = self.random.sample("srde", self.pick(1, 1, 2, 4))
        self.has_fences, self.boldness = self.chance(0.6), self.pick(0.1, 0.3, 0.7)

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, odds):
        return self.random.random() < odds

    def element(self):
        array = self.pick(*self.arrays)
        return f"{array}[{self.pick(*OTHERS) if self.chance(self.boldness) else OWN[array]}]"

    def access(self, element=None):
        place = element or self.element()
        return self.pick(
            *[[f"sink += {place}"]] * 4,
            *[[f"{place} = {self.pick('0', '1', '1', 'b', 'w', 't')}"]] * 2,
            [f"{place} += {self.pick('1', '0', 't % 2')}  # update"],
            [f"simt.atomic_add({place}, {self.pick(0, 1)})"],
            [f"sink += simt.atomic_max({place}, 1)"],
            [f"guess = {place}  # guess", f"simt.atomic_cas({place}, guess, guess + 1)"],
        )

    def under(self, condition, lines):
        return [f"if {condition}:", *(f"    {each}" for each in lines)]

    def hand_over(self, element):
        """Some threads touch an element and raise a flag; others look for the flag, and touch it too."""
        is_shared = element[0] in "sr" or self.chance(0.2)
        warps = [
            f"w == {n}" if is_shared else f"i // 32 == {n}"
            for n in range(self.threads // 32 * (1 if is_shared else self.blocks))
        ]
        chain, lines, flag = self.random.sample(warps, min(len(warps), self.pick(2, 2, 3, 4))), [], None
        is_gathered = self.chance(0.3)  # the last waits for all the others, on one flag
        for place, who in enumerate(chain):
            steps, is_last = [], place == len(chain) - 1
            if flag and (is_last or not is_gathered):
                steps += [f"while simt.atomic_or({flag}, 0) < {place if is_gathered else 1}:", "    pass"]
            steps += [f"sink += {element}"] if is_gathered and not is_last else self.access(element) * self.chance(0.9)
            if not (flag and is_gathered):
                flag = "f[{}]" if not is_shared else "g[{}]" if self.chance(0.7) else "f[{} + 96 * b]"
                flag = flag.format(next(self.flags))
            steps += [self.pick(*FENCES), *self.access(element) * self.chance(0.08), f"simt.atomic_add({flag}, 1)"]
            lines.append(self.under(f"{who} and t % 32 == 0", steps))
        return [line for part in (sorted(lines, key=lambda _: self.random.random())) for line in part]

    def ticket(self):
        """The block that comes last reads the others' results, and clears the counter."""
        number, array = next(self.flags), self.pick("d", "e")
        last = [f"sink += {array}[0]", self.pick(f"c[{number}] = 0  # heeds", f"sink += c[{number}]  # heeds")]
        take = self.under(f"simt.atomic_add(c[{number}], 1) == {self.blocks - self.pick(1, 1, 1, 2)}", last)
        barrier = ["simt.syncthreads()"] * self.chance(0.8)
        return [*self.access(f"{array}[i]"), *barrier, *self.under("t == 0", [self.pick(*FENCES), *take])]

    def step(self, is_nested=False):
        kind = self.random.random()
        if kind < 0.22:
            return [self.pick(*["simt.syncthreads()"] * 4, "simt.this_grid().sync()")]
        if kind < 0.3 and not is_nested:
            body = [line for _ in range(self.pick(2, 3)) for line in self.step(is_nested=True)]
            return [
                self.pick("for _ in range(2):", "if b != 1:" if "grid" not in "".join(body) else "if True:"),
                *(f"    {each}" for each in body),
            ]
        if kind < 0.55 and self.has_fences and not is_nested:
            if self.chance(0.25):
                return self.ticket()
            return self.hand_over(f"{self.pick(*self.arrays)}[{self.pick(0, 1, 33, 95)}]")
        if kind < 0.6 and self.has_fences:
            return [self.pick(*FENCES)]
        return self.under(self.pick(*WHO), self.access()) if self.chance(0.55) else self.access()


def program_of(seed):
    """Return a kernel's body, its grid and its block."""
    writer = Writer(seed)
    lines = [line for _ in range(writer.pick(2, 3, 5, 8)) for line in writer.step()]
    return "\n".join([START.strip(), *lines, "out[i] = sink"]), writer.blocks, writer.threads
