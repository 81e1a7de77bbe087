"""Point-to-point messages through the MPI layer, under both MPIs. The checks themselves are in tests/mpi."""

import os
import re

import pytest
from mpi_jobs import ABIS, LOG, layer, layered, mpirun, mpirun_on_two_hosts, routes_between_gpus
from programs import BUILD

pytestmark = [pytest.mark.parametrize("abi", ABIS), pytest.mark.usefixtures("shared_cache")]


def checks(abi, tests="-Alone.*:BusyGpu.*"):
    return [BUILD / "tests" / f"mpi-messages-{abi}", "--gtest_brief=1", "--gtest_color=no", f"--gtest_filter={tests}"]


def assert_passed(result, ranks):
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(re.findall(r"PASSED +\] [1-9]", result.stdout)) == ranks, result.stdout


@pytest.mark.parametrize(("machine", "route"), [("pcie-pair", "direct"), ("mixed-pair", "staged")])
def test_the_rules_hold_with_and_without_peer_access(abi, machine, route):
    level = ["multiple"] if route == "direct" else []
    result = mpirun(abi, 2, layered(*checks(abi), *level), machine, LOG)
    assert_passed(result, 2)
    assert routes_between_gpus(result) == {route, "staged"}


def test_vmm_memory_pool_memory_and_device_arrays_cross_a_proven_link_directly(abi):
    result = mpirun(abi, 2, layered(*checks(abi, "Routes.CarryMemoryThatCannotBeMapped")), "pcie-pair", LOG)
    assert_passed(result, 2)
    assert routes_between_gpus(result) == {"direct"}


def test_the_rules_hold_where_kernels_wait_for_staged_copies(abi):
    command = layered(*checks(abi, "Rules.*:Requests*:Ordering*:Burst.*:Random.*"), "cuda-first")
    assert_passed(mpirun(abi, 2, command, "mixed-pair", {"GPUPEER_SIM_EAGER": 1, "RANDOM_PROGRAMS": 4}), 2)


@pytest.mark.parametrize("ranks", [2, 3])
def test_kernels_wait_for_staged_copies_only_where_that_pays(abi, ranks):
    command = layered(*checks(abi, "Standby.*"), "cuda-first")
    assert_passed(mpirun(abi, ranks, command, "mixed-pair", {"GPUPEER_SIM_EAGER": 1}), ranks)


@pytest.mark.parametrize(
    ("mode", "line"),
    [
        ("cuda-first", "has loaded the layer's kernels"),
        ("busy-first", "because the context is not known to be idle"),
        ("single", "because no CUDA context is current"),
    ],
)
def test_the_log_says_whether_starting_mpi_has_loaded_the_kernels(abi, mode, line):
    result = mpirun(abi, 2, layered(*checks(abi, "None.*"), mode), "mixed-pair", LOG)
    said = {each for each in result.stderr.splitlines() if each.startswith("gpupeer: MPI_Init ")}
    assert [each.endswith(line) for each in said] == [True], result.stderr


@pytest.mark.parametrize(
    ("test", "machine"),
    [
        *(
            (test, machine)
            for test in ("FirstSend", "FirstReceive")
            for machine in ("pcie-pair", "mixed-pair", "single-gpu")
        ),
        ("Unmapped", "pcie-pair"),
        ("SeveralLongMessages", "pcie-pair"),
        ("LongPause", "pcie-pair"),
    ],
)
def test_messages_do_not_wait_for_later_work_on_the_gpu(abi, test, machine):
    assert_passed(mpirun(abi, 2, layered(*checks(abi, f"BusyGpu.*{test}")), machine), 2)


def test_starting_mpi_does_not_wait_for_work_on_the_gpu(abi):
    result = mpirun(abi, 2, layered(*checks(abi), "busy-first"))
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("mps", [False, True])
def test_ranks_that_share_a_gpu_beside_a_free_one_are_told_once(abi, mps, tmp_path):
    env = {**LOG, "RANDOM_PROGRAMS": 4, **({"CUDA_MPS_PIPE_DIRECTORY": tmp_path} if mps else {})}
    preloaded = ["env", f"LD_PRELOAD={layer(abi)}", *checks(abi, "Routes.*:Ordering*:Burst.*:Random.*")]
    result = mpirun(abi, 3, preloaded, env=env)
    assert_passed(result, 3)
    assert routes_between_gpus(result) - {"staged"} == {"local"}  # Managed memory is always staged.
    assert len(re.findall(r"3 ranks share GPU-\S+ while 1 GPU of their host has no rank", result.stderr)) == 1


def test_a_rank_with_host_buffers_starts_no_cuda(abi):
    result = mpirun(abi, 2, layered(*checks(abi, "Alone.*-*TwoGibibytes")))
    assert_passed(result, 2)
    assert "share" not in result.stderr


def test_a_program_may_use_sessions_alone(abi):
    if abi != "mpich":
        pytest.skip("Open MPI 4 has no sessions")
    result = mpirun(abi, 2, layered(*checks(abi), "session"))
    assert result.returncode == 0, result.stderr


def test_the_status_calls_of_a_later_release_see_the_layers_requests(abi):
    later = BUILD / "tests" / "liblater-release.so"
    if abi != "openmpi" or not later.exists():
        pytest.skip("the stand-in for a later release is Open MPI 4's")
    assert_passed(mpirun(abi, 2, ["env", f"LD_PRELOAD={layer(abi)}:{later}", *checks(abi, "*.TheStatusesOf*")]), 2)


def test_a_linked_program_without_gpu_buffers_never_loads_the_driver(abi):
    result = mpirun(abi, 2, [BUILD / "tests" / f"mpi-linked-{abi}"])
    assert result.stdout == "from=1 aware=1 funneled=1 cuda=0\n", result.stderr


@pytest.mark.parametrize(("setting", "aside"), [("auto", True), ("always", False)])
def test_a_cuda_aware_mpi_is_left_alone_unless_the_user_insists(abi, setting, aside):
    # This MPI only claims to be CUDA-aware, so it is given managed memory, which it can read.
    preload = f"LD_PRELOAD={layer(abi)}:{BUILD / 'tests' / 'libclaims-cuda.so'}"
    command = ["env", preload, *checks(abi, "Alone.ManagedMemory*")]
    result = mpirun(abi, 2, command, "single-gpu", {**LOG, "GPUPEER_MPI": setting})
    assert_passed(result, 2)
    assert ("left to do its own work" in result.stderr) == aside
    assert bool(routes_between_gpus(result)) != aside


def test_between_hosts_messages_are_staged(abi):
    ranks = 3 if abi == "openmpi" else 2  # MPICH never yields a core.
    # Between hosts a send copies its data at once, and so waits for the default stream.
    tests = checks(abi, "-Alone.*:BusyGpu.*:*Thousands*:*SendsReturnAtOnce*")
    result = mpirun_on_two_hosts(abi, ranks, layered(*tests), {**LOG, "RANDOM_PROGRAMS": 4})
    assert_passed(result, ranks)
    assert ("of the peer" in result.stderr) == (ranks == 3)


@pytest.mark.skipif("GPUPEER_TEST_HUGE" not in os.environ, reason="needs 5 GB of memory; set GPUPEER_TEST_HUGE")
def test_a_message_passes_two_gibibytes(abi):
    assert_passed(mpirun(abi, 2, layered(*checks(abi, "Alone.*TwoGibibytes"))), 2)
