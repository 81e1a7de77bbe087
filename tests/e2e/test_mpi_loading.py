"""The layer binds to whichever MPI the program loads, and lives with profilers.

GPUPEER_TEST_MPIS may list the prefixes of further MPIs, separated by colons, such as conda environments. The system's
own MPIs are hidden from their jobs.
"""

import os
import pathlib
import re
import shlex
import shutil
import sys
from subprocess import PIPE, Popen

import pytest
from mpi_jobs import LAUNCHERS, ONE_HOST, QUIET, layer, layered
from programs import BUILD, GPUPEER, SOURCE, on, run

PREFIXES = [pathlib.Path(prefix) for prefix in os.environ.get("GPUPEER_TEST_MPIS", "").split(":") if prefix]
DRIVER = BUILD / "sim/lib/r580/libcuda.so"
SOLVED = ["rank 0 of 2 has sum 3 and neighbour 2", "rank 1 of 2 has sum 3 and neighbour 1"]

pytestmark = [
    pytest.mark.skipif(not (layer("openmpi").exists() and layer("mpich").exists()), reason="needs both MPIs"),
    pytest.mark.usefixtures("shared_cache"),
]


def compile_c(*arguments):
    done = run(["cc", "-I", SOURCE / ".deps/include", *arguments, "-Wl,--allow-shlib-undefined"])
    assert done.returncode == 0, done.stderr


def without_system_mpis():
    """The start of a command that runs in a mount namespace where the system's MPI libraries are empty files."""
    listed = re.findall(r"=> (\S+/libmpi\S+)", run(["/sbin/ldconfig", "-p"]).stdout)
    mounts = [
        shlex.join(["mount", "--bind", "/dev/null", path]) for path in {os.path.realpath(each) for each in listed}
    ]
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]


class Mpi:
    """One MPI, with a library and a profiler that reach it, and a program that reaches only that library."""

    def __init__(self, name_or_prefix, folder):
        self.prefix = None if isinstance(name_or_prefix, str) else name_or_prefix
        if self.prefix is None:
            self.abi = name_or_prefix
            package = {"openmpi": "ompi-c", "mpich": "mpich"}[self.abi]
            flags = run(["pkg-config", "--cflags", "--libs", package]).stdout.split()
            self.launcher = [*LAUNCHERS[self.abi], *ONE_HOST[self.abi]]
            self.env = dict(QUIET)
        else:
            prefix = self.prefix
            self.abi = "openmpi" if (prefix / "bin/ompi_info").exists() else "mpich"
            flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
            options = " ".join([*LAUNCHERS[self.abi][1:], *ONE_HOST[self.abi]])
            # Open MPI 5 has renamed its shared memory, and finds no interface if it is told to use only the loopback.
            options = options.replace("self,vader", "self,sm").replace("--mca oob_tcp_if_include lo", "")
            self.launcher = [*without_system_mpis(), prefix / "bin/mpiexec", *options.split()]
            self.env = {**QUIET, "PATH": f"{prefix}/bin:{os.environ['PATH']}", "I_MPI_FABRICS": "shm"}
        self.flags = flags
        self.solver, self.profiler, self.program = (
            folder / "libsolver.so",
            folder / "libprofiler.so",
            folder / "program",
        )
        sources = SOURCE / "tests/mpi/loading"
        compile_c("-shared", "-fPIC", sources / "solver.c", DRIVER, *flags, "-o", self.solver)
        compile_c("-shared", "-fPIC", sources / "profiler.c", *flags, "-o", self.profiler)
        (folder / "main.c").write_text("int solve(void);\nint main(void) { return solve(); }\n")
        compile_c(folder / "main.c", self.solver, "-o", self.program)
        self.script = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{self.solver}').solve()"]

    def command(self, *job):
        return on("pcie-pair", "timeout", "120", *self.launcher, *job)

    def run(self, *command):
        done = run(self.command("-n", 2, *command), self.env)
        return sorted(done.stdout.splitlines()), done.stderr


@pytest.fixture(scope="module", params=["openmpi", "mpich", *PREFIXES], ids=lambda each: pathlib.Path(each).name)
def mpi(request, tmp_path_factory):
    return Mpi(request.param, tmp_path_factory.mktemp("mpi"))


def test_a_program_keeps_the_mpi_that_its_library_names(mpi):
    lines, errors = mpi.run(*layered(mpi.program))
    assert lines == SOLVED, errors


def test_an_interpreter_may_load_its_mpi_late_and_privately(mpi):
    lines, errors = mpi.run(*layered(*mpi.script))
    assert lines == SOLVED, errors


