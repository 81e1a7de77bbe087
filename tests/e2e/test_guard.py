"""`gpupeer run` in front of programs that know nothing of gpupeer: the guard, and `--fast=copies`."""

import json
import shutil

import pytest
from guarded_runs import GUARDED, findings
from programs import BUILD, GPUPEER, SOURCE, gpupeer, on, run

UNCHANGED = BUILD / "tests" / "unchanged"
LINKED = [BUILD / "tests" / "unchanged-linked", "linked"]
WAYS = {way: [UNCHANGED, way] for way in ("dlsym", "proc-address", "first-proc-address", "per-thread")}
WAYS["linked"] = LINKED
RUNTIME = WAYS["proc-address"]
EVERY_WAY = "query attribute nvml enable vmm pool own-pool"
R470 = {"driver": {"version": "470.256.02", "cuda": "11.4"}}


def closed_pairs(found):
    """The ordered pairs with no way to a peer mapping. Any other must have every way, and all data must be right."""
    pairs = {name: ways for name, ways in found.items() if " " not in name}
    assert set(pairs.values()) <= {"", EVERY_WAY}, pairs
    assert {found[f"{name} data"] for name in pairs} == {"right"}
    return {name for name, ways in pairs.items() if not ways}


@pytest.mark.parametrize("way", WAYS)
def test_one_bad_pair_among_four_is_closed_both_ways_and_no_other(one_bad_pair, way):
    assert closed_pairs(findings(one_bad_pair, *GUARDED, *WAYS[way], "peers")) == {"1-2", "2-1"}


def test_without_the_guard_the_same_program_gets_wrong_data(one_bad_pair):
    assert findings(one_bad_pair, GPUPEER, "run", "--no-guard", "--", *RUNTIME, "peers")["1-2 data"] == "wrong"


@pytest.mark.parametrize("way", ["dlsym", "first-proc-address"])
def test_the_oldest_driver_is_covered(lab, way):
    machine = lab.machine(faults=[{"kind": "flip"}], **R470)
    assert closed_pairs(findings(machine, *GUARDED, *WAYS[way], "peers")) == {"0-1", "1-0"}


@pytest.mark.parametrize(
    "machine",
    [
        "hanging-pair",
        "corrupting-pair",
        *(SOURCE / "tests/rigs" / f"{rig}.json" for rig in ("flag-hangs", "vmm-corrupts", "pcie-pair-iommu")),
    ],
    ids=lambda machine: getattr(machine, "stem", machine),
)
def test_the_program_finishes_with_the_right_answer_on_every_broken_rig(lab, machine):
    assert closed_pairs(findings(machine, *GUARDED, *WAYS["first-proc-address"], "peers", env=lab.env)) == {
        "0-1",
        "1-0",
    }


@pytest.mark.parametrize("parents_gpus", ["0,1", "0,3", ""])
def test_a_child_may_choose_other_gpus_in_another_order(one_bad_pair, parents_gpus):
    child = ["env", "CUDA_VISIBLE_DEVICES=3,2,1", *RUNTIME, "peers"]
    found = findings(one_bad_pair, "env", f"CUDA_VISIBLE_DEVICES={parents_gpus}", *GUARDED, *child)
    assert closed_pairs(found) == {"1-2", "2-1"}


