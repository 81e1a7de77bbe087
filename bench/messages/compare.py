"""Times the message patterns of each contender under MPS, and checks the targets of the channel and of the MPI layer.

usage: compare.py BUILD_FOLDER MPIRUN [channel|mpi]
where MPIRUN belongs to Open MPI 5 with a CUDA-aware UCX. The layer runs under the mpirun on the PATH.
"""

import math
import os
import pathlib
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator

from mps import private_mps

Key = tuple[str, int]
Times = dict[Key, float]
Table = dict[str, Times]
Limit = tuple[str, float, float]  # What is wanted, the time, and the most that it may be.

MIB = 1 << 20
ALL = ["ping-pong", "stream", "burst", "halo"]
MPI_ONLY = ["allreduce", "alltoall", "ping-pong-vmm", "ping-pong-pool", "ping-pong-variable"]
OVERHEADS = ("host-", "cuda-started-")
ROUNDS = 3
LARGEST = f"ping-pong:{256 * MIB}"
TWO_RANKS = ["--allow-run-as-root", "--oversubscribe", "-np", "2", "--bind-to", "none"]
UCX = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any", "btl": "self", "opal_cuda_support": "1"}
UCC = ["--mca", "coll_ucc_enable", "1", "--mca", "coll_ucc_priority", "100"]


def output_of(command: list[str], **settings: str) -> str:
    """A contender that fails leaves gaps in the table, which count as misses. Its figures go to stderr as they come."""
    done = subprocess.run(
        ["timeout", "60", *command], env=os.environ | settings, stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode != 0:
        print(f"status {done.returncode}: {' '.join(command)}", flush=True)
    print(" ".join(command), done.stdout, sep="\n", file=sys.stderr)
    return done.stdout


def measure(command: list[str], **settings: str) -> Times:
    rows = re.findall(r"^([a-z-]+) (\d+) (-?[\d.]+)\s*$", output_of(command, **settings), re.MULTILINE)
    return {(pattern, int(size)): float(time) for pattern, size, time in rows}


def measure_rival(build: pathlib.Path, mpirun: pathlib.Path) -> Table:
    options = [word for name, value in UCX.items() for word in ("--mca", name, value)]
    launcher = [str(mpirun), *TWO_RANKS, *options]
    rival = [*launcher, str(build / "mpi-bench"), "gpu", *ALL, *MPI_ONLY]
    ucc = [*launcher, *UCC, str(build / "mpi-bench"), "gpu", "allreduce", "alltoall"]
    libraries = f"{mpirun.parents[1] / 'lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    return {
        "ucx-ipc": measure(rival, UCX_TLS="self,sm,cuda_copy,cuda_ipc", LD_LIBRARY_PATH=libraries),
        "ucc": measure(ucc, UCX_TLS="self,sm,cuda_copy,cuda_ipc", LD_LIBRARY_PATH=libraries),
        "ucx-no-ipc": measure(rival, UCX_TLS="self,sm,cuda_copy", LD_LIBRARY_PATH=libraries),
    }


def measure_layer(build: pathlib.Path) -> Table:
    plain = ["mpirun", *TWO_RANKS, "--mca", "pml", "ob1"]
    bench = str(build / "mpi-bench")
    layer = [*plain, str(build / "gpupeer"), "run", "--mpi", "--no-bind", "--", bench]
    return {
        "layer": measure([*layer, "gpu", *ALL, *MPI_ONLY]) | measure([*layer, "host"]),
        "no-waiting": measure([*layer, "gpu", "ping-pong", "burst"], GPUPEER_MPI_WAIT="0"),
        "layer-staged": measure([*layer, "gpu", "ping-pong", "burst", "allreduce", "alltoall"], GPUPEER_ROUTE="staged"),
        "by-hand": measure([*plain, bench, "by-hand", LARGEST]),
        "hand-pinned": measure([*plain, bench, "by-hand-pinned", LARGEST, "allreduce"]),
    }


