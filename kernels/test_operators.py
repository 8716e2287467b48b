"""Tests as a card's user would write them. Run them with `pytest --simtjit kernels/`."""

import os

import pytest
import torch

from kernels import gathered_linear, kv_scatter, moe_dispatch, rmsnorm

pytestmark = pytest.mark.soc("950")
DEVICE = f"npu:{os.environ.get('TILE_FWK_DEVICE_ID', 0)}"


@pytest.fixture(autouse=True)
def card():
    torch.npu.set_device(DEVICE)
    assert "Ascend950" in torch.npu.get_device_name()
    torch.manual_seed(0)


@pytest.mark.parametrize("rows", [1, 130])
def test_rmsnorm(rows):
    x, weight = torch.randn(rows, rmsnorm.COLUMNS, device=DEVICE), torch.rand(rmsnorm.COLUMNS).to(DEVICE)
    out = torch.empty_like(x)
    rmsnorm.rmsnorm(x, weight, out)
    torch.npu.synchronize()
    torch.testing.assert_close(out, torch.nn.functional.rms_norm(x, [rmsnorm.COLUMNS], weight, rmsnorm.EPSILON))


@pytest.mark.parametrize("count, top_k", [(3, 1), (700, 4)])
def test_moe_dispatch(count, top_k):
    tokens = torch.randn(count, 48, dtype=torch.float16).npu()
    choices = torch.rand(count, moe_dispatch.EXPERTS, device=DEVICE).topk(top_k).indices.int()
    out, rows = tokens.new_empty(count * top_k, 48), torch.empty_like(choices)
    counts, taken = torch.zeros(2, moe_dispatch.EXPERTS, dtype=torch.int32, device=tokens.device)
    moe_dispatch.dispatch_kernel[torch.npu.current_stream(), 5](tokens, choices, out, rows, counts, taken)
    assert torch.equal(counts.cpu().long(), torch.bincount(choices.cpu().flatten(), minlength=moe_dispatch.EXPERTS))
    assert torch.equal(rows.flatten().sort().values.cpu(), torch.arange(count * top_k, dtype=torch.int32))
    assert torch.equal(choices.flatten().sort().values[rows], choices)
    assert torch.equal(out[rows], tokens[:, None].expand(-1, top_k, -1))


@pytest.mark.parametrize("size, heads_first, dtype", [(64, False, torch.float16), (128, True, torch.bfloat16)])
def test_kv_scatter(size, heads_first, dtype):
    keys, values = torch.randn(2, 21, 3, size, dtype=dtype, device=DEVICE)
    slots = torch.randperm(10 * 16, dtype=torch.int32, device=DEVICE)[:21]
    slots[::5] = -1
    expected = torch.zeros(2, 10 * 16, 3, size, dtype=dtype, device=DEVICE)
    expected[:, slots[slots >= 0]] = torch.stack([keys, values])[:, slots >= 0]
    expected = expected.view(2, 10, 16, 3, size)
    expected = expected.transpose(2, 3).contiguous() if heads_first else expected
    caches = torch.zeros_like(expected)
    spelled = kv_scatter.pl.DT_FP16 if dtype is torch.float16 else kv_scatter.pl.DT_BF16
    kv_scatter.write_to_cache(keys, values, *caches, slots, spelled, heads_first)
    assert torch.equal(caches, expected)


@pytest.mark.parametrize("count, blocks", [(1, 1), (1000, 3)])
def test_gathered_linear(count, blocks):
    ids = torch.randint(gathered_linear.VOCABULARY, [count], dtype=torch.int32, device=DEVICE)
    table = torch.randn(gathered_linear.VOCABULARY, gathered_linear.WIDTH, dtype=torch.float16, device=DEVICE)
    weight = torch.randn(gathered_linear.WIDTH, gathered_linear.FEATURES, dtype=torch.float16, device=DEVICE) / 8
    bias = torch.rand(gathered_linear.FEATURES, device=DEVICE)
    out = bias.new_empty(count, gathered_linear.FEATURES)
    gathered_linear.gathered_linear[None, blocks](ids, table, weight, bias, out)
    torch.testing.assert_close(out, torch.nn.functional.gelu(table[ids].float() @ weight.float() + bias))
