"""Does things whose course depends on values, and prints what came of each."""

import json

import torch
import torchvision
import transformers
from torch import nn

found = {}

counts = torch.tensor([3, 0, 2, 2], device="cuda")
found["small"] = [
    (counts * 2 + 1).sum().item(),  # line: exact
    counts.nonzero().flatten().tolist(),
    counts.unique().tolist(),
    torch.arange(4, device="cuda").repeat_interleave(counts).tolist(),
    torch.arange(300_000, device="cuda")[1::2].sum().item(),
]
nn.BatchNorm1d(8, device="cuda")(torch.full((4, 8), 50.0, device="cuda"))  # writes to its zeros
found["zeros"] = torch.zeros(4096, dtype=torch.long, device="cuda").sum().item()
found["scaled"] = (torch.tensor([16384], dtype=torch.int16, device="cuda") / 32768).item()

large = torch.randn(2048, 1024, device="cuda")
found["has_nan"] = bool(large.isnan().any())  # line: read
found["is_finite"] = bool(large.isfinite().all())
found["selected"] = large[large > 1].numel()  # line: mask
table = nn.Embedding(1000, 64, sparse=True, device="cuda")
table(torch.arange(512, device="cuda")).sum().backward()
found["sparse"] = table.weight.grad.coalesce()._nnz()

routes = nn.Linear(1024, 8, device="cuda")(large).topk(2).indices
found["tokens"] = [len(torch.where(routes == expert)[0]) for expert in range(8)]  # line: experts

# Its kernel writes into a tensor of zeros, with no operator to tell of it.
boxes = torch.rand(100, 4, device="cuda")
found["boxes"] = len(torchvision.ops.nms(boxes, boxes[:, 0], 0.5))  # line: boxes

# The block of a known tensor is used again, for one that nothing has computed.
del counts
found["reused"] = torch.empty(4, dtype=torch.long, device="cuda").tolist()  # line: reused

layer = nn.Linear(1024, 1024, device="cuda")
optimizer, scaler = torch.optim.Adam(layer.parameters()), torch.amp.GradScaler()
for _ in range(3):
    with torch.autocast("cuda", torch.float16):
        loss = layer(large).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
found["scaled_steps"] = optimizer.state[layer.weight]["step"].item()
found["loss"] = loss.item()

config = transformers.GPT2Config(n_layer=2, n_embd=128, n_head=2, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config).cuda().eval()
prompt = torch.ones(2, 5, dtype=torch.long, device="cuda")
found["generated"] = [
    model.generate(prompt, max_new_tokens=12, pad_token_id=0, **how).shape[1]
    for how in ({}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 2})
]
print(json.dumps(found))
