#!/usr/bin/env bash
# Runs the built tests on this machine's real GPU, then some again under compute-sanitizer if it is installed.
#
# usage: scripts/test-gpu.sh [engine|collectives|mpi|frameworks|sanitizer|doctor|monitor]...     (by default, all of them)
set -uo pipefail
cd "$(dirname "$0")/../build" || exit

status=0
step() {
  echo "== $*"
  "$@" || status=1
}
skipped=
skip() { skipped+="== skipped $1"$'\n'; }
export GTEST_BRIEF=1 RC_PARAMS=seed=20261225

step_under_mps() {
  local folder
  folder=$(mktemp -d)
  local -x CUDA_MPS_PIPE_DIRECTORY=$folder CUDA_MPS_LOG_DIRECTORY=$folder
  step nvidia-cuda-mps-control -d
  step "$@"
  echo quit | nvidia-cuda-mps-control
  rm -rf "$folder"
}

test_engine() {
  step tests/conformance_test
  step tests/kernels_test
  step tests/transfer_test
  step tests/channel_test
  step ./example-two-gpus
  [ -x tests/runtime_test ] || { skip "the CUDA runtime's tests, which were not built" && return; }
  step env GPUPEER_ROUTE=auto tests/runtime_test
  step env GPUPEER_ROUTE=staged tests/runtime_test
  step ./gpupeer run --fast -- tests/runtime_test
}

# Ranks are left waiting for one that never comes only on the simulator.
test_collectives() { step tests/collective_test --gtest_filter='-CollectiveFailure.*'; }

test_mpi() {
  [ -x tests/mpi-messages-openmpi ] || { skip "the MPI tests, which need Open MPI" && return; }
  local layer=(mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -np 2 ./gpupeer run --mpi --)
  step "${layer[@]}" tests/mpi-messages-openmpi \
    --gtest_filter='Rules.*:Routes.*:Requests*:Ordering*:Burst.*:Random.*' multiple
  step "${layer[@]}" tests/mpi-messages-openmpi busy-first
  for test in FirstSend FirstReceive Unmapped LongPause; do
    step "${layer[@]}" tests/mpi-messages-openmpi --gtest_filter="BusyGpu.*$test"
  done
  step "${layer[@]}" tests/mpi-calls-openmpi 1 collectives datatypes files refusals large huge
  # Ranks that take turns on one GPU leave all but the longest collectives to the real MPI. MPS ends the turns.
  step "${layer[@]}" tests/mpi-calls-openmpi 1 long-reduction
  if command -v nvidia-cuda-mps-control >/dev/null; then
    step_under_mps "${layer[@]}" tests/mpi-calls-openmpi 1 carried progress long-reduction after-reset
    step_under_mps "${layer[@]}" tests/mpi-messages-openmpi --gtest_filter='Ordering*:Burst.*:Random.*' cuda-first
    step_under_mps "${layer[@]}" tests/mpi-messages-openmpi --gtest_filter='BusyGpu.*SeveralLongMessages'
    # With a context that is made before MPI_Init, kernels wait for short copies through host memory.
    step_under_mps "${layer[@]}" tests/mpi-calls-openmpi 1 round-trips collectives
    step_under_mps env GPUPEER_ROUTE=staged "${layer[@]}" tests/mpi-messages-openmpi \
      --gtest_filter='Rules.*:Requests*:Ordering*:Burst.*:Random.*:Standby.APingPong*' cuda-first
  else
    skip "MPI's collectives under MPS, which is not installed"
  fi
  step "${layer[@]}" ./example-jacobi-openmpi
}

test_frameworks() {
  python3 -c 'import cupy, jax, nanobind_backend, pytest, torch' 2>/dev/null ||
    { skip "the frameworks' tests: python3 lacks CuPy, JAX, PyTorch, pytest or nanobind-backend" && return; }
  step env PYTHONPATH="python${PYTHONPATH:+:$PYTHONPATH}" python3 -m pytest -q -rs ../tests/frameworks
}

test_sanitizer() {
  command -v compute-sanitizer >/dev/null || { skip "compute-sanitizer, which is not on the PATH" && return; }
  local checked=(env RC_PARAMS="$RC_PARAMS max_success=30" compute-sanitizer --error-exitcode 1)
  # The tests of standby kernels depend on timing, which the sanitizer changes. kernels_test runs that kernel instead.
  step "${checked[@]}" tests/transfer_test --gtest_filter='-Standby.*'
  step "${checked[@]}" tests/kernels_test --gtest_filter='CopyKernel.*:StandbyBlocks.*'
  step "${checked[@]}" tests/collective_test --gtest_filter='CollectiveProperty.*'
}

test_doctor() {
  step ./gpupeer doctor
  step ./gpupeer bench -t all_reduce -b 16
}

test_monitor() { step ../scripts/test-gpu-monitor.sh; }

[ $# -gt 0 ] || set -- engine collectives mpi frameworks sanitizer doctor monitor
for part in "$@"; do
  case $part in
    engine) test_engine ;;
    collectives) test_collectives ;;
    mpi) test_mpi ;;
    frameworks) test_frameworks ;;
    sanitizer) test_sanitizer ;;
    doctor) test_doctor ;;
    monitor) test_monitor ;;
    *) echo "there is no part named '$part'" >&2 && exit 2 ;;
  esac
done
printf %s "$skipped"
if [ $status = 0 ]; then echo "== every step that ran passed"; else echo "== a step failed"; fi
exit $status