def test_a_job_that_is_kept_away_from_a_broken_pair_hears_nothing_of_it(one_bad_pair):
    done = gpupeer("run", "--", "env", machine=one_bad_pair, env={"CUDA_VISIBLE_DEVICES": "0,3"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "NCCL_P2P" not in done.stdout


@pytest.mark.parametrize(
    ("exporter", "importer", "refused"),
    [("1", "2", True), ("2", "1,2", True), ("0", "2", False), ("3,1", "1,3", False), ("1", "1", False)],
)
def test_memory_is_shared_between_processes_unless_it_would_cross_the_bad_link(
    one_bad_pair, exporter, importer, refused
):
    found = findings(one_bad_pair, *GUARDED, *RUNTIME, "share", exporter, importer)
    assert (found["ipc"], found["vmm"]) == (("217", "101") if refused else ("0", "0"))


@pytest.mark.parametrize(("importer", "results"), [("2,3", ("101", "0")), ("3,2", ("0", "101"))])
def test_a_hidden_gpus_memory_is_refused_to_its_bad_peer_alone(one_bad_pair, importer, results):
    found = findings(one_bad_pair, *GUARDED, *RUNTIME, "share", "1", importer)
    assert (found["vmm"], found["vmm for the second"]) == results


def test_a_shell_gets_the_same_from_env_and_gpupeer_itself_is_exempt(one_bad_pair):
    in_shell = ["sh", "-c", 'eval "$("$0" env)" && exec "$@"', GPUPEER]
    assert closed_pairs(findings(one_bad_pair, *in_shell, *RUNTIME, "peers")) == {"1-2", "2-1"}
    assert (
        findings(one_bad_pair, *in_shell, GPUPEER, "run", "--no-guard", "--", *RUNTIME, "peers")["1-2 data"] == "wrong"
    )
    report = json.loads(run(on(one_bad_pair, *in_shell, GPUPEER, "doctor", "--json", "--gpus", "1,2")).stdout)
    assert [pair["state"] for pair in report["pairs"] if {pair["src"], pair["dst"]} == {1, 2}] == ["corrupts", "works"]


def test_evaluating_env_again_changes_nothing(one_bad_pair):
    script = 'for i in 1 2; do eval "$("$0" env)"; echo "$LD_PRELOAD $GPUPEER_GUARD_PAIRS"; done'
    first, second = run(on(one_bad_pair, "sh", "-uc", script, GPUPEER)).stdout.splitlines()
    assert (first, "guard" in first) == (second, True)


@pytest.mark.parametrize("start", ['"$0" run -- "$@"', 'eval "$("$0" env)" && "$@"'])
def test_a_pair_that_the_shell_guards_is_released_once_it_is_proven(lab, start):
    machine = lab.machine(iommu="translating", boot_id="one")
    script = f'eval "$("$0" env)"; "$@"; "$0" doctor >/dev/null; echo then; {start}'
    before, after = run(on(machine, "sh", "-c", script, GPUPEER, *RUNTIME, "peers"), lab.env).stdout.split("then")
    assert (before.count(EVERY_WAY), after.count(EVERY_WAY)) == (0, 2)


def test_an_inner_run_that_knows_less_keeps_the_outer_ones_pairs(one_bad_pair, tmp_path):
    inner = ["env", f"GPUPEER_CACHE_DIR={tmp_path}", GPUPEER, "run", "--no-probe", "--"]
    assert closed_pairs(findings(one_bad_pair, *GUARDED, *inner, *RUNTIME, "peers")) == {"1-2", "2-1"}


def test_it_is_loaded_only_where_there_is_something_to_do(one_bad_pair):
    def preload(machine, *options, **env):
        return "libgpupeer-guard" in gpupeer("run", *options, "--", "env", machine=machine, env=env).stdout

    assert [preload(one_bad_pair), preload("single-gpu", "--fast")] == [True, True]
    assert not any([preload("single-gpu"), preload("mixed-pair"), preload("hanging-pair", CUDA_VISIBLE_DEVICES="0")])


def test_a_child_that_does_not_use_cuda_does_not_even_load_the_driver(one_bad_pair):
    done = run(on(one_bad_pair, GPUPEER, "run", "--fast", "--", "sh", "-c", "cat /proc/self/maps /proc/self/status"))
    assert "libgpupeer-guard" in done.stdout
    assert not any(name in done.stdout for name in ("libcuda", "libnvidia", "libstdc++", "libgpupeer.so"))
    assert "Threads:\t1\n" in done.stdout


@pytest.mark.parametrize("order", ["{users}:$LD_PRELOAD", "$LD_PRELOAD:{users}"])
def test_it_lives_with_a_users_own_preload(one_bad_pair, order):
    preload = order.format(users=BUILD / "tests" / "libusers-preload.so")
    script = f'export LD_PRELOAD="{preload}"; sh -c true && exec "$@"'
    done = run(on(one_bad_pair, *GUARDED, "sh", "-c", script, "sh", *LINKED, "peers"))
    assert ("1-2:\n" in done.stdout, "wrong" in done.stdout) == (True, False), done.stderr
    assert ("wrapped getppid" in done.stderr, done.stderr.count("wrapped cuDeviceCanAccessPeer")) == (True, 12)


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_it_lives_with_gccs_sanitizers(one_bad_pair, tmp_path, sanitizer):
    program = tmp_path / "sanitized"
    built = run(["gcc", f"-fsanitize={sanitizer}", "-x", "c", "-o", program, "-"], stdin="int main(void) { return 7; }")
    assert built.returncode == 0, built.stderr
    if run([program]).returncode != 7:
        pytest.skip("this kernel cannot run that sanitizer")
    done = run(on(one_bad_pair, *GUARDED, "env", "ASAN_OPTIONS=protect_shadow_gap=0", program))
    assert done.returncode == 7, done.stderr


def test_it_works_from_a_folder_with_awkward_characters(one_bad_pair, tmp_path):
    folder = tmp_path / "it's $here"
    folder.mkdir()
    for name in ("gpupeer", "gpupeer-worker", "libgpupeer-guard.so", "libgpupeer-guard-nccl.so"):
        shutil.copy(BUILD / name, folder)
    in_shell = ["sh", "-c", 'eval "$("$0" env)" && exec "$@"', folder / "gpupeer"]
    for start in (in_shell, [folder / "gpupeer", "run", "--"]):
        assert closed_pairs(findings(one_bad_pair, *start, *RUNTIME, "peers")) == {"1-2", "2-1"}


def test_a_link_that_is_only_slow_needs_no_variable_under_the_guard(lab):
    machine = lab.machine(faults=[{"kind": "slow", "rate": 1}])
    guarded, plain = (gpupeer("env", *flags, machine=machine, env=lab.env).stdout for flags in ([], ["--no-guard"]))
    assert ("export NCCL" in guarded, "export LD_PRELOAD" in guarded) == (False, True)
    assert ("export NCCL" in plain, "export LD_PRELOAD" in plain) == (True, False)


def test_nccl_is_told_to_accept_an_nvlink_pair_without_p2p(lab):
    machine = lab.machine("nvswitch-8", faults=[{"kind": "slow", "from": 0, "to": 1, "rate": 1}])
    assert "export NCCL_IGNORE_DISABLED_P2P=1" in gpupeer("env", "--gpus", "0,1", machine=machine, env=lab.env).stdout


@pytest.mark.parametrize("way", WAYS)
def test_fast_copies_give_the_drivers_own_results_and_errors(lab, way):
    plain = run(on("single-gpu", *WAYS[way], "copies"))
    fast = run(on("single-gpu", GPUPEER, "run", "--fast", "--", *WAYS[way], "copies"), lab.env | {"GPUPEER_LOG": 1})
    assert (plain.returncode, "wrong" in plain.stdout) == (0, False), plain.stderr
    assert (fast.returncode, fast.stdout) == (0, plain.stdout), fast.stderr
    assert ("pageable memory -> GPU" in fast.stderr, "-> pageable memory" in fast.stderr) == (True, True)


def test_fast_copies_go_to_the_driver_if_the_gpu_shares_the_hosts_page_tables(lab):
    machine = lab.machine(gpu={"host_page_tables": True})
    done = run(on(machine, GPUPEER, "run", "--fast", "--", *RUNTIME, "copies"), lab.env | {"GPUPEER_LOG": 1})
    assert (done.returncode, "pageable memory" in done.stderr) == (0, False), done.stderr


def test_fast_copies_go_to_the_driver_if_no_memory_can_be_pinned(lab):
    machine = lab.machine(
        "single-gpu",
        faults=[{"kind": "error", "call": call, "code": 2} for call in ("cuMemHostRegister", "cuMemCreate")],
    )
    assert findings(machine, GPUPEER, "run", "--fast=copies", "--", *RUNTIME, "copies") == findings(
        machine, *RUNTIME, "copies"
    )


@pytest.mark.parametrize(
    ("arguments", "hint"), [(["--fast=warp", "--"], "takes copies"), (["--fast", "copies"], "equals sign")]
)
def test_a_wrong_use_of_fast_is_explained(arguments, hint):
    done = gpupeer("run", *arguments, "true", machine="single-gpu")
    assert (done.returncode, hint in done.stderr) == (125, True), done.stderr
