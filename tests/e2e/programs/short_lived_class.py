"""Makes a class after a census, which the job asked for without the GIL, and drops it."""

import atexit  # noqa: F401 (as every framework does)
import ctypes
import gc
import weakref

import arrays
import driver

driver.use_cuda()
kept = arrays.Array(4)
getattr(ctypes.CDLL(None), "vramtap_take_census", int)(0)
dropped = weakref.ref(type("Dropped", (), {}))
gc.collect()
print("freed" if dropped() is None else "kept")
