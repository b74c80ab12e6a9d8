#!/usr/bin/env bash
# Builds everything, and runs all tests that need no GPU.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

usage="usage: test.sh [-DCMAKE_OPTION=VALUE ...] [PYTEST_OPTION ...]"

cmake_options=()
pytest_options=()
for argument in "$@"; do
  case $argument in
    -D?*) cmake_options+=("$argument") ;;
    -h | --help) echo "$usage" && exit ;;
    *) pytest_options+=("$argument") ;;
  esac
done

"$root/scripts/build.sh" --tests "${cmake_options[@]}"
need_reader_tools
cd "$root"
failed=()

say "Unit tests"
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error ||
  failed+=("the unit tests")

say "The demo"
scripts/demo.sh || failed+=("the demo")

# Ahead of pytest, where each worker would download every wheel for itself.
say "PyTorch's allocator (the first time, a wheel is downloaded for each version)"
"$venv/bin/python" tests/torch/torch_wheels.py >/dev/null ||
  say "The tests of PyTorch versions that are not cached will be skipped"

say "Whole PyTorch (the first time, about 6 GB are installed)"
pythons=$("$venv/bin/python" tests/dry/torch_environments.py) ||
  say "The tests on whole PyTorch will be skipped"
export VRAMTAP_TORCH_PYTHONS=${VRAMTAP_TORCH_PYTHONS:-$pythons}

say "Tests on the simulated driver and the null device"
"$venv/bin/python" -m pytest --numprocesses "$(nproc)" --dist worksteal -rfEs \
  "${pytest_options[@]}" tests/sim tests/dry tests/e2e tests/torch || failed+=("pytest")

if ((${#failed[@]} > 0)); then
  printf 'test.sh: failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
