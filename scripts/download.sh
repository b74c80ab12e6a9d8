#!/usr/bin/env bash
# Installs now all that the tests, the linters and the wheel would each install on first use.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"
(($# == 0)) || die "takes no arguments."

need_build_tools
need_reader_tools
need_lint_tools
need_sanitizer_tools
"$venv/bin/python" "$root/tests/torch/torch_wheels.py" >/dev/null
"$venv/bin/python" "$root/tests/dry/torch_environments.py" >/dev/null
need_wheel_toolchain
