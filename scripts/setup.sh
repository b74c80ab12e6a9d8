#!/usr/bin/env bash
# Installs what is missing, and nothing else. The other scripts source this file and ask for the
# parts that they need; run by itself, it sets up for building and testing.
#
#   VRAMTAP_BUILD    the build folder; by default build/ in the checkout
#   XDG_CACHE_HOME   Python tools and CUDA headers are kept in its vramtap/; by default ~/.cache
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build=$(realpath -m "${VRAMTAP_BUILD:-$root/build}")
export VRAMTAP_BUILD=$build
cache=${XDG_CACHE_HOME:-$HOME/.cache}/vramtap
venv=$cache/venv

# Catch2 is here because configuring looks for it, whichever targets are then built.
build_packages=(
  g++ cmake ninja-build pkg-config patchelf
  protobuf-compiler libprotobuf-dev libzstd-dev libdw-dev libunwind-dev zlib1g-dev node-d3
  libspdlog-dev libfmt-dev libcli11-dev nlohmann-json3-dev catch2
)
lint_packages=(git clang-22 clang-format-22 clang-tidy-22 shellcheck nodejs node-typescript eslint)
# pprof, two shells for completion, a checker, and another malloc.
reader_packages=(golang-go fish zsh valgrind libjemalloc2)
sanitizer_packages=(clang-22 libclang-rt-22-dev llvm-22) # the last names the frames in a report
python_tools=(
  pytest==9.2.0 pytest-xdist==3.9.0 ruff==0.17.8 mypy==2.5.0
  playwright==1.66.1 perfetto==0.59.1 protobuf==7.37.1 duckdb==2.0.1
  scikit-build-core==1.2.1 auditwheel==6.8.2 ipykernel==7.4.0 jupyter_client==8.10.0 uv==0.13.15
)
cuda_wheels=(nvidia-cuda-runtime==13.0.96 nvidia-nvml-dev==13.0.87)
# Later builds of protobuf ask for a newer C++ runtime than the wheel's tag allows.
toolchain_packages=(
  gxx_impl_linux-64=12.4 sysroot_linux-64=2.28 libprotobuf=3.20.1 elfutils=0.194 libunwind=1.6.2
  spdlog=1.10.0 fmt=9.1.0 cli11=2.3.2 nlohmann_json=3.12.0 zstd=1.5.7 zlib=1.3
  liblzma-devel
)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 2
}

# GLIBC_TUNABLES for compilers and linters, which it speeds up by about 5%. Not for the tests.
# shellcheck disable=SC2034 # the other scripts use it
huge_pages=glibc.malloc.hugetlb=1

is_installed() {
  dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# An image often has no package lists, so they are fetched first. One unreachable source among
# them is no reason to stop: the installation says whether it mattered.
install_with_apt() {
  local as_root=()
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! sudo true; then
      die "packages are missing, and sudo is not available. As root, run:" \
        "apt-get update && apt-get install $*"
    fi
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q)
  say "Installing $*"
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install --yes --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" >&2 ||
    die "apt-get could not install $*." \
      "Debian 12 has them all; on Ubuntu, LLVM 22 comes from apt.llvm.org."
}

