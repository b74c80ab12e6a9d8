"""Lets cuDNN try every algorithm on the first batch, some with gigabytes of workspace."""

import sys

import torch
from torch import nn

faulty = sys.argv[1] == "faulty"

torch.backends.cudnn.benchmark = faulty
torch.backends.cudnn.benchmark_limit = 0
# The FFT algorithms transform each of the 256 x 256 filters at the size of the image.
convolution = nn.Conv2d(256, 256, 3, padding=1, bias=False).cuda()
with torch.no_grad():
    for _ in range(10):
        images = torch.randn(16, 256, 56, 56, device="cuda")
        convolution(images).mean().item()  # line: guilty
