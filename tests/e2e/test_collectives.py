"""Groups made through the public interface, on whole machines. The collectives' own tests are in tests/collective."""

import json
import os

import pytest
from programs import BUILD, SOURCE, gpupeer, on, run

RANK = BUILD / "tests" / "collective-rank"
NAME = f"collectives-{os.getpid()}"
STAND_IN = {"LD_LIBRARY_PATH": BUILD / "tests" / "stand-in"}


@pytest.fixture
def machine_like(tmp_path):
    """Few multiprocessors give a group few lanes, which keeps its tests of itself short."""

    def make(base="sim/machines/pcie-pair.json", **changes):
        path = tmp_path / "machine.json"
        path.write_text(json.dumps({"extends": str(SOURCE / base), "gpu": {"multiprocessors": 4}, **changes}))
        return path

    return make


def processes(machine, ranks, last="", env=None):
    """The sorted lines of a group whose ranks are processes. `last` is a further argument for the last rank."""
    script = "".join(f'"$0" {ranks} {NAME} {rank} {last if rank == ranks - 1 else ""} & ' for rank in range(ranks))
    done = run(on(machine, "sh", "-c", script + "wait", RANK), env)
    return sorted(done.stdout.splitlines()), done.stderr


def routes_in(lines):
    return [line.partition(",")[0] for line in lines if line.startswith("rank")]


@pytest.mark.parametrize(("base", "route"), [("pcie-pair", "direct"), ("mixed-pair", "staged")])
def test_processes_take_the_route_of_the_link_table(machine_like, base, route):
    lines, errors = processes(machine_like(f"sim/machines/{base}.json"), 2)
    assert routes_in(lines) == [f"rank 0: - {route}", f"rank 1: {route} -"]
    assert (lines[2:], errors) == (["right"] * 2, "")


def test_one_group_pushes_over_bridges_and_stages_the_rest(machine_like):
    done = run(on(machine_like("tests/rigs/rig-4x3090.json"), RANK, 4), {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    assert routes_in(done.stdout.splitlines()) == [
        "rank 0: - direct staged staged",
        "rank 1: direct - staged staged",
        "rank 2: staged staged - direct",
        "rank 3: staged staged direct -",
    ]
    assert done.stdout.endswith("right\n")


def test_processes_that_share_a_gpu_finish(machine_like):
    lines, _ = processes(machine_like("sim/machines/single-gpu.json"), 3)
    assert lines[3:] == ["right"] * 3


@pytest.mark.parametrize("base", ["sim/machines/corrupting-pair.json", "tests/rigs/flag-hangs.json"])
def test_a_broken_link_is_not_used(machine_like, base):
    lines, _ = processes(machine_like(base), 2)
    assert (routes_in(lines), lines[2:]) == (["rank 0: - staged", "rank 1: staged -"], ["right"] * 2)


def test_the_groups_own_test_catches_a_link_that_was_taken_for_good(machine_like):
    machine = machine_like(faults=[{"kind": "flip", "from": 0, "to": 1}])
    lines, errors = processes(machine, 2, env={"GPUPEER_ROUTE": "direct"})
    assert (routes_in(lines), lines[2:]) == (["rank 0: - staged", "rank 1: staged -"], ["right"] * 2)
    assert errors.count("goes through host memory, because its direct links failed") == 1


def test_a_link_that_has_gone_bad_since_its_proof_is_recorded_and_no_other(machine_like, tmp_path):
    env = {"GPUPEER_CACHE_DIR": tmp_path / "cache"}
    three = {"gpus": {"2": {}}, "boot_id": "one"}
    assert gpupeer("doctor", machine=machine_like(**three), env=env).returncode == 0
    machine = machine_like(**three, faults=[{"kind": "flip", "from": 1, "to": 2}])
    lines, errors = processes(machine, 3, env=env)
    assert lines[3:] == ["right"] * 3, errors
    assert "Broken: GPU pair 1-2." in gpupeer("run", "--", "true", machine=machine, env=env).stderr
    lines, errors = processes(machine, 3, env=env)
    assert routes_in(lines) == ["rank 0: - direct direct", "rank 1: direct - staged", "rank 2: direct staged -"]
    assert (lines[3:], errors) == (["right"] * 3, "")


def test_a_host_link_that_corrupts_is_an_error_on_all_ranks(machine_like):
    lines, _ = processes(machine_like("tests/rigs/host-link-corrupts.json"), 2, env={"GPUPEER_ROUTE": "staged"})
    assert lines == ["failed: a test of the group delivered wrong data"] * 2


def test_a_process_that_ends_is_an_error_for_the_others(machine_like):
    lines, _ = processes(machine_like("sim/machines/mixed-pair.json"), 3, last="leave")
    assert [line for line in lines if not line.startswith("rank")] == ["failed: the process of rank 2 has ended"] * 2


def test_copy_engines_take_over_on_a_host_that_kernels_reach_slowly(machine_like):
    slow = {"kind": "slow", "from": "host", "to": 0, "on": ["kernel-read"], "rate": 0.5}
    for faults, mover in (([], "kernels"), ([slow], "copy engines")):
        lines, _ = processes(machine_like("sim/machines/mixed-pair.json", faults=faults), 2)
        assert [line.partition(", by ")[2] or line for line in lines] == [mover, mover, "right", "right"]


def bench(machine, *options, env=None):
    return gpupeer("bench", "-t", "all_reduce", "-b", 1, "-i", 1, "--loopCount", 1, *options, machine=machine, env=env)


def test_bench_shows_time_and_bus_bandwidth_beside_nccl(machine_like):
    done = bench(machine_like("sim/machines/mixed-pair.json"), env=STAND_IN)
    assert "Not measured" not in done.stdout
    _, _, time, rate, ceiling, nccl_time, _, speed_up = next(
        line.split() for line in done.stdout.splitlines() if line.split()[:2] == ["1", "MiB"]
    )
    assert float(rate) == pytest.approx(2**20 / float(time) / 1000, rel=0.02)
    assert float(speed_up) == pytest.approx(float(nccl_time) / float(time), rel=0.02)
    assert float(rate) <= float(ceiling)
    assert "through host memory. The installed NCCL was version 2.28.9." in " ".join(done.stdout.split())


def test_bench_saves_each_size_and_keeps_nccl_off_a_broken_link(machine_like):
    report = json.loads(bench(machine_like("sim/machines/corrupting-pair.json"), "--json", env=STAND_IN).stdout)
    ours, theirs = report["benchmarks"]
    assert [figure["bytes"] for figure in ours["figures"]] == [1024 * 4**step for step in range(6)] * 2
    assert all(figure["detail"].endswith("through host memory") for figure in ours["figures"])
    assert all("NCCL_P2P_DISABLE=1" in figure["detail"] for figure in theirs["figures"])


def test_bench_runs_two_ranks_on_a_single_gpu(machine_like):
    done = bench(machine_like("sim/machines/single-gpu.json"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "between two ranks on one GPU" in done.stdout
