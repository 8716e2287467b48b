import contextlib
import inspect

import numpy as np
import pytest

import simtjit


def load(text, **options):
    return simtjit.load(source=inspect.cleandoc(text), **options)


def line_of(text, marker="// here"):
    return next(number for number, line in enumerate(inspect.cleandoc(text).splitlines(), 1) if marker in line)


def lanes(body, dtype="int", before="", threads=32):
    """Return what each thread `t` leaves in `r`."""
    module = load(
        f"{before}\n__global__ void k({dtype}* out) {{ int t = threadIdx.x; {dtype} r;\n{body}\nout[t] = r; }}"
    )
    out = np.zeros(threads, {"int": np.int32, "unsigned": np.uint32, "float": np.float32}.get(dtype, dtype[:-2]))
    module.k[1, threads](out)
    return out.tolist()


@contextlib.contextmanager
def fault(kind, text, match=None):
    with pytest.raises(simtjit.KernelFault, match=match) as caught:
        yield
    assert (caught.value.kind, caught.value.lineno) == (kind, line_of(text))


def findings(launch):
    with contextlib.suppress(simtjit.HazardError), simtjit.sanitize() as report:
        launch()
    return report.findings
