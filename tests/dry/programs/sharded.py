"""sharded.py ddp|gloo|fsdp2: three steps as one rank of many. Prints what that rank saw."""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import checkpoint
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

mode = sys.argv[1]
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("gloo" if mode == "gloo" else "nccl")
model = nn.Sequential(*(nn.Linear(4096, 4096, bias=False, device="meta") for _ in range(8)))
if mode == "fsdp2":
    for module in [*model, model]:
        fully_shard(module)
model.to_empty(device="cuda")
if mode != "fsdp2":
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), fused=True)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.ones(8, 4096, device="cuda")).sum().backward()
    optimizer.step()

ones = torch.ones((), device="cuda")
dist.all_reduce(ones)
names = [None] * dist.get_world_size()
dist.all_gather_object(names, "me")
dist.gather_object("me", names)
dist.barrier()
checkpoint.save(model.state_dict(), checkpoint_id="checkpoint")
if mode != "gloo":
    pair = init_device_mesh("cuda", (dist.get_world_size() // 2, 2)).get_group(1)
    gathered = torch.zeros(2, device="cuda")
    dist.all_gather_into_tensor(gathered, torch.ones(1, device="cuda"), group=pair)
    assert gathered.tolist() == [1, 1]
tables = [f"/proc/self/net/{kind}" for kind in ("tcp", "tcp6")]
rows = [row.split() for table in filter(os.path.exists, tables) for row in open(table)]  # noqa: SIM115
opened = {os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")}
sockets = [row[1] for row in rows if any(path.endswith(f"socket:[{row[9]}]") for path in opened)]
print(json.dumps({"sum": ones.item(), "names": names.count("me"), "sockets": sockets}))
dist.destroy_process_group()
