#!/usr/bin/env bash
# Runs the tests that need a real GPU, with the `python3` on the PATH.
#
#   scripts/gpu.sh [--no-build] [PYTEST OPTION…]
#
# --no-build uses build/stage as it is, as on a machine to which it was copied.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if ! nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
  echo "SKIPPED: the GPU tests need an NVIDIA GPU, and nvidia-smi shows none."
  exit 0
fi

missing=$(python3 -c '
import importlib.util, sys
print(*(pair.split(":")[1] for pair in sys.argv[1:] if not importlib.util.find_spec(pair.split(":")[0])))
' torch:torch torchvision:torchvision transformers:transformers pynvml:nvidia-ml-py \
  pytest:pytest xdist:pytest-xdist)
if [[ -n $missing ]]; then
  echo "The GPU tests need more Python packages: python3 -m pip install $missing" >&2
  exit 2
fi

if [[ ${1:-} == --no-build ]]; then
  shift
else
  scripts/build.sh
fi

# Each job takes up to 5 GiB of the card, and a core.
free_mib=$(nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits | sort -n | head -n 1)
workers=$((free_mib / 5120 < $(nproc) ? free_mib / 5120 : $(nproc)))
export OMP_NUM_THREADS=1

# Status 5 means that the options selected none of these tests.
run() { python3 -m pytest tests/gpu -rs "$@" || (($? == 5)); }
status=0
run -m 'not whole_card' -n "$((workers > 0 ? workers : 1))" --dist loadgroup "$@" || status=1
run -m whole_card "$@" || status=1
exit "$status"
