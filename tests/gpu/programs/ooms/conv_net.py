"""Needs about 9 GiB, in blocks of 58 MiB: no trouble for a large card that is really empty."""

import torch
from torch import nn

layers = []
for _ in range(160):
    # Depthwise convolutions take no workspace, so the request that fails is always an output.
    layers += [nn.Conv2d(256, 256, 3, padding=1, groups=256, bias=False), nn.ReLU(inplace=True)]
model = nn.Sequential(*layers).cuda()
images = torch.empty(8, 256, 58, 128, device="cuda")
features = model(images)  # line: guilty
