"""What AArch64 needs and x86-64 forgives. No run can show an ordering reliably, so these read the code."""

import platform
import re

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit.ops import atomics
from tests.support import kernel_of

# What the LLVM text and the assembly hold if later accesses wait for a read.
ACQUIRING = {
    "atomic": {"llvm": r"load atomic i\d+, .* seq_cst", "aarch64": r"\bldar\b"},
    "plain": {"llvm": r"fence acquire", "aarch64": r"dmb\s+ishld"},
}


def holds(inspection, patterns):
    in_assembly = patterns.get(platform.machine(), "")
    return re.search(patterns["llvm"], inspection.llvm) and re.search(in_assembly, inspection.assembly)


@pytest.mark.parametrize(
    "read, kind",
    [
        ("simt.atomic_add(flag[0], 0)", "atomic"),
        ("simt.atomic_cas(flag[0], 2, 2)", "atomic"),
        ("simt.atomic_max(flag[i], 0)", "atomic"),
        ("flag[0]", "plain"),
        ("flag[i]", "plain"),
    ],
)
def test_data_is_read_after_the_flag_that_a_thread_waits_on(read, kind):
    k = kernel_of("flag, data, out", f"while {read} == 0:\n    pass\nout[i] = data[i]")
    assert holds(k.inspect(*np.zeros((3, 32), np.int32)), ACQUIRING[kind])


def test_waiting_on_shared_memory_costs_no_fence():
    body = "flag = simt.shared_array(1, np.int32)\nflag[0] = out[0]\nwhile flag[0] == 0:\n    pass"
    assert "fence acquire" not in kernel_of("out", body).inspect(np.zeros(1, np.int32)).llvm


def test_threadfence_orders_stores_too():
    k = kernel_of("flag, data", "data[i] = 1\nsimt.threadfence()\nflag[0] = 1")
    assert holds(k.inspect(*np.zeros((2, 32), np.int32)), {"llvm": "fence seq_cst", "aarch64": r"dmb\s+ish\b"})


@pl.vector_function(mode="simt", max_threads=32)
def count(counter):
    pl.simt.atomic_add(counter[0], 1)


def retyping_kernel():
    @pl.jit
    def outer(workspace: pl.Ptr[pl.DT_UINT8]):
        with pl.section_vector():
            count[32](pl.make_tensor(workspace, [1], dtype=pl.DT_INT32))

    return outer


@pytest.mark.skipif(atomics.NEEDS_ALIGNMENT, reason="only x86-64 has misaligned atomics")
def test_a_misaligned_atomic_works_where_the_host_has_them(engine):
    aligned = np.zeros(2, np.int64).view(np.uint8)
    retyping_kernel()[2](aligned[1:])
    assert aligned.tolist() == [0, 64] + [0] * 14


def test_elsewhere_an_atomic_through_a_retyped_pointer_must_be_aligned(engine, monkeypatch):
    monkeypatch.setattr(atomics, "NEEDS_ALIGNMENT", True)
    outer, words = retyping_kernel(), np.zeros(8, np.int32)
    outer[2](words.view(np.uint8)[4:])
    with pytest.raises(simtjit.KernelFault, match="`workspace` does not start at an address that is aligned"):
        outer[2](words.view(np.uint8)[14:])
    assert words.tolist() == [0, 64, 0, 0, 0, 0, 0, 0]
