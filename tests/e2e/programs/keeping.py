"""keeping.py COUNT [ENDING]: keeps COUNT arrays in a local of main(), and then ends that way."""

import atexit  # noqa: F401 (as every framework does)
import gc
import sys

import arrays
import driver


class Server:
    def __init__(self):
        self.itself = self
        self.replies = []


def main(count, ending="return"):
    driver.use_cuda()
    gc.disable()
    server = Server()
    weights = arrays.Array(4096)  # noqa: F841
    for _ in range(int(count)):
        driver.free(driver.allocate(64 << 20))
        server.replies.append(arrays.Array(2048))
    arrays.census(False)
    if ending == "wait":
        print("waiting", flush=True)
        input()
    elif ending == "interrupt":
        server.replies.append(arrays.Array(2048))
        raise KeyboardInterrupt


main(*sys.argv[1:])
