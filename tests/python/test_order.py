"""When a copy runs, and how long its arrays live."""

import ctypes
import pathlib
import signal
import subprocess
import sys
import threading
import time
import weakref

import cuda_driver as cuda
import gpupeer
import numpy as np
import pytest
import stand_ins
from stand_ins import DESTINATIONS, SOURCES, WITH_KNOWN_STREAM, Interfaced, Jax, Packed, Torch

HERE = pathlib.Path(__file__).parent
VALUES = np.arange(1, 1025, dtype=np.float32).reshape(32, 32)


def each(kinds):
    return pytest.mark.parametrize("kind", kinds.values(), ids=kinds)


def assert_released(*references):
    end = time.monotonic() + 10
    while any(reference() is not None for reference in references):
        assert time.monotonic() < end
        time.sleep(0.002)


@each(SOURCES)
def test_copy_waits_for_the_source(kind, streams):
    dst, src = Torch(VALUES, cuda.LAST_GPU), kind(VALUES)
    src.stream.stall(0.03)
    gpupeer.copy(dst, src.start_write(VALUES))
    assert (dst.read() == VALUES).all()


@each(DESTINATIONS)
def test_copy_lies_between_the_work_on_the_destination(kind, streams):
    dst, src = kind(VALUES, cuda.LAST_GPU), Torch(VALUES).start_write(VALUES)
    dst.stream.stall(0.03)
    gpupeer.copy(dst.start_write(-1), src)
    assert (dst.read() == VALUES).all()


@each(DESTINATIONS)
def test_later_work_on_the_source_waits_for_the_copy(kind, streams):
    dst, src = Torch(VALUES, cuda.LAST_GPU), kind(VALUES).start_write(VALUES)
    src.stream.synchronize()
    dst.stream.stall(0.03)
    gpupeer.copy(dst, src)
    src.start_write(-1)
    assert (dst.read() == VALUES).all()


def test_default_stream_is_that_of_the_array_whichever_gpu_is_current():
    src, result = Torch(VALUES, cuda.LAST_GPU), np.zeros_like(VALUES)
    src.stream.stall(0.03)
    with cuda.on(0):
        gpupeer.copy(result, src.start_write(VALUES))
        assert cuda.make("cuCtxGetCurrent") == cuda.context_of(0)
    assert (result == VALUES).all()


@each({**WITH_KNOWN_STREAM, "jax": Jax})
def test_arrays_live_until_the_copy_is_done_and_no_longer(kind, streams):
    dst, src = Torch(VALUES, cuda.LAST_GPU), kind(VALUES)
    gate = dst.stream.stall()
    gpupeer.copy(dst, src)
    references = weakref.ref(dst), weakref.ref(src)
    del dst, src
    time.sleep(0.02)
    assert gate.closed
    assert all(reference() is not None for reference in references)
    gate.open()
    assert_released(*references)


def test_stalled_stream_does_not_hold_the_arrays_of_another():
    stalled, free = cuda.Stream(), cuda.Stream()
    held, dst, src = Torch(VALUES), Torch(VALUES), Torch(VALUES)
    gate = stalled.stall()
    for _ in range(20):
        gpupeer.copy(held, src, stream=stalled)
    gpupeer.copy(dst, src, stream=free.handle)
    reference = weakref.ref(dst)
    del dst
    assert_released(reference)
    assert gate.closed
    gate.open()


def test_arrays_are_still_released_after_ctrl_c_in_a_copy(monkeypatch):
    dst, src = Torch(VALUES), Torch(VALUES)
    with monkeypatch.context() as patch:
        patch.setattr("gpupeer._keeper.wake", lambda: signal.default_int_handler(signal.SIGINT, None))
        with pytest.raises(KeyboardInterrupt):
            gpupeer.copy(dst, src)
    # Sweeps that earlier tests asked for must not do the work.
    gate = dst.stream.stall()
    time.sleep(0.02)
    gpupeer.copy(dst, src)
    reference = weakref.ref(src)
    del src
    gate.open()
    assert_released(reference)


def test_synchronize_waits_and_releases():
    dst, src = Torch(VALUES), Torch(VALUES)
    gate = dst.stream.stall(0.03)
    gpupeer.copy(dst, src)
    reference = weakref.ref(src)
    del src
    gpupeer.synchronize()
    assert not gate.closed
    assert reference() is None


