#!/usr/bin/env bash
# Builds the wheel into dist/: one for every Python, which needs only glibc 2.28 and the driver.
# The compiler and the libraries come from conda-forge, which has them for so old a glibc.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"
(($# == 0)) || die "takes no arguments."

tag=manylinux_2_28_x86_64

need_packages cmake ninja-build pkg-config patchelf node-d3 binutils
need_cuda_headers
need_python_tools
need_wheel_toolchain

say "Building the wheel"
rm -rf "$build/wheel/made"
compilers=$toolchain/bin/x86_64-conda-linux-gnu
CC=$compilers-gcc CXX=$compilers-g++ LDFLAGS="-Wl,-rpath-link,$toolchain/lib" CFLAGS='' CXXFLAGS='' \
  GLIBC_TUNABLES=$huge_pages \
  PKG_CONFIG_LIBDIR=$toolchain/lib/pkgconfig:$toolchain/share/pkgconfig \
  "$venv/bin/python" -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation \
  --wheel-dir "$build/wheel/made" --config-settings "build-dir=$build/wheel" \
  --config-settings "wheel.tags=py3-none-$tag" \
  --config-settings "cmake.args=-DVRAMTAP_PORTABLE=ON;-DCMAKE_PREFIX_PATH=$toolchain;-DVRAMTAP_CUDA_INCLUDE=$cuda_include" \
  "$root" >&2

wheel=("$build"/wheel/made/vramtap-*-py3-none-"$tag".whl)
verdict=$("$venv/bin/auditwheel" show "${wheel[0]}" | tr -s '\n ' ' ')
if [[ ! $verdict =~ platform\ tag:\ \"manylinux_2_([0-9]+)_x86_64\" ]] || ((BASH_REMATCH[1] > 28)); then
  die "auditwheel does not confirm $tag: $verdict"
fi
if "$venv/bin/python" -m zipfile --list "${wheel[0]}" | grep NOT-FOUND >&2; then
  die "a bundled library has no licence. Remove $toolchain, and run again."
fi
mkdir -p "$root/dist"
cp "${wheel[0]}" "$root/dist/"
say "auditwheel confirms $tag"
echo "$root/dist/${wheel[0]##*/}"
