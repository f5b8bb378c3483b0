"""Makes some CPU tensors pass for CUDA's, so that the package can drive the emulated kernels.

As on a GPU, they cannot be mixed with the host's or given to NumPy. It counts each operation that
would wait for the stream."""

import contextlib
import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda:0")
PROPERTIES = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
}
READS = {"item", "tolist", "nonzero", "equal", "__bool__", "__int__", "__index__", "__float__"}
MIXES = {"copy_", "__getitem__", "__setitem__", "_has_compatible_shallow_copy_type", "__set__"}


def is_on_gpu(value):
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "is_on_gpu")


def is_pinned(tensor):
    return hasattr(tensor.untyped_storage(), "was_pinned")


def kind_of(device):
    return "cuda" if isinstance(device, int) else torch.device(device).type


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = 0
        self.stream = 0x57
        self.graph = None  # the library's calls, during a capture
        self.storages = weakref.WeakSet()
        self.pool = []  # what a capture has used, which a replay uses again

    def holds(self, address):
        return any(0 <= address - own.data_ptr() <= own.nbytes() for own in self.storages)

    def marked(self, value):
        if isinstance(value, Tensor):
            value.untyped_storage().is_on_gpu = True
            self.storages.add(value.untyped_storage())
            if self.graph is not None:
                self.pool.append(value.untyped_storage())
        return value

    def moved(self, name, tensor, *arguments, copy=False, non_blocking=False, **keywords):
        given = [*arguments, *keywords.values()]
        wants_gpu = {"cpu": False, "cuda": True}.get(name, is_on_gpu(tensor))
        dtype = tensor.dtype
        for each in given:
            if isinstance(each, Tensor):
                wants_gpu, dtype = is_on_gpu(each), each.dtype
            elif isinstance(each, str | torch.device):
                wants_gpu = kind_of(each) == "cuda"
            elif isinstance(each, torch.dtype):
                dtype = each
        crosses = wants_gpu != is_on_gpu(tensor)
        self.waits += crosses and not (wants_gpu and non_blocking and is_pinned(tensor))
        result = tensor.to(dtype, copy=copy or crosses)
        return self.marked(result) if wants_gpu else result

    def __torch_function__(self, function, kinds, arguments=(), keywords=None):
        keywords, name = dict(keywords or {}), getattr(function, "__name__", "")
        if name in ("to", "cpu", "cuda"):
            return self.moved(name, *arguments, **keywords)
        if name == "pin_memory":
            assert self.graph is None, "a graph would copy the same bytes at each replay"
            copy = arguments[0].clone()
            copy.untyped_storage().was_pinned = True
            return copy
        tensors = [each for each in tree_leaves((arguments, keywords)) if isinstance(each, Tensor)]
        is_gpu = any(map(is_on_gpu, tensors))
        if is_gpu and function in PROPERTIES:
            return PROPERTIES[function]
        if is_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if is_gpu and any(each.ndim and not is_on_gpu(each) for each in tensors):
            if name not in MIXES or (not is_on_gpu(arguments[0]) and name.endswith("item__")):
                raise RuntimeError(f"{name} expected all tensors to be on the same device")
            self.waits += not (keywords.get("non_blocking") and is_pinned(tensors[-1]))
            is_gpu = is_on_gpu(arguments[0])
        self.waits += is_gpu and name in READS
        if keywords.get("device") is not None:
            is_gpu, keywords["device"] = kind_of(keywords["device"]) == "cuda", "cpu"
            if name == "as_tensor" and tensors:
                return self.moved("cuda" if is_gpu else "cpu", function(*arguments, **keywords))
        result = function(*arguments, **keywords)
        if is_gpu:
            tree_map(self.marked, result)
        return result


@contextlib.contextmanager
def pretending(monkeypatch):
    gpu = PretendGpu()

    def synchronize(device=None):
        gpu.waits += 1

    monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.graph is not None)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: gpu.stream, False)
    with gpu:
        yield gpu