def test_a_fortran_program_keeps_its_mpi(mpi, tmp_path):
    if mpi.prefix is None or not shutil.which("gfortran"):
        pytest.skip("test_mpi_calls.py has this test for the system's MPIs, and it needs gfortran")
    modules = [path.parent for folder in ("include", "lib") for path in (mpi.prefix / folder).glob("mpi_f08.mod")]
    if not modules:
        pytest.skip("this MPI has no mpi_f08 for gfortran")
    libraries = ["mpi_usempif08", "mpi_usempi_ignore_tkr", "mpi_mpifh"] if mpi.abi == "openmpi" else ["mpifort"]
    options = ["-w", "-O2", "-fallow-argument-mismatch", "-fno-inline-arg-packing", "-J", tmp_path, "-I", modules[0]]
    inputs = [SOURCE / "tests/mpi/calls/bindings.F90", DRIVER, *(f"-l{name}" for name in libraries), *mpi.flags]
    done = run(["gfortran", *options, *inputs, "-Wl,--allow-shlib-undefined", "-o", tmp_path / "program"])
    assert done.returncode == 0, done.stderr
    lines, errors = mpi.run(*layered(tmp_path / "program", "f08"))
    assert lines == ["three bindings passed"] * 2, errors


def test_a_child_starts_whichever_mpis_are_installed(mpi):
    lines, errors = mpi.run(*layered("sh", "-c", "env true && echo started", options=[f"--mpi={mpi.abi}"]))
    assert lines == ["started"] * 2, errors


def test_a_profiler_behind_the_layer_starts_and_sees_the_calls(mpi):
    lines, errors = mpi.run("env", f"LD_PRELOAD={mpi.profiler}", *layered(mpi.program))
    assert lines == SOLVED + ["the profiler saw 1 start and 1 sum"] * 2, errors


def test_a_profilers_fortran_functions_do_not_hide_calls_from_the_layer(mpi):
    program = BUILD / "tests" / f"mpi-fortran-{mpi.abi}"
    if not program.exists() or mpi.prefix is not None:
        pytest.skip("the Fortran program is built only for the system's MPIs, and only with a Fortran compiler")
    lines, errors = mpi.run("env", f"LD_PRELOAD={mpi.profiler}", *layered(program, "module"))
    assert lines == ["the profiler saw 1 start and 0 sum"] * 2 + ["three bindings passed"] * 2, errors


def test_a_profiler_in_front_is_named(mpi):
    _, errors = mpi.run("env", f"LD_PRELOAD={mpi.profiler}:{layer(mpi.abi)}", mpi.program)
    assert f"{mpi.profiler} defines MPI_Init in front of the MPI layer" in errors


def test_the_other_abis_layer_says_which_one_is_needed(mpi):
    other = "mpich" if mpi.abi == "openmpi" else "openmpi"
    lines, errors = mpi.run("env", f"LD_PRELOAD={layer(other)}", *mpi.script)
    assert f"needs `gpupeer run --mpi={mpi.abi}`" in errors
    assert not set(lines) & set(SOLVED)


@pytest.mark.parametrize("abi", ["openmpi", "mpich"])
def test_a_child_that_uses_no_mpi_loads_none(abi):
    maps = run(["cat", "/proc/self/maps"], {"LD_PRELOAD": layer(abi), "LD_BIND_NOW": 1}).stdout
    assert layer(abi).name in maps
    assert "/libmpi" not in maps


def test_the_standard_abi_is_refused_by_name(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    compile_c("-shared", tmp_path / "main.c", "-Wl,-soname,libmpi_abi.so.1", "-o", tmp_path / "libmpi_abi.so.1")
    compile_c(tmp_path / "main.c", "-Wl,--no-as-needed", tmp_path / "libmpi_abi.so.1", "-o", tmp_path / "program")
    done = run(on("single-gpu", *layered(tmp_path / "program")), {"MPI_LOCALNRANKS": 1})
    assert (done.returncode, "MPI 5's standard ABI" in done.stderr) == (125, True)


def test_applications_variables_are_set_unless_the_user_has_set_them():
    done = run(on("single-gpu", GPUPEER, "run", "--mpi=mpich", "--", "env"), {"MPI4JAX_USE_CUDA_MPI": 0})
    assert {"TPETRA_ASSUME_GPU_AWARE_MPI=1", "MPI4JAX_USE_CUDA_MPI=0"} <= set(done.stdout.splitlines())


def test_a_rank_without_the_layer_is_not_waited_for_in_silence(mpi, tmp_path):
    # Like many libraries, that rank begins by duplicating the world, which is a collective.
    source, plain = tmp_path / "plain.c", tmp_path / "plain"
    source.write_text(
        "#include <mpi.h>\n"
        "int main(void) { MPI_Comm own; MPI_Init(0, 0); return MPI_Comm_dup(MPI_COMM_WORLD, &own); }\n"
    )
    compile_c(source, *mpi.flags, "-o", plain)
    command = [str(word) for word in mpi.command("-n", 1, *layered(mpi.program), ":", "-n", 1, plain)]
    with Popen(command, env={**os.environ, **mpi.env}, text=True, stderr=PIPE) as job:
        said = next((line for line in job.stderr if "gpupeer: rank 0" in line), "")
        job.terminate()
    assert "still waiting in MPI_Init for the other ranks' MPI layer" in said
