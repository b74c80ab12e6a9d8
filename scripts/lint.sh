#!/usr/bin/env bash
# Checks the files that are named, or else all that git tracks. Changes none of them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

# Compiled by the tests against each PyTorch wheel, so CMake does not know it.
binding=tests/torch/workload/binding.cpp

files=()
for argument in "$@"; do
  case $argument in
    -h | --help) echo "usage: lint.sh [FILE ...]" && exit ;;
  esac
  [[ -f $argument ]] || die "$argument is not a file."
  files+=("$(realpath --relative-to="$root" -- "$argument")")
done

need_lint_tools
export GLIBC_TUNABLES=$huge_pages
cd "$root"
if (($# == 0)); then
  mapfile -d '' files < <(git ls-files -z)
  ((${#files[@]} > 0)) || die "git lists no files in $root. Name the files to check."
fi

formatted=() sources=() headers=() python=() typed=() shell=() scripts=()
for file in "${files[@]}"; do
  [[ -f $file ]] || continue # deleted, and not committed yet
  case $file in
    *.c | *.cc | *.cpp) formatted+=("$file") sources+=("$file") ;;
    *.h | *.hpp) formatted+=("$file") headers+=("$file") ;;
    *.cu | *.cuh) formatted+=("$file") ;;
    tests/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
    *.js) scripts+=("$file") ;;
    *.sh | .ci/run) shell+=("$file") ;;
  esac
done

# clang-tidy sees a header only through a source, so a header that is named brings those that
# include it.
if (($# > 0)); then
  for header in "${headers[@]}"; do
    mapfile -d '' -O "${#sources[@]}" sources < <(
      git grep -zlF -e "\"$header\"" -e "\"${header#tests/*/}\"" -- '*.c' '*.cc' '*.cpp'
    )
  done
  if ((${#sources[@]} > 0)); then
    mapfile -d '' sources < <(printf '%s\0' "${sources[@]}" | sort -zu)
  fi
fi

# Output is held back until the end, so that that of parallel runs does not mix.
# Compiler warnings are for the build to judge: clang finds deprecated calls inside libstdc++ 12.
tidy() {
  local output
  if ! output=$(clang-tidy-22 --quiet --warnings-as-errors='*' --extra-arg=-Wno-error "$@" 2>&1); then
    grep -v ' warnings\? generated\.$' <<<"$output"
    return 1
  fi
}
export -f tidy

tidy_binding() {
  local torch major minor
  if ! torch=$("$venv/bin/python" tests/torch/torch_wheels.py | tail -n 1); then
    say "Skipped clang-tidy on $binding: it needs the headers of a PyTorch wheel"
    return
  fi
  IFS=. read -r major minor _ <<<"${torch##*/}"
  tidy "$binding" -- -std=c++20 -Wall -Wextra "-DTORCH_RELEASE=$((100 * major + minor))" \
    -isystem "$torch/include" -isystem tests/torch/runtime/include -isystem "$cuda_include"
}

tidy_sources() {
  local source unity_files units known=() status=0
  # Asking Ninja for the generated header also brings compile_commands.json up to date.
  ninja -C "$build" proto/trace/trace.pb.h tools/output/export/viewers.pb.h >&2 || return
  mapfile -t unity_files < <(
    grep -oP '"file": "\K.*/unity_\w+\.cxx' "$build/compile_commands.json"
  )
  for source in "$@"; do
    if [[ $source == "$binding" ]]; then
      tidy_binding || status=1
    elif [[ $source == tests/tensorflow/* ]]; then
      say "Skipped clang-tidy on $source: it needs TensorFlow's headers"
    elif grep -qF "\"file\": \"$root/$source\"" "$build/compile_commands.json"; then
      known+=("$source")
    elif units=$(grep -lF "\"$root/$source\"" "${unity_files[@]}" </dev/null); then
      known+=("${units%%$'\n'*}") # compiled together with others
    else
      echo "$source is not in compile_commands.json. Add it to a CMake target."
      status=1
    fi
  done
  if ((${#known[@]} > 0)); then
    # Longest first, so that no core is left with a long one at the end.
    stat --printf '%s %n\0' -- "${known[@]}" | sort -zu | sort -zrn | cut -z -d ' ' -f 2- |
      xargs -0 -n 1 -P "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
        bash -c 'tidy "$@"' tidy -p "$build" --config-file="$root/.clang-tidy" || status=1
  fi
  return "$status"
}

failed=()

# check NAME COMMAND... -- FILE...
check() {
  local name=$1 command=()
  shift
  while [[ $1 != -- ]]; do
    command+=("$1")
    shift
  done
  shift
  if (($# == 0)); then
    say "$name: no files to check"
  else
    say "$name: $# files"
    "${command[@]}" "$@" || failed+=("$name")
  fi
}

check clang-format clang-format-22 --dry-run --Werror -- "${formatted[@]}"
check "ruff check" "$venv/bin/ruff" check --quiet -- "${python[@]}"
check "ruff format" "$venv/bin/ruff" format --check --quiet -- "${python[@]}"
check "mypy (Python outside tests/)" "$venv/bin/mypy" --strict -- "${typed[@]}"
# They share one scope, so tsc takes them all. A Node.js that is not Debian's needs the path.
check_types_of_scripts() { tsc --project tools/output/html; }
check eslint env NODE_PATH=/usr/share/nodejs eslint --format unix -- "${scripts[@]}"
check tsc check_types_of_scripts -- "${scripts[@]}"
check shellcheck shellcheck --external-sources -- "${shell[@]}"
if ((${#sources[@]} > 0)); then
  configure -DVRAMTAP_TESTS=ON
fi
check clang-tidy tidy_sources -- "${sources[@]}"
if (($# == 0)); then
  say "Compiling each source by itself"
  "$venv/bin/python" scripts/compile_alone.py "$build" || failed+=(compile_alone.py)
fi

if ((${#failed[@]} > 0)); then
  printf 'lint.sh: failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
say "No findings"
