"""Has its peak in backward, in the gradient of a product made on another line."""

import torch

weight = torch.ones(8192, 8192, device="cuda", requires_grad=True)
product = torch.ones(4, 8192, device="cuda") @ weight  # line: forward
loss = product.sum()
loss.backward()
