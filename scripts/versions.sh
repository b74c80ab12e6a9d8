#!/usr/bin/env bash
# Checks the adapters against real releases, of which CI has only a few. It needs no GPU, and
# downloads about 30 GB the first time, most of it whole installations of PyTorch for dry runs.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

usage="usage: versions.sh [pytorch] [dry] [python] [tensorflow]    (by default, all four)"
pythons=(3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15)
tensorflow=2.22.0

run_tests() { "$venv/bin/python" -m pytest --numprocesses "$(nproc)" -q -rfE "$@"; }

check_pytorch() {
  export VRAMTAP_TORCH_VERSIONS=all
  "$venv/bin/python" tests/torch/torch_wheels.py >/dev/null &&
    run_tests --dist worksteal tests/torch
}

check_dry() {
  export VRAMTAP_DRY_VERSIONS=all VRAMTAP_EACH_REMEDY=1
  "$venv/bin/python" tests/dry/torch_environments.py >/dev/null &&
    run_tests --dist worksteal tests/dry
}

check_python() {
  local version folder found=()
  for version in "${pythons[@]}"; do
    folder=$cache/python/$version
    if [[ ! -x $folder/bin/python ]]; then
      local package=python=$version
      [[ $version != *t ]] || package=python-freethreading=${version%t}
      make_conda_environment "$folder" "$package" || return
    fi
    found+=("$folder/bin/python")
  done
  VRAMTAP_PYTHONS=$(IFS=: && echo "${found[*]}") run_tests \
    tests/e2e/test_python_stacks.py tests/e2e/test_remembered_stacks.py \
    tests/e2e/test_retainers.py
}

check_tensorflow() {
  local folder=$cache/tensorflow-$tensorflow
  if [[ ! -d $folder ]]; then
    "$venv/bin/python" -m venv "$folder" || return
  fi
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "tensorflow==$tensorflow" &&
    VRAMTAP_TENSORFLOW_PYTHON=$folder/bin/python run_tests --dist loadfile tests/e2e/test_tensorflow.py
}

parts=("$@")
((${#parts[@]} > 0)) || parts=(pytorch dry python tensorflow)
for part in "${parts[@]}"; do
  case $part in
    pytorch | dry | python | tensorflow) ;;
    -h | --help) echo "$usage" && exit ;;
    *) die "unknown argument '$part'"$'\n'"$usage" ;;
  esac
done

"$root/scripts/build.sh" --tests
need_python_tools
cd "$root"
failed=()
for part in "${parts[@]}"; do
  say "Checking $part"
  case $part in
    pytorch) check_pytorch ;;
    dry) check_dry ;;
    python) check_python ;;
    tensorflow) check_tensorflow ;;
  esac || failed+=("$part")
done
if ((${#failed[@]} > 0)); then
  printf 'versions.sh: failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
