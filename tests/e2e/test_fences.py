"""The kernels' fences, read from their PTX. The simulator's memory is ordered without them."""

import re

from programs import BUILD

STEPS = {
    "membar.sys": "fence",
    "bar.sync": "barrier",
    "ld.volatile.global.u32": "read-word",
    "st.volatile.global.u32": "write-word",
    "ld.volatile.global.u64": "read-payload",
    "st.volatile.global.u64": "write-payload",
}


def body_of(file, kernel):
    return (BUILD / "src" / file).read_text().partition(f".entry {kernel}(")[2].partition(".entry")[0]


def steps_of(kernel):
    """The kernel's fences, barriers and volatile accesses, in the order of its text."""
    body = body_of("measure/probe_kernels.ptx", kernel)
    return " ".join(STEPS[word] for word in re.findall(r"[\w.]+", body) if word in STEPS)


def test_the_sender_fences_between_the_payload_and_the_flag():
    assert steps_of("gpupeer_probe_send") == "write-payload fence barrier fence write-word"


def test_the_receiver_fences_between_its_state_the_stop_word_the_flag_and_the_payload():
    expected = "write-word fence read-word fence read-word fence barrier read-payload write-word"
    assert steps_of("gpupeer_probe_receive") == expected


def always_passes(body, start, needed, end):
    """Whether every path from a `start` instruction to the next `end` has the `needed` ones, in order.

    The text is not in the order of execution, so this follows the branches. There must be such a path.
    """
    lines = [line.partition("//")[0].strip() for line in body.splitlines()]
    labels = {line.rstrip(":"): index for index, line in enumerate(lines) if line.endswith(":")}
    pending = [(index + 1, 0) for index, line in enumerate(lines) if line.startswith(start)]
    seen, outcomes = set(pending), set()
    while pending:
        index, passed = pending.pop()
        line = lines[index]
        if line.startswith(end):
            outcomes.add(passed)
            continue
        passed += passed < len(needed) and line.startswith(needed[passed])
        # The barrier of the whole block ends the work of a kernel that has no such barrier among `needed`.
        is_over = line.startswith(("bra", "ret", "trap")) or (line.startswith("bar.sync") and "bar.sync" not in needed)
        following = [] if is_over else [index + 1]
        following += [labels[target] for target in re.findall(r"\bbra\S*\s+(\S+);", line)]
        pending += (new := {(step, passed) for step in following if step < len(lines)} - seen)
        seen |= new
    return outcomes == {len(needed)}


def pipelined():
    return body_of("collective/collective_kernels.ptx", "gpupeer_collective_pipelined")


def test_a_collectives_warp_counts_a_step_only_behind_a_barrier_and_a_fence():
    assert always_passes(pipelined(), "st.volatile.v2.u64", ("bar.warp.sync", "membar.cta"), "st.volatile.shared.u32")


def test_a_rank_that_writes_data_raises_its_flag_only_behind_a_fence_for_the_whole_system():
    assert always_passes(pipelined(), "membar.cta", ("membar.sys",), "st.volatile.u64")
    writer = body_of("../tests/collective/writing_rank.ptx", "writing_rank")
    assert always_passes(writer, "ld.volatile.shared.u32", ("membar.sys",), "st.volatile.u64")


def test_a_copy_is_reported_only_behind_a_barrier_and_a_fence():
    body = body_of("transfer/copy_kernel.ptx", "gpupeer_copy_and_report")
    assert always_passes(body, "st.v4.u32", ("bar.sync", "membar.gl"), "st.volatile.global.u32")


def test_a_standby_kernel_reports_an_order_only_behind_a_barrier_and_a_fence():
    body = body_of("transfer/copy_kernel.ptx", "gpupeer_copy_on_order")
    # The last report, which says that the block has ended, repeats a count that the same thread has reported before.
    body = "".join(body.rsplit("st.volatile.global.u32", 1))
    # A download's report follows a fence for the whole system, with no barrier between them.
    assert always_passes(body, "membar.sys", (), "st.volatile.global.u32")
    assert always_passes(body, "st.v4.u32", ("bar.sync", "membar."), "st.volatile.global.u32")


def test_a_streamed_download_raises_its_count_only_behind_fences_of_the_writer_and_for_the_whole_system():
    body = body_of("transfer/copy_kernel.ptx", "gpupeer_copy_on_order")
    assert always_passes(body, "st.v4.u32", ("membar.cta", "bar.warp.sync"), "st.volatile.shared.u32")
    assert always_passes(body, "ld.volatile.shared.u32", ("membar.sys",), "st.volatile.u32")


def test_a_standby_kernel_reads_nothing_from_a_cache():
    body = body_of("transfer/copy_kernel.ptx", "gpupeer_copy_on_order")
    assert set(re.findall(r"\bld\.(\w+)", body)) == {"param", "shared", "volatile"}