need_packages() {
  if [[ ${VRAMTAP_SKIP_PACKAGES:-0} == 1 ]]; then
    return
  fi
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    die "packages can be installed for you only on Debian and Ubuntu. Install this system's" \
      "equivalents of $*, then run again with VRAMTAP_SKIP_PACKAGES=1."
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  if ((${#missing[@]} > 0)); then
    install_with_apt "${missing[@]}"
  fi
}

pip_install() {
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
}

# Also replaces a venv that was left half made, or whose Python has since been removed.
need_venv() {
  if "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    return
  fi
  need_packages python3-venv ca-certificates
  # The python3 on PATH may be an older one, from conda or pyenv.
  local python=/usr/bin/python3
  [[ -x $python ]] || python=python3
  say "Making $venv"
  "$python" -m venv --clear "$venv" || die "cannot make $venv. Is its folder writable?"
}

need_python_tools() {
  need_venv
  if ! "$venv/bin/python" - "${python_tools[@]}" 2>/dev/null <<'PYTHON'; then
import sys
from importlib.metadata import version

pins = (argument.split("==") for argument in sys.argv[1:])
sys.exit(any(version(name) != wanted for name, wanted in pins))
PYTHON
    say "Installing ${python_tools[*]} in $venv"
    pip_install "${python_tools[@]}" || die "pip could not install them. Is PyPI reachable?"
  fi
}

# make_conda_environment FOLDER PACKAGE...
make_conda_environment() {
  local tool
  tool=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "${*:2} must come from conda-forge. Install micromamba, mamba or conda, and run again."
  say "Installing ${*:2}"
  "$tool" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2 ||
    die "${tool##*/} could not install them. Is conda-forge reachable?"
}

# The same test as in cmake/CudaHeaders.cmake.
has_cuda_headers() {
  [[ -f $1/cuda.h && -f $1/nvml.h ]] &&
    awk '$1 == "#define" && $2 == "CUDA_VERSION" && $3 >= 13000 { found = 1 }
         END { exit !found }' "$1/cuda.h"
}

# Sets cuda_include.
need_cuda_headers() {
  local target=$cache/cuda-13.0
  for cuda_include in "${CUDA_HOME:-}/include" /usr/local/cuda/include \
    "$target/nvidia/cu13/include"; do
    if has_cuda_headers "$cuda_include"; then
      return
    fi
  done
  need_venv
  say "No CUDA 13 toolkit has cuda.h and nvml.h. Fetching ${cuda_wheels[*]}"
  rm -rf "$target"
  pip_install --no-deps --target "$target" "${cuda_wheels[@]}" ||
    die "pip could not fetch the CUDA headers. Check that PyPI is reachable, or set CUDA_HOME" \
      "to a CUDA 13 toolkit."
}

need_build_tools() {
  if [[ $(uname -sm) != "Linux x86_64" ]]; then
    die "vramtap runs on Linux x86_64 only, and this is $(uname -sm)."
  fi
  need_packages "${build_packages[@]}"
  need_cuda_headers
}

need_lint_tools() {
  need_packages "${lint_packages[@]}"
  need_python_tools
}

# Ubuntu has Chromium only as a snap. Without one, the page's tests say that they were skipped.
need_reader_tools() {
  if ! grep -qsx 'ID=ubuntu' /etc/os-release; then
    reader_packages+=(chromium)
  fi
  need_packages "${reader_packages[@]}"
  need_python_tools
}

need_sanitizer_tools() {
  need_packages "${sanitizer_packages[@]}"
  need_python_tools
}

# Sets toolchain.
need_wheel_toolchain() {
  toolchain=$cache/toolchain-$(printf %s "${toolchain_packages[*]}" | cksum | cut -d ' ' -f 1)
  if [[ ! -f $toolchain/complete ]]; then
    rm -rf "$toolchain"
    make_conda_environment "$toolchain" "${toolchain_packages[@]}"
    touch "$toolchain/complete"
  fi
}

# is_configured -DNAME=VALUE...
is_configured() {
  local option options
  [[ -f $build/build.ninja && -f $build/CMakeCache.txt ]] || return
  options=$(sed -E 's/^(\w+):\w+=/-D\1=/' "$build/CMakeCache.txt")
  for option in "$@"; do
    grep -qxF -e "$option" <<<"$options" || return
  done
}

# Arguments go to CMake. From then on Ninja notices by itself when CMake has to run again.
# A folder that has these options already is left alone, since another script may be reading it.
configure() {
  need_build_tools
  local options=("-DVRAMTAP_CUDA_INCLUDE=$cuda_include" "$@")
  if ! is_configured "${options[@]}"; then
    say "Configuring $build"
    cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "${options[@]}" >&2
  fi
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  (($# == 0)) || die "takes no arguments."
  need_build_tools
  need_python_tools
fi
