"""The MPI layer's calls other than point-to-point, its Fortran bindings and its example."""

import fnmatch
import os
import re

import pytest
from mpi_jobs import ABIS, LOG, layer, layered, mpirun, mpirun_on_two_hosts, routes_between_gpus
from programs import BUILD, SOURCE, run

pytestmark = [pytest.mark.parametrize("abi", ABIS), pytest.mark.usefixtures("shared_cache")]


def fortran_program(abi):
    program = BUILD / "tests" / f"mpi-fortran-{abi}"
    if not program.exists():
        pytest.skip("there is no Fortran compiler")
    return program


def suites_of(abi, *suites):
    return layered(BUILD / "tests" / f"mpi-calls-{abi}", 1, *suites)


def passes(abi, ranks, *suites, machine="pcie-pair", env=None):
    result = mpirun(abi, ranks, suites_of(abi, *suites), machine, env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [result.stdout.count(f"{suite} passed") for suite in suites] == [ranks] * len(suites)
    return result


def test_collectives_match_those_on_host_buffers(abi):
    passes(abi, 3, "collectives")


def test_short_collectives_have_a_kernel_waiting_for_their_copies(abi):
    passes(abi, 2, "round-trips", "collectives", env={"GPUPEER_SIM_EAGER": 1})


def test_long_collectives_go_from_gpu_to_gpu(abi):
    ranks = 3 if abi == "openmpi" else 2  # MPICH never yields a core.
    result = passes(abi, ranks, "carried", "progress", "after-reset", machine="nvswitch-8", env=LOG)
    assert "direct" in routes_between_gpus(result)
    # Of the 28 calls, a few may go to the real MPI because the first rank to arrive had host buffers.
    assert len(set(re.findall(r"(MPI_\w+) is carried by the layer", result.stderr))) >= 18
    assert "MPI_Allreduce is carried by your MPI" in result.stderr


@pytest.mark.parametrize("machine", ["pcie-pair", "mixed-pair"])
def test_messages_go_on_after_a_context_is_destroyed_or_reset(abi, machine):
    passes(abi, 2, "resets", machine=machine)


@pytest.mark.parametrize(
    ("suite", "ranks"), [("freed-buffer", 2), ("freed-short-buffer", 2), ("failed-gpu", 2), ("mismatched-counts", 3)]
)
def test_an_error_that_is_returned_leaves_no_rank_waiting(abi, suite, ranks):
    passes(abi, ranks, suite, machine="nvswitch-8")


def test_long_collectives_are_staged_over_a_refused_link(abi):
    assert routes_between_gpus(passes(abi, 2, "carried", machine="mixed-pair", env=LOG)) == {"staged"}


@pytest.mark.parametrize("mps", [False, True])
def test_ranks_that_take_turns_on_a_gpu_leave_short_collectives_to_the_real_mpi(abi, mps, tmp_path):
    env = {**LOG, **({"CUDA_MPS_PIPE_DIRECTORY": tmp_path} if mps else {})}
    result = passes(abi, 2, "turns", machine="single-gpu", env=env)
    assert routes_between_gpus(result) == ({"local"} if mps else set())


def test_collectives_between_hosts(abi):
    ranks = 3 if abi == "openmpi" else 2
    result = mpirun_on_two_hosts(abi, ranks, suites_of(abi, "across-hosts", "failures-across-hosts"), LOG)
    assert (result.returncode, result.stdout.count("across-hosts passed")) == (0, 2 * ranks), (
        result.stdout + result.stderr
    )
    assert bool(routes_between_gpus(result)) == (ranks == 3)
    carried = set(re.findall(r"MPI_(\w+) .* between hosts", result.stderr))
    assert {"Bcast", "Reduce", "Allreduce", "Alltoall", "Allgather", "Allgatherv"} <= carried


def test_datatypes_files_and_refusals(abi):
    passes(abi, 2, "datatypes", "files", "refusals", "large")


def test_calls_that_a_later_release_of_the_abi_added(abi):
    later = BUILD / "tests" / "liblater-release.so"
    if abi != "openmpi" or not later.exists():
        pytest.skip("only Open MPI 4 shares its ABI with a later release")
    command = ["env", f"LD_PRELOAD={layer(abi)}:{later}", BUILD / "tests" / f"mpi-calls-{abi}", 1, "later"]
    result = mpirun(abi, 2, command)
    assert (result.returncode, result.stdout.count("later passed: 8 ")) == (0, 2), result.stdout + result.stderr


def test_threads(abi):
    passes(abi, 2, "threads")


def test_fortran_that_is_loaded_after_mpi_has_started(abi):
    fortran_program(abi)
    passes(abi, 2, "fortran", machine="mixed-pair")


@pytest.mark.skipif(bool(os.environ.get("GPUPEER_SANITIZE")), reason="gfortran's programs lack clang's runtime")
@pytest.mark.parametrize("starter", ["module", "f08"])
def test_fortran(abi, starter):
    result = mpirun(abi, 2, layered(fortran_program(abi), starter))
    assert (result.returncode, result.stdout.count("three bindings passed")) == (0, 2), result.stderr


def test_jacobi_is_right_with_the_layer_and_crashes_without(abi):
    command = [BUILD / f"example-jacobi-{abi}", 64, 5]
    result = mpirun(abi, 3, layered(*command))
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"64 x 64 on 3 ranks: 5 steps in [\d.]+ s, [\d.]+ us a step; 0 wrong values\n", result.stdout)
    assert mpirun(abi, 2, command).returncode != 0


def calls_with_pointers(abi):
    """Read apart from the generator, so that a call which that overlooks shows."""
    flags = run(["pkg-config", "--cflags", {"openmpi": "ompi-c", "mpich": "mpich"}[abi]]).stdout.split()
    header = run(["cc", *flags, "-E", "-P", SOURCE / "src/mpi/calls/declarations.h"]).stdout
    statements = [" ".join(text.split()) for text in header.split(";") if "typedef" not in text]
    found = [re.search(r"\b(MPIX?_\w+) ?\(.*\bvoid ?\*", statement) for statement in statements]
    return {match[1] for match in found if match}


def test_every_call_with_a_pointer_is_in_the_table_and_the_library(abi):
    lines = (SOURCE / "src/mpi/calls/calls.txt").read_text().splitlines()
    rows = [line.split(":") for line in lines if line and not line.startswith("#")]
    exported = set(run(["nm", "-D", "--defined-only", "-j", layer(abi)]).stdout.split())
    calls = calls_with_pointers(abi)
    assert {"MPI_Send", "MPI_Ineighbor_alltoallw", "MPI_File_iread_at_all", "MPI_Rget_accumulate"} <= calls
    for call in calls:
        stem = re.sub(r"^MPIX?_|_c$", "", call)
        treatments = [name for name, patterns in rows for pattern in patterns.split() if fnmatch.fnmatch(stem, pattern)]
        assert len(treatments) == 1, call
        assert treatments == ["untouched"] or call in exported, call
