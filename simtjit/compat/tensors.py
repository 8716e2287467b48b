"""Tensors on the "npu" device: ordinary CPU storage, under a subclass that reports the device.

A function mode turns a request for that device into one for the CPU, so torch's own kernels do all the work.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device
from torch.utils._pytree import tree_leaves, tree_map_only

from simtjit.compat import devices, storages, unsigned

Function = Callable[..., Any]

_MOVES = (torch.Tensor.to, torch.Tensor.type_as)  # to the device of their first argument
_WITH_LENGTHS = (torch._pack_padded_sequence, torch._pad_packed_sequence)  # their second result stays on the CPU
_EMPTY = (
    *(torch.empty, torch.empty_like, torch.empty_strided, torch.empty_permuted),
    *(torch.Tensor.new_empty, torch.Tensor.new_empty_strided),
)
_BACKWARD = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


class NpuTensor(torch.Tensor):
    _index = 0

    @classmethod
    def __torch_function__(cls, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _run(func, args, kwargs or {})

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        heading = "Parameter containing:\n" * isinstance(self, torch.nn.Parameter)
        return heading + repr(_plain(self)).removesuffix(")") + f", device='npu:{self._index}')"

    def __format__(self, spec: str) -> str:
        return format(self.cpu(), spec) if spec or not self.dim() else repr(self)

    def __deepcopy__(self, memo: Any) -> Any:
        if isinstance(self, torch.nn.Parameter):
            return _parameter(self.detach().clone(), self.requires_grad)
        with torch._C.DisableTorchFunction():
            data = self.detach().clone() if self.layout is not torch.strided else _view_of_a_copy(self, memo)
            _adopt(data, self._index, is_new=False)
        data.requires_grad_(self.requires_grad)
        if self.is_leaf and self.grad is not None:
            data.grad = copy.deepcopy(self.grad, memo)
        return data

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a plain tensor whose storage names the device. `torch.load` trusts no other class."""
        if vars(self).keys() - {"_index", "_is_param"} or self.layout is not torch.strided:
            return super().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]
        if isinstance(self, torch.nn.Parameter):
            return torch._utils._rebuild_parameter, (self.detach(), self.requires_grad, collections.OrderedDict())
        with torch._C.DisableTorchFunction():
            storages.mark(self.untyped_storage(), self._index)
            return _plain(self).__reduce_ex__(protocol)

    def record_stream(self, stream: Any) -> None:
        pass


class NpuParameter(NpuTensor, torch.nn.Parameter):
    """What a module's parameter becomes, in place, when the module moves to the device."""


def _view_of_a_copy(tensor: Any, memo: dict[Any, Any]) -> Any:
    """Tensors that share a storage share its copy."""
    tensor = tensor.resolve_conj().resolve_neg()
    storage = tensor.untyped_storage()
    key = NpuTensor, id(storage)
    if key not in memo:
        memo[key] = storages.placed(storage.clone(), getattr(tensor, "_index", 0)), storage
    return torch.empty(0, dtype=tensor.dtype).set_(memo[key][0], tensor.storage_offset(), tensor.shape, tensor.stride())


_NEW_PARAMETER = torch.nn.Parameter.__new__


def new_parameter(cls: Any, data: Any = None, requires_grad: bool = True) -> Any:
    """torch makes a parameter from a tensor subclass only if `detach` keeps the class."""
    return _NEW_PARAMETER(cls, data.detach() if isinstance(data, NpuParameter) else data, requires_grad)


def _parameter(data: Any, requires_grad: bool) -> Any:
    data.__class__ = NpuParameter
    return data.requires_grad_(requires_grad)


