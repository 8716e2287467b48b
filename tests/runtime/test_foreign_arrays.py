"""Arrays of other libraries: DLPack producers, torch's storage, and masked arrays."""

import ctypes
import struct
import weakref

import ml_dtypes
import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import asc, simt


@simtjit.kernel
def copy(x, out):
    out[simt.lane_id()] = x[simt.lane_id()]


@pl.vector_function(mode="simt", max_threads=4)
def strict_copy(x: pl.Tensor[[4], pl.DT_FP32], out: pl.Tensor[[4], pl.DT_FP32]):
    out[pl.simt.linear_thread_idx()] = x[pl.simt.linear_thread_idx()]


@pl.jit()
def outer_copy(x: pl.Tensor[[4], pl.DT_FP32], out: pl.Ptr[pl.DT_FP32]):
    for i in pl.range(4):
        pl.make_tensor(out, [4])[i] = x[i]


on_every_path = pytest.mark.parametrize(
    "launch", [copy[4], strict_copy[4], outer_copy[1]], ids=["relaxed", "strict", "outer"]
)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Exporter:
    """Packs a `DLManagedTensorVersioned` of one axis, so that no library's version matters."""

    def __init__(
        self, array, *, major=1, flags=0, device=1, kind=(2, 32, 1), offset=0, size=4, stride=None, null=False
    ):
        self.array, self.requests, self.deleted = array, [], 0
        self.deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.delete)
        self.axis = np.array([size, stride or 0], np.int64)
        shape, deleter = self.axis.ctypes.data, ctypes.cast(self.deleter, ctypes.c_void_p).value
        tensor = (0 if null else array.ctypes.data, device, 0, 1, *kind, shape, shape + 8 if stride else 0, offset)
        self.managed = ctypes.create_string_buffer(struct.pack("IIPPQPiiiBBHPPQ", major, 1, 0, deleter, flags, *tensor))

    def delete(self, address):
        self.deleted += address == ctypes.addressof(self.managed)

    def __dlpack__(self, **request):
        self.requests.append(request)
        return new_capsule(ctypes.addressof(self.managed), b"dltensor_versioned", None)


class Forwarder:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request)


class FirstProtocol(Forwarder):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class WithoutCopyKeyword(Exporter):
    def __dlpack__(self, max_version=None):
        return super().__dlpack__()


class OnlyCopies(Exporter):
    def __dlpack__(self, max_version=None, copy=None):
        if copy is False:
            raise BufferError("this needs a copy")
        return super().__dlpack__()


def floats(count=4):
    return np.arange(1, count + 1, dtype=np.float32)


@on_every_path
@pytest.mark.parametrize("producer", [Exporter, Forwarder, FirstProtocol, WithoutCopyKeyword])
def test_a_producer_is_used_in_place(engine, launch, producer):
    launch(producer(floats()), producer(out := np.zeros(4, np.float32)))
    assert out.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("producer", [Forwarder, FirstProtocol])
def test_a_producers_memory_is_let_go(producer):
    alive = weakref.ref(x := floats())
    copy[4](producer(x), floats())
    del x
    assert alive() is None


def test_a_producer_is_asked_once_not_to_copy_and_its_deleter_runs_once():
    copy[4](x := Exporter(floats()), floats())
    assert (x.requests, x.deleted) == ([{"max_version": (1, 1), "copy": False}], 1)


def test_offsets_strides_and_empty_arrays():
    copy[4](Exporter(floats(8), offset=28, stride=-2), out := floats())
    assert out.tolist() == [8, 6, 4, 2]
    with pytest.raises(simtjit.KernelFault, match="whose size is 0"):
        copy[4](Exporter(out, size=0, null=True), out)


@on_every_path
@pytest.mark.parametrize(
    ("producer", "flags"), [(Exporter, 1), (Exporter, 2), (WithoutCopyKeyword, 1), (OnlyCopies, 0)]
)
def test_read_only_arrays_and_copies_are_only_read(launch, producer, flags):
    x = producer(floats(), flags=flags)
    with pytest.raises(simtjit.LaunchError, match="read-only"):
        launch(np.zeros(4, np.float32), x)
    launch(x, out := np.zeros(4, np.float32))
    assert out.tolist() == [1, 2, 3, 4] and x.deleted == 2


@pytest.mark.parametrize(
    ("name", "code"),
    [("bfloat16", 4), ("float8_e4m3fn", 10), ("float8_e5m2", 12), ("bool", 6), ("uint16", 1), ("int8", 0)],
)
def test_type_codes(name, code):
    x = np.array([0, 1, 2, 96], getattr(ml_dtypes, name, name))
    copy[4](Exporter(x, kind=(code, 8 * x.itemsize, 1)), out := np.zeros_like(x))
    assert out.tobytes() == x.tobytes()


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"major": 2}, "version 2"),
        ({"device": 2}, "device"),
        ({"kind": (2, 64, 1)}, "float64"),
        ({"kind": (11, 8, 1)}, "type 11"),
        ({"kind": (2, 32, 4)}, "vector"),
        ({"offset": 1}, "aligned"),
        ({"size": -1}, "negative"),
        ({"null": True}, "no memory"),
    ],
)
def test_a_refused_capsule_is_still_deleted(flaw, message):
    x = Exporter(floats(), **flaw)
    with pytest.raises(simtjit.LaunchError, match=message):
        copy[4](x, floats())
    assert x.deleted == 1


@on_every_path
def test_a_masked_array_is_refused_even_after_plain_ones(launch):
    for _ in range(3):
        launch(floats(), floats())
    with pytest.raises(simtjit.LaunchError, match="masked"):
        launch(np.ma.array(floats(), mask=[0, 1, 0, 0]), floats())


def test_masked_short_vectors_are_refused():
    with pytest.raises(simtjit.LaunchError, match="masked"):
        copy[1](np.ma.array(floats().view(asc.float2)), floats().view(asc.float2))


@on_every_path
@pytest.mark.parametrize("room", [0, 28])
def test_a_tensor_must_fit_its_storage(launch, room):
    torch = pytest.importorskip("torch")
    x = torch.arange(8.0)[4:]
    launch(x, floats())
    x.untyped_storage().resize_(room)
    with pytest.raises(simtjit.LaunchError, match="storage"):
        launch(x, floats())


def test_an_expanded_tensor_fits_its_storage():
    torch = pytest.importorskip("torch")
    copy[4](torch.full([1], 7.0).expand(4), out := floats())
    assert out.tolist() == [7] * 4
