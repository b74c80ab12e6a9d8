"""Runs cells that leave arrays in a notebook's outputs and in its last error."""

import os

import arrays
import driver
from IPython.core.interactiveshell import InteractiveShell

driver.use_cuda()
for cell in (
    "from arrays import Array",
    *["Array(1)"] * 5,
    "def train():\n    batch = Array(2)\n    raise MemoryError\ntrain()",
):
    InteractiveShell.instance().run_cell(cell, store_history=True)
arrays.census()
os._exit(0)