def _plain(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return tensor.detach().requires_grad_(tensor.requires_grad)


def reduce_for_sharing(tensor: Any) -> Any:
    """Storage that `multiprocessing` shares loses its device on the way."""
    return _received, (_plain(tensor), type(tensor), vars(tensor))


def _received(tensor: Any, kind: type, attributes: dict[str, Any]) -> Any:
    tensor.__class__, tensor.__dict__ = kind, attributes
    return tensor


def set_storage(self: Any, *args: Any, **kwargs: Any) -> Any:
    """`Tensor.set_`, with which torch rebuilds a pickled tensor. No mode sees it."""
    torch._C.TensorBase.set_(self, *args, **kwargs)
    index = storages.device_index(args[0]) if args else None
    if index is not None and type(self) is torch.Tensor:
        _adopt(self, index, is_new=False)
    return self


def _set_data(tensor: Any, data: Any) -> None:
    """`tensor.data = data` moves the tensor to the data's device, and is how a module moves its parameters."""
    with torch._C.DisableTorchFunction():
        tensor.data = data
    if isinstance(data, NpuTensor):
        tensor.__class__ = _ON_DEVICE.get(type(tensor), type(tensor))
        if isinstance(tensor, NpuTensor):
            tensor._index = data._index
    elif isinstance(tensor, NpuTensor):
        tensor.__class__ = torch.nn.Parameter if isinstance(tensor, torch.nn.Parameter) else torch.Tensor  # type: ignore[assignment]
        for name in ("_index", "_is_param"):
            vars(tensor).pop(name, None)


_ON_DEVICE: dict[type, Any] = {torch.Tensor: NpuTensor, torch.nn.Parameter: NpuParameter}
_SET_DATA = torch.Tensor.data.__set__  # type: ignore[attr-defined]


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (
            kwargs.get("device") is None
            and names_npu(default_device.CURRENT_DEVICE)
            and func in default_device._device_constructors()
        ):
            kwargs = {**kwargs, "device": default_device.CURRENT_DEVICE}
        if kwargs.get("pin_memory"):
            return storages.pinned(self.__torch_function__(func, types, args, {**kwargs, "pin_memory": False}))
        asks_for_npu = names_npu(kwargs.get("device")) or (
            len(args) > 1 and (func in _MOVES or func == _SET_DATA) and names_npu(args[1])
        )
        is_parsing = func is torch._C._nn._parse_to or func is torch.device
        return _run(func, args, kwargs) if asks_for_npu and not is_parsing else func(*args, **kwargs)


def names_npu(item: Any) -> bool:
    """A bare number is a device of the accelerator."""
    if isinstance(item, (str, torch.device)):
        return str(item).partition(":")[0] == "npu"
    return isinstance(item, NpuTensor) or type(item) is int


def _is_device(item: Any) -> bool:
    return isinstance(item, (str, torch.device, torch.Tensor)) or type(item) is int


def _autocast() -> contextlib.AbstractContextManager[Any]:
    """The operands are really the CPU's, so it is the CPU's autocast that can act on them."""
    if not torch.is_autocast_enabled("npu"):
        return contextlib.nullcontext()
    return torch.autocast("cpu", torch.get_autocast_dtype("npu"), cache_enabled=False)


def _run(func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run on the CPU, and put the results on the device that torch would have chosen."""
    if func == _SET_DATA:
        return _set_data(*args)
    with torch._C.DisableTorchFunction():
        inputs = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        source = next((each._index for each in inputs if isinstance(each, NpuTensor)), None)
        is_getter = getattr(func, "__name__", "") == "__get__"
        attribute = getattr(getattr(func, "__self__", None), "__name__", None) if is_getter else None
        if attribute in ("device", "is_cpu") or func is torch.Tensor.get_device:
            return torch.device("npu", source or 0) if attribute == "device" else False if attribute else source
        requested = "cpu" if func is torch.Tensor.cpu else kwargs.get("device")
        if func in _MOVES and len(args) > 1 and _is_device(args[1]):
            requested = args[1]
            args = (
                (args[0], "cpu", *args[2:])
                if not isinstance(requested, torch.Tensor) and names_npu(requested)
                else args
            )
        target = source if requested is None else _index_of(requested)
        if "device" in kwargs and target is not None:
            kwargs = {**kwargs, "device": "cpu"}
        with _autocast(), _backward_on(source) if func in _BACKWARD else contextlib.nullcontext():
            result = unsigned.call(func, args, kwargs)
        is_transfer = requested is not None and func in (
            *_MOVES,
            torch.Tensor.cpu,
            torch.as_tensor,
            torch.asarray,
        )
        if is_transfer and target != getattr(args[0], "_index", None) and _shares_memory(result, args[0]):
            result = result.clone()  # a test may keep one side as its reference while a kernel overwrites the other
        for each in tree_leaves(result[0] if func in _WITH_LENGTHS else result):
            if target is not None and type(each) is torch.Tensor and not any(each is given for given in inputs):
                _adopt(each, target, is_new=not any(_shares_memory(each, given) for given in inputs))
                if func in _EMPTY:
                    storages.leave_empty(each)
        return result


@contextlib.contextmanager
def _backward_on(index: int | None) -> Iterator[None]:
    outer, _threads.backward_on = getattr(_threads, "backward_on", None), index
    try:
        yield
    finally:
        _threads.backward_on = outer


def with_the_device(run_backward: Function) -> Function:
    """Wrap autograd's engine. It runs inside `_run`, where the device is switched off, but calls users' code."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if getattr(_threads, "backward_on", None) is None:
            return run_backward(*args, **kwargs)
        with torch._C._EnableTorchFunction(), _Mode():
            return run_backward(*args, **kwargs)

    return run


def without_the_device(function: Function) -> Function:
    def run(*args: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return function(*args)

    return run


def with_device_gradients(apply: Function) -> Function:
    """Wrap the call of a user's `backward`, to which the engine gives CPU tensors."""

    def backward(context: Any, *gradients: Any) -> Any:
        index = getattr(_threads, "backward_on", None)
        if index is None:
            return apply(context, *gradients)
        results = apply(context, *tree_map_only(torch.Tensor, lambda each: _alias(each, index), gradients))
        return tree_map_only(NpuTensor, lambda each: _alias(each, None), results)

    return backward


def _alias(tensor: Any, index: int | None) -> Any:
    with torch._C.DisableTorchFunction():
        alias = tensor.as_subclass(torch.Tensor)
        if index is not None:
            _adopt(alias, index, is_new=False)
        return alias


def _index_of(device: Any) -> int | None:
    if isinstance(device, torch.Tensor):
        return getattr(device, "_index", None)
    return devices.index_of(device) if names_npu(device) else None


def _shares_memory(result: torch.Tensor, given: Any) -> bool:
    if not isinstance(given, torch.Tensor):
        return isinstance(given, np.ndarray)
    is_dense = result.layout is given.layout is torch.strided
    return is_dense and result.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()


def _adopt(tensor: Any, index: int, is_new: bool) -> None:
    is_new = is_new and not torch._C._is_tracing()  # a trace would take the aligned copy for a constant
    if is_new and tensor.layout is torch.strided and tensor.numel() and tensor._base is None:
        storage = storages.placed(tensor.untyped_storage(), index)
        if storage is not tensor.untyped_storage():
            empty = torch.empty(0, dtype=tensor.dtype)
            tensor.data = empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    tensor.__class__, tensor._index = NpuTensor, index


_threads = threading.local()


def activate() -> None:
    """Modes belong to a thread. Others get this one from `set_device`, which a card needs them to call too."""
    if not getattr(_threads, "has_mode", False):
        _threads.has_mode = True
        _Mode().__enter__()  # type: ignore[no-untyped-call]
