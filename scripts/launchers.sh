#!/usr/bin/env bash
# Runs the recipes of docs/clusters.md under real Slurm, Open MPI and Ray, on this machine and
# the simulated driver. Arguments go to pytest, as in: launchers.sh -k slurm
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/setup.sh"

ray=2.61.0

((EUID == 0)) || die "Slurm's daemons need root. Run it with sudo, or in a virtual machine."
"$root/scripts/build.sh" --tests
need_packages slurmctld slurmd slurm-client munge openmpi-bin iproute2
need_python_tools
ray_folder=$cache/ray-$ray
if [[ ! -x $ray_folder/bin/ray ]]; then
  say "Installing Ray $ray in $ray_folder"
  "$venv/bin/python" -m venv "$ray_folder"
  "$ray_folder/bin/python" -m pip install --quiet --disable-pip-version-check "ray==$ray" ||
    die "pip could not install Ray. Is PyPI reachable?"
fi
export VRAMTAP_RAY=$ray_folder

# Some of the launchers' sockets cannot be told where to listen, so their network has nothing but
# loopback. The kernel ends every daemon with the namespace's first process, however that ends.
namespaces=(unshare --net --uts --ipc --pid --mount-proc --kill-child)
"${namespaces[@]}" true ||
  die "cannot make namespaces. A container needs CAP_SYS_ADMIN and CAP_NET_ADMIN."

scratch=$(mktemp -d /tmp/launch.XXXXXX) # a short name, since it will hold sockets
trap 'rm -rf "$scratch"' EXIT
cd "$root"
say "Slurm, Open MPI and Ray"
# The shell stays as the first process, to reap orphans.
# shellcheck disable=SC2016 # the inner shell expands it
setpriv --pdeathsig KILL "${namespaces[@]}" bash -ec \
  'ip link set lo up; hostname localhost; "$@"; exit' bash \
  "$venv/bin/python" -m pytest -rfE --basetemp "$scratch/t" tests/launchers "$@"
