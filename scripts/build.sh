#!/usr/bin/env bash
# Builds vramtap, and leaves a self-contained tree that can be moved in build/stage.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

usage="usage: build.sh [--demo] [--tests] [-DCMAKE_OPTION=VALUE ...]
  --demo    also build the example and the simulated driver
  --tests   also build everything that the tests need"

targets=(vramtap vramtap-collector vramtap_preload dry_run)
options=()
for argument in "$@"; do
  case $argument in
    --demo) targets+=(example_training sim_cuda sim_nvml) options+=(-DVRAMTAP_TESTS=ON) ;;
    --tests) targets+=(all) options+=(-DVRAMTAP_TESTS=ON) ;;
    -D?*) options+=("$argument") ;;
    -h | --help) echo "$usage" && exit ;;
    *) die "unknown argument '$argument'"$'\n'"$usage" ;;
  esac
done

configure "${options[@]}"
say "Building"
GLIBC_TUNABLES=$huge_pages cmake --build "$build" \
  --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${targets[@]}" >&2
DESTDIR='' cmake --install "$build" --prefix "$build/stage" >/dev/null
say "Built $build/stage/bin/vramtap"
