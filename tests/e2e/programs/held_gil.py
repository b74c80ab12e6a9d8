"""held_gil.py LIBRARY: one thread allocates, and the other holds the GIL until it has."""

import ctypes
import sys
import threading
import time

from driver import use_cuda

releasing = ctypes.CDLL(sys.argv[1])
holding = ctypes.PyDLL(sys.argv[1])


def worker():
    use_cuda()
    print(sys._getframe().f_lineno + 1)
    releasing.allocate_when_asked()


thread = threading.Thread(target=worker)
thread.start()
while not releasing.is_waiting():
    time.sleep(0.001)
holding.ask_and_wait()
thread.join()
