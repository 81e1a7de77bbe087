"""Chooses how the arrays of a type are read. A framework is looked at only once one of its arrays turns up."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from gpupeer import _protocols
from gpupeer._native import Array


class Reader(NamedTuple):
    """The compiled part asks for this once per type, and calls `describe` unless it has a faster way."""

    describe: Callable[[Any, int | None, int], Array]
    """Takes the array, the stream that the user chose, and the stream that the copy is likely to run on."""
    admit: Callable[[Any, bool], None] | None = None
    """Comes first, and is told whether the array is to be written."""
    numpy: bool = False
    exchange_api: object = None


def reader_for(cls: type) -> Reader:
    lineage = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in cls.__mro__}
    exchange_api = getattr(cls, "__dlpack_c_exchange_api__", None)
    if "torch.Tensor" in lineage:
        return Reader(_describe_tensor, _tensor_check(sys.modules["torch"]), exchange_api=exchange_api)
    if "cupy.ndarray" in lineage:
        return Reader(_describe_cupy)
    if "numpy.MaskedArray" in lineage:
        return Reader(_describe_numpy, _refuse_masked)
    if "numpy.ndarray" in lineage:
        return Reader(_describe_numpy, numpy=True)
    if lineage & {"jax.Array", "jaxlib.ArrayImpl"}:
        return Reader(_describe_jax, _refuse_writing_jax)
    return Reader(_protocols.describe, exchange_api=exchange_api)


def _tensor_check(torch: Any) -> Callable[[Any, bool], None]:
    """DLPack shows a tensor's memory, but not what PyTorch makes of it."""
    count_write = getattr(torch.autograd.graph, "increment_version", None)

    def admit(tensor: Any, written: bool) -> None:
        if tensor.is_conj() or tensor.is_neg():
            raise ValueError("the tensor is conjugated or negated lazily: use resolve_conj() or resolve_neg()")
        if not written:
            return
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError("the destination requires grad, but autograd cannot follow the copy: use torch.no_grad()")
        if count_write and not tensor.is_inference():
            count_write(tensor)

    return admit


def _describe_tensor(tensor: Any, _chosen: int | None, _likely: int) -> Array:
    """For a PyTorch without DLPack's C interface. `Tensor.__dlpack__` is several times slower than this."""
    torch = sys.modules["torch"]
    try:
        capsule = torch.utils.dlpack.to_dlpack(tensor)
    except (RuntimeError, BufferError) as error:
        raise ValueError(f"the array has no plain memory to copy: {error}") from error
    array = Array.of_capsule(capsule)
    if array.on_gpu:
        array.stream = torch._C._cuda_getCurrentRawStream(array.device)
    return array


@functools.lru_cache(maxsize=256)
def _name_of(dtype: Any) -> str:
    if dtype.hasobject:
        raise TypeError(f"dtype {dtype} is not supported: it refers to Python objects")
    return str(dtype)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.streams_to_let_go: list[object] = []


_thread = _ThreadState()


class _AsyncMemoryLoan:
    """Keeps the stream on which CuPy will free memory from `malloc_async`.

    CuPy refers to that stream only weakly, and crashes if one thread frees the memory while another destroys the
    stream. The memory may be let go by the thread in _keeper.py. So the stream then goes back to the thread that made
    the loan, which lets go of it the next time that it passes a CuPy array.
    """

    def __init__(self, memory: object, stream: object) -> None:
        self.held = [stream, memory]
        self.streams_to_let_go = _thread.streams_to_let_go

    def __del__(self) -> None:
        # The memory goes first. The stream is then moved in one step, so this thread never holds its last reference.
        del self.held[1]
        self.streams_to_let_go.append(self.held.pop())


def _describe_cupy(source: Any, _chosen: int | None, _likely: int) -> Array:
    """Its `__cuda_array_interface__` names the stream of the current GPU, which need not be the array's."""
    memory = source.data
    array = Array.at(memory.ptr, _name_of(source.dtype), source.itemsize, source.shape, source.strides)
    array.on_gpu = True
    array.device = memory.device_id
    array.stream = sys.modules["cupy"].cuda.get_current_stream(memory.device_id).ptr
    _thread.streams_to_let_go.clear()
    if stream_ref := getattr(memory.mem, "stream_ref", None):
        array.loan = _AsyncMemoryLoan(memory.mem, stream_ref())
    return array


def _describe_numpy(source: Any, _chosen: int | None, _likely: int) -> Array:
    name = _name_of(source.dtype)
    address, read_only = source.__array_interface__["data"]
    array = Array.at(address, name, source.itemsize, source.shape, source.strides)
    array.writable = not read_only
    return array


def _refuse_masked(_array: Any, _written: bool) -> None:
    raise ValueError("an array with a mask is not supported: pass its .data or .filled(), and its .mask apart")


def _refuse_writing_jax(_array: Any, written: bool) -> None:
    if written:
        raise ValueError("the destination is read-only: a JAX array is immutable, and can only be a source")


def _describe_jax(source: Any, chosen: int | None, likely: int) -> Array:
    """JAX never writes an array again, and DLPack's loan stops it from reusing the memory."""
    return _protocols.from_dlpack(source, likely if chosen is None else chosen)
