"""Against real CuPy, on a real GPU."""

import weakref

import gpupeer
import numpy as np
import pytest

cupy = pytest.importorskip("cupy")
COUNT = 1 << 20
SPIN = cupy.RawKernel(
    'extern "C" __global__ void spin() { for (long long end = clock64() + 200000000; clock64() < end;) {} }', "spin"
)


def stall():
    SPIN((1,), (1,), ())


@pytest.fixture(params=["default", "side", "per-thread"])
def stream(request):
    gpupeer.prepare(cupy.empty(1), cupy.empty(1))
    named = {"default": cupy.cuda.Stream.null, "per-thread": cupy.cuda.Stream.ptds}
    with named.get(request.param) or cupy.cuda.Stream(non_blocking=True) as current:
        yield current
    cupy.cuda.Device().synchronize()


def test_dtypes_layouts_and_offsets():
    for dtype in "?bHiLefdFD":
        for order in "CF":
            values = np.arange(24).astype(dtype).reshape(4, 6, order=order)
            gpu, back = cupy.empty(30, dtype)[6:].reshape(4, 6, order=order), np.zeros_like(values)
            gpupeer.copy(gpu, values)
            gpupeer.copy(back, gpu)
            assert (back == values).all()
    gpupeer.copy(cupy.empty(0), np.empty(0))
    with pytest.raises(ValueError, match="not contiguous"):
        gpupeer.copy(cupy.empty(8)[::2], np.zeros(4))


@pytest.mark.parametrize("allocator", [cupy.cuda.alloc, cupy.cuda.malloc_managed, cupy.cuda.malloc_async])
def test_copy_lies_between_the_work_on_the_current_stream(stream, allocator):
    src, dst = (cupy.ndarray(COUNT, np.float32, allocator(4 * COUNT)) for _ in range(2))
    back = np.zeros(COUNT, np.float32)
    for value in (1, 2):
        stall()
        src.fill(value)
        gpupeer.copy(dst, src)
        src.fill(-1)
        gpupeer.copy(back, dst)
        assert (back == value).all()


def test_source_lives_until_the_copy_is_done(stream):
    dst, src = cupy.zeros(COUNT), cupy.ones(COUNT)
    stall()
    gpupeer.copy(dst, src)
    reference = weakref.ref(src)
    del src
    assert not stream.done
    assert reference() is not None
    gpupeer.synchronize()
    assert reference() is None
    assert dst.get().all()


def test_streams_may_be_destroyed_while_their_async_memory_is_let_go():
    streams = []
    for _ in range(2000):
        with cupy.cuda.Stream(non_blocking=True) as current:
            src, dst = (cupy.ndarray(4, np.float32, cupy.cuda.malloc_async(16)) for _ in range(2))
            gpupeer.copy(dst, src)
        streams.append(weakref.ref(current))
        del src, dst, current
    gpupeer.synchronize()
    gpupeer.copy(np.zeros(4), cupy.zeros(4))
    assert not any(stream() for stream in streams)


def test_with_pytorch_on_a_stream_of_its_own(stream):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        array, tensor = cupy.zeros(COUNT, np.float32), torch.zeros(COUNT, device="cuda")
        for value in (1, 2):
            stall()
            array.fill(value)
            gpupeer.copy(tensor, array)
            array.fill(-1)
            assert (tensor == value).all()
            torch.cuda._sleep(100_000_000)
            gpupeer.copy(array, tensor.fill_(value + 10))
            assert (array.get() == value + 10).all()
        tensor.zero_()
        torch.cuda.synchronize()
        gpupeer.copy(tensor, array, stream=stream)
        stream.synchronize()
        assert (tensor == 12).all()
