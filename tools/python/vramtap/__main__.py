"""The vramtap command of a pip installation."""

import sys

from vramtap._engine_files import COMMAND, exec_command, original_environment


def main() -> None:
    if sys.argv[1:2] == ["kernel"]:
        from vramtap import _kernel

        _kernel.register(sys.argv[2:])
        return
    environment = original_environment()
    if sys.argv[1:2] == ["doctor"]:
        environment["VRAMTAP_PYTHON"] = sys.executable
    exec_command([str(COMMAND), *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
