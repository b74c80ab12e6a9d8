import torch

layer = torch.nn.Linear(1024, 1024, device="cuda")
step = torch.compile(lambda inputs: layer(inputs).relu().square().mean())
for _ in range(3):
    step(torch.randn(16384, 1024, device="cuda")).backward()  # line: step
