#!/usr/bin/env bash
# Builds vramtap, traces examples/training.c and prints the report. Needs no GPU.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

(($# == 0)) || die "takes no arguments."
"$root/scripts/build.sh" --demo

vramtap=$build/stage/bin/vramtap
folder=$build/demo
rm -rf "$folder"
mkdir -p "$folder"
cd "$build/examples"

# Only trying shows whether a GPU can be used: containers often have a driver and no device.
if refusal=$(./training 2>&1); then
  echo "Tracing examples/training.c on a real GPU."
else
  echo "No GPU can be used here (${refusal#./training: })."
  echo "Tracing examples/training.c on the simulated driver."
  export LD_LIBRARY_PATH=$build/sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export SIM_STATE=$folder/simulated-devices
fi

echo
"$vramtap" run --quiet -o "$folder/run" -- ./training
echo
"$vramtap" report "$folder/run"
echo
echo "To trace a program of your own: $vramtap run python train.py"
