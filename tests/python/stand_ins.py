"""Small GPU arrays that speak one protocol each, and some that pass for a framework's."""

import ctypes
import types

import cuda_driver as cuda
import numpy as np

POINTER = ctypes.c_void_p
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, POINTER, ctypes.c_char_p, POINTER)(
    ("PyCapsule_New", ctypes.pythonapi)
)
CAPSULE_NAMES = (b"dltensor", b"dltensor_versioned", b"dlpack_exchange_api")


def struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


Tensor = struct(
    data=POINTER,
    device=ctypes.c_int32 * 2,
    ndim=ctypes.c_int32,
    code=ctypes.c_uint8,
    bits=ctypes.c_uint8,
    lanes=ctypes.c_uint16,
    shape=POINTER,
    strides=POINTER,
    byte_offset=ctypes.c_uint64,
)
Deleter = ctypes.CFUNCTYPE(None, POINTER)
Managed = struct(tensor=Tensor, manager=POINTER, deleter=POINTER)
Versioned = struct(version=ctypes.c_uint32 * 2, manager=POINTER, deleter=Deleter, flags=ctypes.c_uint64, tensor=Tensor)
Lend = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(POINTER))
CurrentStream = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(POINTER))
ExchangeApi = struct(
    version=ctypes.c_uint32 * 2,
    older=POINTER,
    allocate=POINTER,
    lend=Lend,
    adopt=POINTER,
    view=POINTER,
    current_stream=CurrentStream,
)

# By GPU, as in a framework. Without an entry it is the default stream.
current_streams = {}
loans = {}


def current_stream(device):
    return current_streams.get(device) or cuda.Stream(device, default=True)


class GpuMemory:
    """Zeros shaped like `like`. All its own work is on the stream that was current when it was made."""

    read_only = False
    device_type = 2

    def __init__(self, like, device=0):
        self.shape, self.dtype, self.strides, self.itemsize = like.shape, like.dtype, like.strides, like.itemsize
        self.device, self.stream = device, current_stream(device)
        self.staging, self.result = cuda.pinned_like(np.zeros_like(like)), cuda.pinned_like(like)
        with cuda.on(device):
            self.address = cuda.make("cuMemAlloc_v2", max(like.nbytes, 1))
        self.start_write(0).stream.synchronize()

    def start_write(self, values):
        self.staging[...] = values
        self.stream.copy(self.address, self.staging.ctypes.data, self.staging.nbytes)
        return self

    def read(self):
        self.stream.copy(self.result.ctypes.data, self.address, self.result.nbytes)
        self.stream.synchronize()
        return self.result.copy()

    def describe(self, versioned=True):
        self.extents = np.array([self.shape, [stride // self.itemsize for stride in self.strides]], np.int64)
        code = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[self.dtype.kind]
        offset = 256
        tensor = Tensor(
            self.address - offset,
            (self.device_type, self.device),
            len(self.shape),
            code,
            8 * self.itemsize,
            1,
            self.extents[0].ctypes.data,
            self.extents[1].ctypes.data,
            offset,
        )
        self.described = Versioned((1, 1), None, end_loan, self.read_only, tensor) if versioned else Managed(tensor)
        return ctypes.addressof(self.described)

    def capsule(self, versioned=True):
        return new_capsule(self.describe(versioned), CAPSULE_NAMES[versioned], None)


@Deleter
def end_loan(address):
    del loans[address]


@Lend
def lend(array, result):
    result[0] = array.describe()
    loans[result[0]] = array.described
    return 0


@CurrentStream
def give_current_stream(_device_type, device, result):
    result[0] = current_stream(device).handle
    return 0


EXCHANGE_API = ExchangeApi(version=(1, 3), lend=lend, current_stream=give_current_stream)


class Interfaced(GpuMemory):
    changes = types.MappingProxyType({})

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "data": (self.address, self.read_only),
            "typestr": self.dtype.str,
            "shape": self.shape,
            "strides": self.strides,
            "stream": self.stream.handle or 1,
            **self.changes,
        }


class Packed(GpuMemory):
    def __dlpack_device__(self):
        return self.device_type, self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        consumer = cuda.Stream(self.device, default=True)
        if stream not in (None, 1):
            context = ctypes.c_void_p()
            cuda.call("cuStreamGetCtx", stream, ctypes.byref(context))
            consumer.device, consumer.handle = 0 if context.value == cuda.context_of(0) else cuda.LAST_GPU, stream
        assert stream != 0, "DLPack does not allow this"
        consumer.wait_for(self.stream)
        return self.capsule(versioned=max_version is not None)


class OldPacked(Packed):
    def __dlpack__(self, *, stream=None):
        return super().__dlpack__(stream=stream)


class Exchanged(GpuMemory):
    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(EXCHANGE_API), CAPSULE_NAMES[2], None)


class TensorTraits(GpuMemory):
    requires_grad = conjugated = False
    version = 0

    def is_conj(self):
        return self.conjugated

    def is_neg(self):
        return False

    def is_inference(self):
        return False


class CupyTraits(GpuMemory):
    mem = None

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self.address, device_id=self.device, mem=self.mem)


Torch = type("Tensor", (TensorTraits, Exchanged), {"__module__": "torch"})
OldTorch = type("Tensor", (TensorTraits,), {"__module__": "torch"})
Cupy = type("ndarray", (CupyTraits,), {"__module__": "cupy"})
Jax = type("ArrayImpl", (OldPacked,), {"__module__": "jaxlib._jax"})

space = types.SimpleNamespace
MODULES = {
    "torch": space(
        is_grad_enabled=lambda: True,
        autograd=space(graph=space(increment_version=lambda tensor: setattr(tensor, "version", tensor.version + 1))),
        utils=space(dlpack=space(to_dlpack=lambda tensor: tensor.capsule(versioned=False))),
        _C=space(_cuda_getCurrentRawStream=lambda device: current_stream(device).handle),
    ),
    "cupy": space(cuda=space(get_current_stream=lambda device: space(ptr=current_stream(device).handle))),
}
WITH_KNOWN_STREAM = {
    "interface": Interfaced,
    "exchange": Exchanged,
    "torch": Torch,
    "old-torch": OldTorch,
    "cupy": Cupy,
}
DESTINATIONS = {**WITH_KNOWN_STREAM, "dlpack": Packed, "old-dlpack": OldPacked}
SOURCES = {**DESTINATIONS, "jax": Jax}
