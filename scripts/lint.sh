#!/usr/bin/env bash
# Checks formatting, lints the C++, Python and shell, and checks Python's types and the layout.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/format.sh --check
.deps/venv/bin/ruff check --quiet
.deps/venv/bin/mypy
.deps/venv/bin/python scripts/check_layout.py
find .ci/run docs scripts tests \( -name '*.sh' -o -name run -o -name init \) -type f -print0 | xargs -0 shellcheck

# clang-tidy spends most of its time in library headers, so it reads each target's sources together, as the build does.
cmake --preset dev --log-level=WARNING >/dev/null
cmake --build --preset dev --target embedded_files >/dev/null
sed -n 's/^ *"file": "\([^"]*\)".*/\1/p' build/dev/compile_commands.json | grep -v /.deps/ | sort -u |
  xargs -d '\n' -n 1 -P "$(nproc)" .deps/bin/clang-tidy --quiet -p build/dev 2> >(grep -v ' generated\.$' >&2)
find src tests bench examples -name '*.cu' -print0 | xargs -0 -I {} .deps/bin/clang-tidy --quiet {} -- \
  -x cuda -std=c++20 --cuda-device-only --cuda-gpu-arch=sm_35 -nocudainc -nocudalib --cuda-path=/nonexistent \
  -Xclang -target-feature -Xclang +ptx60 -Isrc
