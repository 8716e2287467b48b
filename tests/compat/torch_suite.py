"""Ordinary torch code on an accelerator. `test_host.py` runs it under `pytest --simtjit`, since it changes torch."""

import copy
import gc
import io
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
import torch_npu
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from torch_npu.npu.amp import GradScaler, autocast
from torch_npu.profiler import ProfilerActivity

NPU = torch.device("npu:0")


def reloaded(item, map_location=None, **options):
    torch.save(item, file := io.BytesIO(), **options)
    file.seek(0)
    return torch.load(file, map_location, weights_only=True)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize(
    ("saved_on", "map_location", "loaded_on"),
    [
        ("npu", None, "npu:0"),
        ("npu", "cpu", "cpu"),
        ("npu", {"npu:0": "cpu"}, "cpu"),
        ("npu", lambda storage, location: storage, "cpu"),
        ("cpu", None, "cpu"),
        ("cpu", "npu", "npu:0"),
        ("cpu", NPU, "npu:0"),
        ("cpu", lambda storage, location: storage.npu(0), "npu:0"),
    ],
)
def test_save_and_load(saved_on, map_location, loaded_on, is_zip):
    x = torch.arange(4.0, device=saved_on)
    items = [
        x,
        x[2:],
        x.to(torch.uint32 if is_zip else torch.int32),
        x.bfloat16(),
        x[:0].clone(),
        torch.nn.Parameter(x + 1),
    ]
    loaded = reloaded(items, map_location, _use_new_zipfile_serialization=is_zip)
    assert [(str(each.device), each.dtype) for each in loaded] == [(loaded_on, each.dtype) for each in items]
    assert [each.tolist() for each in loaded] == [each.tolist() for each in items]
    assert loaded[1].data_ptr() == loaded[0].data_ptr() + 8 and (loaded_on == "cpu" or loaded[0].data_ptr() % 512 == 0)
    assert isinstance(loaded[-1], torch.nn.Parameter) and loaded[-1].requires_grad


@pytest.mark.parametrize("dumps", [pickle.dumps, ForkingPickler.dumps])
def test_pickles_keep_the_device(dumps):
    x = pickle.loads(dumps(torch.ones(2, device="npu")))
    assert (x.device, x.tolist(), copy.copy(x).device) == (NPU, [1, 1], NPU)
    assert not reloaded(x.cpu()).is_npu


def test_a_number_names_a_device():
    x = torch.ones(2)
    made = [x.to(0), x.to(device=0), x.to(0, torch.half), torch.ones(2, device=0), x.to(torch.device(0))]
    assert {each.device for each in made} == {NPU} and torch.nn.Linear(1, 1).to(0).weight.device == NPU


def test_other_ways_to_the_device():
    x = torch.npu.FloatTensor([1, 2])
    assert x.device == torch.ones(2).type_as(x).device == NPU and not x.type_as(torch.ones(1)).is_npu
    assert torch.get_device_module() is torch.get_device_module(x.device) is torch.npu


def test_random_state():
    torch.npu.manual_seed_all(5)
    with torch.random.fork_rng():
        first = torch.rand(3, device="npu")
    states = torch.npu.get_rng_state_all()
    assert torch.equal(torch.rand(3, device="npu"), first) and torch.npu.initial_seed() == 5
    torch.npu.set_rng_state_all(states)
    assert torch.equal(torch.rand(3, device="npu"), first)


def test_autocast_acts_on_the_device_only():
    x, host = torch.ones(2, 2, device="npu"), torch.ones(2, 2)
    with torch.autocast("npu", torch.bfloat16):
        assert [(x @ x).dtype, (x + x).dtype, (host @ host).dtype] == [torch.bfloat16, torch.float32, torch.float32]
        with autocast(enabled=False):
            assert (x @ x).dtype is torch.float32
    with torch.npu.amp.autocast():
        assert (x @ x).dtype is torch.float16 and torch.npu.is_autocast_enabled()
    assert (x @ x).dtype is torch.float32


@pytest.mark.parametrize("optimiser", [torch.optim.SGD, torch.optim.AdamW])
def test_training_matches_the_cpu(optimiser):
    host = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 1))
    model, x = copy.deepcopy(host).npu(), torch.randn(4, 2)
    for each, scaler in ((host, GradScaler(enabled=False)), (model, GradScaler())):
        steps = optimiser(each.parameters(), lr=0.1)
        for _ in range(2):
            steps.zero_grad()
            loss = checkpoint(each, x.to(each[0].weight.device), use_reentrant=False).square().mean()
            scaler.scale(loss).backward()
            scaler.unscale_(steps)
            torch.nn.utils.clip_grad_norm_(each.parameters(), 1.0)
            scaler.step(steps), scaler.update()
    assert {each.device for each in [*model.state_dict().values(), *copy.deepcopy(model).parameters()]} == {NPU}
    torch.testing.assert_close(reloaded(model.state_dict(), "cpu"), host.state_dict())
    model.load_state_dict(host.state_dict())
    assert {type(each) for each in model.cpu().parameters()} == {torch.nn.Parameter}


@pytest.mark.parametrize("workers", [0, 1])
def test_pinned_memory(workers):
    x = torch.arange(4)
    pinned = x.pin_memory()
    assert pinned[1:].is_pinned() and pinned.pin_memory() is pinned and torch.empty(2, pin_memory=True).is_pinned()
    assert not x.is_pinned() and not pinned.to("npu", non_blocking=True).is_pinned()
    batches = list(DataLoader(x, 2, pin_memory=True, num_workers=workers))
    assert [(each.tolist(), each.is_pinned()) for each in batches] == [([0, 1], True), ([2, 3], True)]


