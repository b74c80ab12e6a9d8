import torch

tensor = torch.empty(2**31, dtype=torch.uint8, device="cuda")  # line: tensor
del tensor
