"""Host code as it is written for a card. `test_host.py` runs it under `pytest --simtjit`, since it changes torch."""

import copy
import threading

import pypto
import pypto_pro.language as pl
import pytest
import torch
import torch_npu
from pypto_pro._errors import InvalidType
from pypto_pro.language import Vf as vf
from pypto_pro.language.parser.diagnostics import ParserError
from pypto_pro.runtime.platform import NpuArch, get_memory_limit, get_platform_info
from pypto_pro.runtime.tilingkey import TilingKeyField

pytestmark = [pytest.mark.soc("950"), pytest.mark.world_size(1)]


def test_the_chip():
    chip = get_platform_info()
    assert (chip.soc_version, str(chip.arch), chip.core_num, chip.vector_core_num) == ("DAV_3510", "3510", 28, 56)
    assert get_memory_limit(NpuArch.DAV_3510, "Vec") == 253952
    assert torch.npu.is_available() and torch_npu.npu.get_soc_version() == 260
    assert torch.npu.get_stream_limit(torch.npu.current_stream())["vector_core_num"] == 56
    assert pypto.options(pass_options={})(len) is len and vf and TilingKeyField and issubclass(InvalidType, ParserError)


MAKERS = [
    lambda: torch.ones(3, device="npu"),
    lambda: torch.tensor([1.0, 1, 1], device=torch.device("npu", 0)),
    lambda: torch.ones(3).npu(),
    lambda: torch.ones(3, dtype=torch.int8).to("npu:0", torch.float32),
    lambda: torch.ones(3).to(device="npu:0"),
    lambda: torch.ones(3).to(torch.zeros(1, device="npu")),
    lambda: torch.ones_like(torch.zeros(3), device="npu"),
    lambda: torch.zeros(3, device="npu").new_ones(3),
    lambda: torch.as_tensor(torch.ones(3).numpy(), device="npu"),
    lambda: torch.cat([torch.zeros(1, device="npu") + 1] * 3).to(torch.bfloat16).float(),
    lambda: torch.softmax(torch.randn(3, 1, device="npu"), 1).flatten().clone(),
    lambda: copy.deepcopy(torch.ones(3, device="npu")),
]


@pytest.mark.parametrize("make", MAKERS)
def test_device_tensors_say_so_and_are_aligned(make):
    x = make()
    assert (x.device.type, x.device.index, x.is_npu, x.is_cpu, x.data_ptr() % 512) == ("npu", 0, True, False, 0)
    assert x.tolist() == [1, 1, 1] and "npu:0" in repr(x) and f"{x[0]:.1f}" == "1.0"
    for host in (x.cpu(), x.to("cpu"), torch.ones_like(x, device="cpu")):
        assert type(host) is torch.Tensor and host.numpy().sum() == 3


def test_transfers_copy_and_views_do_not():
    host = torch.zeros(4)
    x = host.to("npu")
    back = x.cpu()
    x[1:].view(3).add_(1)
    assert x.to("npu") is x and (host.sum(), back.sum(), x.sum().item()) == (0, 0, 3)
    assert host.copy_(x).device.type == "cpu"


@pytest.mark.parametrize("dtype", [torch.uint32, torch.uint64])
def test_wide_unsigned_tensors_work_in_ordinary_code(dtype):
    x = torch.arange(4, dtype=dtype, device="npu")
    x += 2
    x[x > 4] = 1
    results = [x + x, x // 2, x >> 1, x.max(), torch.where(x < 3, x, x * 0), x.flip(0), x.sort().values]
    assert [each.tolist() for each in results] == [
        [4, 6, 8, 2],
        [1, 1, 2, 0],
        [1, 1, 2, 0],
        4,
        [2, 0, 0, 1],
        [1, 4, 3, 2],
        [1, 2, 3, 4],
    ]
    assert all(each.dtype is dtype for each in results)
    top, large = torch.iinfo(dtype).max, x - 2
    assert (large.max().item(), (large >> 1)[3].item(), (large < 2).tolist()) == (
        top,
        top // 2,
        [True, True, False, False],
    )
    torch.testing.assert_close(x, x.clone())


def test_autograd_modules_seeds_and_threads():
    torch.manual_seed(1)
    x = torch.randn(2, 3, device="npu", requires_grad=True)
    torch.manual_seed(1)
    assert torch.equal(x.detach().cpu(), torch.randn(2, 3))
    seeded = [torch.rand(2, device=name, generator=torch.Generator(name).manual_seed(3)) for name in ("npu", "cpu")]
    assert torch.equal(seeded[0].cpu(), seeded[1]) and isinstance(torch.default_generator, torch.Generator)
    layer = torch.nn.Linear(3, 1).to("npu")
    layer(x).sum().backward()
    assert torch.equal(x.grad.cpu()[0], layer.weight.detach()[0])
    with torch.device("npu"):
        assert torch.zeros(1).is_npu
    made = []
    thread = threading.Thread(target=lambda: (torch.npu.set_device(0), made.append(torch.ones(1, device="npu"))))
    thread.start()
    thread.join()
    assert made[0].is_npu


def test_a_kernel_gets_the_storage_from_the_tensors_address_on():
    @pl.jit(arch="3510")
    def copy_flat(x: pl.Tensor[[2, 2], pl.DT_UINT32], out: pl.Ptr[pl.DT_INT32], n: pl.DT_INT32):
        for i in pl.range(n):
            pl.make_tensor(out, [99])[i] = pl.make_tensor(x, [99])[i]

    x, out = torch.arange(12, dtype=torch.int32, device="npu").view(3, 4), torch.zeros(9, dtype=torch.int32).npu()
    with torch.npu.stream(torch.npu.Stream()):
        copy_flat[torch.npu.current_stream(), 1](x[1:, 1:3], out, 7)
    assert out.tolist() == [5, 6, 7, 8, 9, 10, 11, 0, 0]
    with pytest.raises(RuntimeError, match="out-of-bounds"):
        copy_flat[1](x[1:, 1:3], out, 8)
    with pytest.raises(InvalidType):
        copy_flat[1](x, out, 1)


def test_private_modules_of_the_vendor_still_import():
    import pypto_pro.ir
    from pypto_pro.language.parser.diagnostics._exceptions import ParserSyntaxError

    assert ParserSyntaxError is ParserError and "does not implement" in repr(pypto_pro.ir.Span)
