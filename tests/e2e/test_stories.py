"""The five problems of docs/how-to, each from its symptom to its cure, through the unpacked tarball."""

import json
import os
import pathlib
import re

import pytest
from installs import compile_for_driver, needs_plain_build, output, pkg_config_flags, unpacked_tarball
from programs import BUILD, SOURCE, on, run
from ranks import ALLOCATE, K80_ADDRESSES, column, variant
from test_run_launchers import MPICH, OPEN_MPI

pytestmark = needs_plain_build

STORIES = SOURCE / "tests/e2e/stories"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    tree = unpacked_tarball(tmp_path_factory.mktemp("stories"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tree / "bin"), prepend=os.pathsep)
        yield tree


@pytest.fixture(autouse=True)
def fresh_boot(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPEER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def copy_program(prefix):
    return compile_for_driver("cc", STORIES / "copy.c", prefix.parent / "copy", *pkg_config_flags(prefix))


def doctor(*arguments, machine=None, status=1):
    """The saved report, and the printed one on a single line."""
    command = ["gpupeer", "doctor", *arguments, "-o", "report.json"]
    done = run(on(machine, *command) if machine else command)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(pathlib.Path("report.json").read_text()), " ".join(done.stdout.split())


def causes(report):
    return [finding["id"] for finding in report["findings"]]


def verdicts(report):
    return [(pair["state"], pair["route"]) for pair in report["pairs"]]


def test_different_chips_never_peer_and_both_cards_still_work(copy_program):
    for report, text in doctor(STORIES / "mixed-pair.txt"), doctor(machine="mixed-pair"):
        assert causes(report)[0] == "mixed-gpus"
        assert verdicts(report) == [("unavailable", "staged")] * 2
        for phrase in "different chips", "no setting", "without P2P", "tf.distribute.MirroredStrategy":
            assert phrase in text
    assert "MirroredStrategy" in output("gpupeer", "env", "report.json")
    assert output(*on("mixed-pair", copy_program)).startswith("staged: ")


def test_gns_is_the_model_and_could_have_been_known_before_buying():
    for report, text in doctor(STORIES / "unsupported-pair.txt"), doctor(machine="unsupported-pair"):
        assert causes(report)[0] == "gpu-unsupported"
        assert verdicts(report) == [("unavailable", "staged")] * 2
        assert 'GNS, "GPU not supported"' in text
        assert "rules out the slot, the board" in text
        assert "GPU 0 to GPU 1" in text
        assert "GPU 1 to GPU 0" in text
    answers = [json.loads(output("gpupeer", "supports", "--json", model))["peers"] for model in ("k420", "p600")]
    assert answers == ["yes", "no"]


def test_a_hang_is_survived_explained_and_routed_around(copy_program):
    suspects = ["iommu-translation", "acs-redirect", "platform-fault"]
    assert causes(doctor(STORIES / "hanging-pair.txt", "--symptom", "hang")[0])[:3] == suspects

    report, text = doctor("--timeout", "2", machine="hanging-pair")
    assert verdicts(report) == [("hangs", "staged")] * 2
    assert causes(report)[:3] == suspects
    assert report["findings"][0]["gpus"] == [0, 1]
    assert "iommu=pt" in text
    assert "gpupeer run -- ./your-program" in text
    assert output(*on("hanging-pair", copy_program)).startswith("staged: ")
    assert "export NCCL_P2P_DISABLE=1" in output("gpupeer", "env", "report.json")


def test_the_unchanged_binary_that_hung_finishes_with_the_right_answer():
    program = [BUILD / "tests" / "unchanged", "dlsym"]
    assert output(*on("hanging-pair", "gpupeer", "run", "--", *program, "peers")).count("data: right") == 2
    done = run(on("single-gpu", "gpupeer", "run", "--fast", "--", *program, "copies"), {"GPUPEER_LOG": 1})
    assert "pageable memory -> GPU" in done.stderr


def test_the_same_cards_go_direct_once_the_fault_is_mended(copy_program, tmp_path):
    mended = variant(tmp_path, "hanging-pair", iommu="off", kernel={"log": []}, root_port={"acs": "0000"}, faults=[])
    assert verdicts(doctor(machine=mended, status=0)[0]) == [("works", "direct")] * 2
    assert output(*on(mended, copy_program)).startswith("direct: ")


def test_ranks_that_all_filled_gpu_0_get_one_each():
    def homes(*wrapper):
        return sorted(column(run(on("k80-two-sockets", *OPEN_MPI, "-n", 2, *wrapper, ALLOCATE)), "plain"))

    assert homes() == [K80_ADDRESSES[0]] * 2
    assert homes("gpupeer", "run", "--") == K80_ADDRESSES[:2]


@pytest.mark.parametrize(
    ("first", "second", "phrase"),
    [({700: 5000, 701: 5000}, {}, "share GPU 0"), ({700: 9000, 701: 70}, {701: 9000}, "stray contexts")],
)
def test_shared_gpus_and_stray_contexts_are_spotted(tmp_path, first, second, phrase):
    gpus = {
        str(index): {"processes": [{"pid": pid, "name": "solver", "memory_mib": mib} for pid, mib in use.items()]}
        for index, use in enumerate([first, second])
    }
    report, text = doctor("--no-probe", machine=variant(tmp_path, "k80-two-sockets", gpus=gpus))
    assert "ranks-share-gpu" in causes(report)
    assert phrase in text
    assert "gpupeer run" in text


def test_bar1_is_not_spare_memory():
    report, text = doctor(STORIES / "large-bar1.txt", status=0)
    assert causes(report) == ["bar1-not-memory"]
    assert "window" in text


@pytest.mark.parametrize(("abi", "launcher"), [("openmpi", OPEN_MPI), ("mpich", MPICH)], ids=["open-mpi", "mpich"])
def test_an_ordinary_mpi_takes_gpu_pointers_and_goes_gpu_to_gpu(prefix, tmp_path, abi, launcher):
    def swap(name, *flags):
        return compile_for_driver(
            f"mpicc.{abi}", STORIES / "swap.c", tmp_path / name, "-D_GNU_SOURCE", f"-I{SOURCE}", *flags
        )

    def start(*command):
        return run(on("k80-two-sockets", *launcher, "-n", 2, *command))

    unchanged = swap("unchanged")
    crashed = start("gpupeer", "run", "--", "prlimit", "--core=0", unchanged)
    assert crashed.returncode != 0
    assert re.search("Segmentation fault|Bad address", crashed.stdout + crashed.stderr)
    pathlib.Path("job.log").write_text(crashed.stdout + crashed.stderr)
    assert causes(doctor("job.log")[0])[0] == "mpi-not-cuda-aware"

    linked = swap("linked", "-DBIND", *pkg_config_flags(prefix), f"-lgpupeer-mpi-{abi}")
    for done in start("gpupeer", "run", "--mpi", "--", unchanged), start(linked):
        assert column(done, "gpu") == K80_ADDRESSES[:2]
        assert sum(column(done, "crossed")) >= 2 * (4 << 20)
