"""Logs its stderr through a pipe of its own, and waits for the reader to see that closed."""

import os
import subprocess

import driver

saved = os.dup(2)
reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
os.dup2(reader.stdin.fileno(), 2)
driver.use_cuda()
driver.allocate(1 << 20)
os.dup2(saved, 2)
reader.stdin.close()
reader.wait()
