"""What a kernel that `vramtap kernel` has registered runs."""

import sys

from vramtap._engine_files import exec_traced_python

exec_traced_python(
    ["-m", "ipykernel_launcher", "--IPKernelApp.extra_extensions=vramtap", *sys.argv[1:]]
)
