#!/usr/bin/env bash
# Builds the collector and the command with ASan and UBSan, in sanitized/ of the build folder. Then
# fuzzes them, and runs some of the end-to-end tests on them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

usage="usage: sanitize.sh [--no-build] [--fuzz SECONDS]
  --no-build       use the normal build as it is; the sanitized one is still brought up to date
  --fuzz SECONDS   fuzz each target for that long from a random seed, and keep what was learnt"

declare -A runs=([census]=1000 [python_code]=30000 [ring]=2000 [snapshot]=2000 [trace]=100)
tests=(kept_traces bad_traces bad_snapshots figures oom diff fit)

build_normal=1 seconds=
while (($# > 0)); do
  case $1 in
    --no-build) build_normal=0 ;;
    --fuzz)
      [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "--fuzz takes a number of seconds."$'\n'"$usage"
      seconds=$2
      shift
      ;;
    -h | --help) echo "$usage" && exit ;;
    *) die "unknown argument '$1'"$'\n'"$usage" ;;
  esac
  shift
done

need_sanitizer_tools
if ((build_normal)); then
  "$root/scripts/build.sh" --tests
fi
normal=$build
[[ -d $normal/stage && -d $normal/e2e ]] || die "$normal is not built. Run without --no-build."
build=$normal/sanitized
cores=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
failed=()

configure -DVRAMTAP_SANITIZE=ON -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
say "Building with sanitizers"
GLIBC_TUNABLES=$huge_pages cmake --build "$build" --parallel "$cores" >&2

# Leaks are still looked for at exit. Looking after each input would run most of them twice.
fuzz() {
  local target=$1 folder=$build/fuzz/$1 options=(-seed=1 "-runs=${runs[$1]}" seeds)
  rm -rf "$folder/seeds"
  mkdir -p "$folder/corpus"
  if [[ -n $seconds ]]; then
    options=("-max_total_time=$seconds" corpus seeds)
  fi
  if (cd "$folder" && "$build/tests/fuzz/fuzzer" "--target=$target" \
    "--fixtures=$root/tests/fixtures" -timeout=20 -reload=0 -detect_leaks=0 "${options[@]}" >log 2>&1); then
    say "$target: $(tail -n 1 "$folder/log")"
  else
    tail -n 80 "$folder/log" >&2
    say "The input and the whole log are in $folder"
    return 1
  fi
}

say "Fuzzing"
for target in census python_code ring snapshot trace; do
  fuzz "$target" || failed+=("fuzzing $target")
done

# The normal installation and test programs, with the two sanitized programs put in.
say "End-to-end tests with sanitizers"
rm -rf "$build/stage" "$build/reports"
mkdir "$build/reports"
cp -a "$normal/stage" "$build/stage"
ln -f "$build/tools/cli/vramtap" "$build/stage/bin/"
ln -f "$build/collector/vramtap-collector" "$build/stage/lib/vramtap/"
ln -sfn "$normal/sim" "$build/sim"
ln -sfn "$normal/e2e" "$build/e2e"
cd "$root"
tests=("${tests[@]/#/tests/e2e/test_}")
VRAMTAP_BUILD=$build "$venv/bin/python" -m pytest --numprocesses "$cores" --dist worksteal -rfEs \
  "${tests[@]/%/.py}" || failed+=("pytest")

reports=("$build"/reports/*)
if [[ -f ${reports[0]} ]]; then
  head -n 60 "${reports[@]:0:5}" >&2
  failed+=("${#reports[@]} sanitizer reports in $build/reports")
fi

if ((${#failed[@]} > 0)); then
  printf 'sanitize.sh: failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
say "No sanitizer reports"