@pytest.mark.parametrize("host", [np.zeros_like, lambda like: cuda.pinned_like(0 * like)], ids=["pageable", "pinned"])
def test_host_array_is_done_with_on_return_and_other_threads_run_meanwhile(host):
    array, gpu = host(VALUES), Torch(VALUES)
    # A Python thread opens the gate, which it can only if the copy has released the GIL.
    gpu.stream.stall(0.03)
    gpupeer.copy(array, gpu.start_write(VALUES))
    assert (array == VALUES).all()
    array *= 2
    gpu.stream.stall(0.03)
    gpupeer.copy(gpu, array)
    array[...] = 0
    assert (gpu.read() == 2 * VALUES).all()


def test_non_blocking_leaves_pinned_memory_to_the_stream():
    array, gpu = cuda.pinned_like(0 * VALUES), Torch(VALUES).start_write(VALUES)
    gate = gpu.stream.stall()
    gpupeer.copy(array, gpu, non_blocking=True)
    assert gate.closed
    gate.open()
    gpu.stream.synchronize()
    assert (array == VALUES).all()


@each({"interface": Interfaced, "torch": Torch, "dlpack": Packed})
def test_chosen_stream_takes_the_place_of_the_current_ones(kind):
    stream, dst, src = cuda.Stream(), kind(VALUES), kind(VALUES).start_write(VALUES)
    src.stream.synchronize()
    gate = stream.stall()
    gpupeer.copy(dst, src, stream=stream)
    assert not dst.read().any()
    gate.open()
    stream.synchronize()
    assert (dst.read() == VALUES).all()


def test_capture_takes_a_copy_that_needs_no_wait():
    stream = stand_ins.current_streams[0] = cuda.Stream()
    dst, src, pinned = Torch(VALUES), Torch(VALUES), cuda.pinned_like(VALUES)
    outsider = Interfaced(VALUES)
    outsider.stream = cuda.Stream()
    graph = ctypes.c_void_p()
    with cuda.on(0):
        cuda.call("cuStreamBeginCapture_v2", stream.handle, 0)
        gpupeer.copy(dst, src)
        with pytest.raises(gpupeer.NotCapturableError, match="waited for"):
            gpupeer.copy(dst, pinned)
        with pytest.raises(gpupeer.NotCapturableError, match="only some of the streams"):
            gpupeer.copy(dst, outsider)
        gpupeer.synchronize()
        cuda.call("cuStreamEndCapture", stream.handle, ctypes.byref(graph))
        src.start_write(VALUES)
        cuda.call("cuGraphLaunch", cuda.make("cuGraphInstantiateWithFlags", graph, 0), stream.handle)
    assert (dst.read() == VALUES).all()


def test_threads_copy_side_by_side():
    results = {}

    def work(number):
        values, back = VALUES + number, np.zeros_like(VALUES)
        first, last = Interfaced(VALUES), Interfaced(VALUES, cuda.LAST_GPU)
        for _ in range(20):
            gpupeer.copy(first, values)
            gpupeer.copy(last, first)
            gpupeer.copy(back, last)
            gpupeer.synchronize()
        results[number] = (back == values).all()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == dict.fromkeys(range(4), True)


def test_exit_is_quiet_with_a_copy_under_way_and_a_thread_in_the_library():
    program = """if True:
        import os, threading, gpupeer, numpy, stand_ins
        dst, src = (stand_ins.Interfaced(numpy.zeros(4)) for _ in range(2))
        gpupeer.copy(dst, src)
        def listen():
            while True:
                try:
                    gpupeer.Channel.listen(f"nobody-{os.getpid()}", 0.001)
                except TimeoutError:
                    pass
        threading.Thread(target=listen, daemon=True).start()
        dst.stream.stall(0.001)
        gpupeer.copy(dst, src)
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=HERE, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_stream_of_cupys_async_memory_outlives_it_and_is_destroyed_by_the_programs_thread():
    events = []

    class Stream:
        def __del__(self):
            events.append(("destroyed", threading.current_thread()))

    class AsyncMemory:
        def __init__(self, stream):
            self.stream_ref = weakref.ref(stream)

        def __del__(self):
            events.append(("freed", self.stream_ref() is not None))

    stream, src, dst = Stream(), stand_ins.Cupy(VALUES), stand_ins.Cupy(VALUES)
    src.mem = AsyncMemory(stream)
    gpupeer.copy(dst, src)
    del src, stream
    deadline = time.monotonic() + 60
    while not events and time.monotonic() < deadline:
        time.sleep(0.01)
    gpupeer.synchronize()
    other = threading.Thread(target=gpupeer.copy, args=(np.zeros_like(VALUES), dst))
    other.start()
    other.join()
    assert events == [("freed", True)]
    gpupeer.copy(np.zeros_like(VALUES), dst)
    assert events[1:] == [("destroyed", threading.current_thread())]
