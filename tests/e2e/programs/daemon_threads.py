"""Exits with status 7 while daemon threads allocate from deep stacks."""

import sys
import threading

from driver import allocate, cuda, use_cuda

busy = threading.Semaphore(0)


def churn(depth):
    if depth > 0:
        churn(depth - 1)
    busy.release()
    while True:
        cuda.cuMemFree_v2(allocate(1))


def start():
    use_cuda()
    churn(50)


use_cuda()
allocate(1000)
for _ in range(4):
    threading.Thread(target=start, daemon=True).start()
    busy.acquire()
sys.exit(7)