def test_streams_and_events():
    default, side, seen = torch.npu.current_stream(), torch.npu.Stream(NPU), []
    with torch.npu.stream(side), torch.npu.stream(None):
        assert torch.npu.current_stream() == torch.accelerator.current_stream() == side and side.device == NPU
        thread = threading.Thread(target=lambda: seen.append(torch.npu.current_stream()))
        thread.start(), thread.join()
        torch.ones(1, device="npu").record_stream(side)
    assert seen == [default] == [torch.npu.current_stream()] == [torch.npu.default_stream()]
    start, end = side.record_event(torch.npu.Event(enable_timing=True)), side.record_event()
    end.wait(default), torch.accelerator.synchronize()
    assert end.query() and start.elapsed_time(end) >= 0


def test_memory_queries_follow_live_tensors():
    gc.collect()
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    view = torch.zeros(1000, device="npu")[1:]
    assert torch.npu.memory_allocated() == before + 4096 <= torch.npu.memory_reserved()
    free, total = torch.npu.mem_get_info()
    assert free < total == torch.npu.get_device_properties(0).total_memory
    del view
    assert (torch.npu.memory_allocated(), torch.npu.max_memory_allocated()) == (before, before + 4096)
    assert torch.npu.memory_stats()["allocated_bytes.all.peak"] == before + 4096


def test_the_profiler_writes_nothing(tmp_path):
    profiler = torch_npu.profiler
    with profiler.profile(
        activities=[ProfilerActivity.NPU],
        schedule=profiler.schedule(wait=0, warmup=0, active=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path)),
        experimental_config=profiler._ExperimentalConfig(profiler_level=profiler.ProfilerLevel.Level1),
    ) as profile:
        profile.step()
    assert profile.step_num == 1 and not list(tmp_path.iterdir())


def test_torchs_own_streams_and_events():
    side, start, end = torch.Stream("npu"), torch.Event("npu", enable_timing=True), torch.Event(enable_timing=True)
    with side:
        start.record(), end.record(side)
        assert torch.accelerator.current_stream() == side and side.device == torch.Stream().device == NPU
    assert start.elapsed_time(end) >= 0 and isinstance(end, torch.Event)
    host = torch.Stream(device="cpu")
    assert host.device.type == "cpu" and all(isinstance(each, torch.Stream) for each in (host, torch.npu.Stream()))


class Cube(torch.autograd.Function):
    @staticmethod
    @torch.npu.amp.custom_fwd
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    @torch.npu.amp.custom_bwd
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        assert x.device == gradient.device == NPU
        return torch.full((2,), 3.0, device="npu") * x * x * gradient


def test_a_backward_of_the_users_runs_on_the_device():
    x = torch.tensor([1.0, 2.0], device="npu", requires_grad=True)
    (first,) = torch.autograd.grad(Cube.apply(x).sum(), x, create_graph=True)
    first.sum().backward()
    assert (first.tolist(), x.grad.tolist(), x.grad.device) == ([3, 12], [6, 12], NPU)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_may_make_device_tensors(is_reentrant):
    x = torch.tensor([1.0, 2.0], device="npu", requires_grad=True)
    checkpoint(
        lambda x: (x * torch.full((2,), 3.0, device="npu")).square(), x, use_reentrant=is_reentrant
    ).sum().backward()
    assert x.grad.tolist() == [18, 36]


def test_a_parameter_from_a_parameter():
    layer = torch.nn.Linear(2, 2).npu()
    tied, x = torch.nn.Parameter(layer.weight), torch.ones(2, device="npu")
    assert isinstance(tied, torch.nn.Parameter) and tied.data_ptr() == layer.weight.data_ptr() and tied.device == NPU
    before = layer(x)
    torch.testing.assert_close(torch.nn.utils.parametrizations.weight_norm(layer)(x), before)


def test_a_deep_copy_keeps_views_and_gradients():
    x, leaf = torch.zeros(3, device="npu"), torch.ones(1, device="npu", requires_grad=True)
    (2 * leaf).backward()
    whole, tail, copied = copy.deepcopy([x, x[1:], leaf])
    whole[1] = 5
    assert (tail.tolist(), tail.device, x.tolist(), copied.grad.tolist()) == ([5, 0], NPU, [0, 0, 0], [2])
    assert whole.data_ptr() % 512 == 0


def test_packed_sequences():
    rnn = torch.nn.utils.rnn
    packed = rnn.pack_padded_sequence(torch.ones(2, 2, 1, device="npu"), [1, 2], enforce_sorted=False)
    padded, lengths = rnn.pad_packed_sequence(torch.nn.GRU(1, 1).npu()(packed)[0])
    assert (padded.device, lengths.device.type, lengths.tolist()) == (NPU, "cpu", [1, 2])


def test_a_checkpoint_under_autocast():
    x = torch.ones(2, 2, device="npu", requires_grad=True)
    with torch.autocast("npu", torch.bfloat16):
        y = checkpoint(lambda x: x @ x, x, use_reentrant=False)
    y.sum().backward()
    assert (y.dtype, x.grad.tolist()) == (torch.bfloat16, [[4, 4], [4, 4]])


def test_scale_words_and_format_labels():
    factors = torch.tensor([[2.0, -0.1]], device="npu")
    words = torch_npu.npu_trans_quant_param(factors)
    assert words.device.type == "npu" and words.tolist() == [[1 << 46 | 0x40000000, 1 << 46 | 0xBDCCC000]]
    labelled = torch_npu.npu_format_cast(factors, 29)
    assert [torch_npu.get_npu_format(each) for each in (labelled, factors)] == [29, 2]