def measure_channel(build: pathlib.Path) -> Table:
    bench = str(build / "channel-bench")
    engine = re.findall(r"(\d+) MiB +([\d.]+)", output_of([str(build / "copy-bench"), "staged"]))
    return {
        "channel": measure([bench, "channel", *ALL]),
        "staged": measure([bench, "channel", *ALL], GPUPEER_ROUTE="staged"),
        "ipc-one-side": measure([bench, "ipc-one-side", "ping-pong"]),
        "engine": {(name, int(size) * MIB): float(time) for size, time in engine for name in ("ping-pong", "stream")},
    }


def combine(runs: list[Times]) -> Times:
    """Takes each time from the best run, since a shared host slows a whole process by up to half now and then.

    An overhead is a difference, which that can also lower, so it takes the median. A gap in any run stays a gap.
    """
    return {
        key: (statistics.median if key[0].startswith(OVERHEADS) else min)([run[key] for run in runs])
        for key in runs[0]
        if all(key in run for run in runs)
    }


def limits_of(table: Table, key: Key) -> Iterator[Limit]:
    pattern, size = key
    time = {name: column.get(key, math.nan) for name, column in table.items()}
    rival = min(time["ucx-ipc"], time["ucx-no-ipc"])
    paired = pattern in ("ping-pong", "stream")
    for name in ("channel", "layer"):
        if name in table and paired:
            yield f"{name} within 5% of the rival", time[name], 1.05 * rival
        if name in table and pattern == "burst":
            yield f"{name} 3 times faster than the rival", time[name], rival / 3
    if "channel" in table and pattern == "ping-pong" and size >= MIB:
        bare = time["ipc-one-side"]
        yield "channel within 5 us or 5% of bare IPC", time["channel"], max(bare + 5, 1.05 * bare)
    if "channel" in table and paired and size >= 64 * MIB:
        yield "staged channel at 0.9 of the engine", time["staged"], time["engine"] / 0.9
        yield "staged channel ahead of the rival", time["staged"], time["ucx-no-ipc"]
    if "layer" in table and pattern in ("ping-pong", *MPI_ONLY):
        yield "layer no slower than the rival", time["layer"], rival
    if "layer" in table and pattern == "alltoall":
        yield "layer no slower than the rival with UCC", time["layer"], time["ucc"]
    if "layer" in table and pattern == "ping-pong":
        yield "staged layer no slower than the rival without IPC", time["layer-staged"], time["ucx-no-ipc"]
    if "layer" in table and key == ("ping-pong", 256 * MIB):
        yield "staged layer 6 times faster than by hand", time["layer-staged"], time["by-hand"] / 6
    if pattern.startswith(OVERHEADS):
        yield "under 0.3 us added to a host message", time["layer"], 0.3


def main() -> int:
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["channel"], ["mpi"]):
        sys.exit(__doc__)
    build, mpirun = (pathlib.Path(word).absolute() for word in sys.argv[1:3])
    rounds = []
    with private_mps():
        for _ in range(ROUNDS):
            rounds.append(measure_rival(build, mpirun))
            if sys.argv[3:] != ["channel"]:
                rounds[-1] |= measure_layer(build)
            if sys.argv[3:] != ["mpi"]:
                rounds[-1] |= measure_channel(build)
    table = {name: combine([each[name] for each in rounds]) for name in rounds[0]}
    keys = list(dict.fromkeys(key for name, column in table.items() if name != "engine" for key in column))
    print(f"{'microseconds':<32}" + "".join(f"{name:>13}" for name in table))
    for key in keys:
        print(f"{key[0]:<22}{key[1]:>10}" + "".join(f"{column.get(key, ''):>13}" for column in table.values()))
    missed = [f"MISSED {name}: it gave no figures" for name, column in table.items() if not column]
    missed += [
        f"MISSED {key[0]} {key[1]}: {what} ({time:.2f}, limit {most:.2f})"
        for key in keys
        for what, time, most in limits_of(table, key)
        if not time <= most
    ]
    print("\n".join(missed) or "every target is met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
