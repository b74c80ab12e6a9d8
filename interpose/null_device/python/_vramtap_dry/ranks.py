"""Makes one process stand for rank 0 of many, with no socket.

NCCL's own process group stays, since its buffers and streams shape the job's memory. What goes is
all that would wait for another rank: the store, Gloo, and the launchers.
"""

from __future__ import annotations

import copy
import functools
import importlib
import os
from typing import Any

from . import native
from .imports import after_import
from .messages import end_job, say

CARDS_IN_A_NODE = 8
GLOO_STAND_IN = "cpu:fake,cuda:nccl"


def _replace_store(rendezvous: Any) -> None:
    def create(host: str, port: int, rank: int, *rest: Any, **keywords: Any) -> Any:
        if rank != 0:
            say(f"dry run: rank {rank} ends here, since rank 0 stands for all.")
            end_job(0)
        return importlib.import_module("torch.distributed").HashStore()

    rendezvous._create_c10d_store = create


def _replace_gloo(c10d: Any) -> None:
    make_group = c10d._new_process_group_helper

    @functools.wraps(make_group)
    def without_gloo(
        size: int, rank: int, ranks: Any, backend: Any, *rest: Any, **more: Any
    ) -> Any:
        if not ranks:  # the group of all
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(size))
        # DDP needs the results of its collectives, which PyTorch's fake group does not give.
        if (backend == "gloo" and not ranks) or backend == GLOO_STAND_IN:
            backend = GLOO_STAND_IN
            native.next_group(size, True)
        backend = str(backend).replace("gloo", "fake")
        if "fake" in backend:
            importlib.import_module("torch.testing._internal.distributed.fake_pg")
        backend = c10d.Backend(backend)
        return make_group(size, rank, ranks, backend, *rest, **more)

    c10d._new_process_group_helper = without_gloo


def _size_subgroups(c10d: Any) -> None:
    """When NCCL splits a group, only the other ranks could tell it how large a part is."""
    split = c10d.split_group

    @functools.wraps(split)
    def split_and_tell(
        parent_pg: Any = None, split_ranks: Any = (), *rest: Any, **more: Any
    ) -> Any:
        native.next_group(next((len(part) for part in split_ranks or () if 0 in part), 1), False)
        return split(parent_pg, split_ranks, *rest, **more)

    c10d.split_group = split_and_tell
    c10d._get_split_source = lambda *arguments: None


def _answer_for_other_ranks(c10d: Any) -> None:
    def gather_object(obj: Any, object_gather_list: Any = None, *rest: Any, **more: Any) -> None:
        if object_gather_list is not None:
            object_gather_list[:] = [copy.deepcopy(obj) for _ in object_gather_list]

    c10d.gather_object = gather_object
    c10d.monitored_barrier = lambda *arguments, **keywords: None


def _skip_sharded_saves(saver: Any) -> None:
    """A checkpoint with the same shard from each rank would be refused as incomplete."""
    save = saver._save_state_dict

    @functools.wraps(save)
    def save_alone(*arguments: Any, **keywords: Any) -> Any:
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return save(*arguments, **keywords)
        return importlib.import_module("torch.distributed.checkpoint").Metadata({})

    saver._save_state_dict = save_alone


def _replace_torchrun(launcher: Any) -> None:
    def launch(config: Any, entry: Any, arguments: list[Any], *rest: Any, **more: Any) -> Any:
        size = int(os.environ.get("VRAMTAP_DRY_RANKS") or config.max_nodes * config.nproc_per_node)
        local = str(min(size, CARDS_IN_A_NODE))
        os.environ.update(RANK="0", LOCAL_RANK="0", GROUP_RANK="0", WORLD_SIZE=str(size))
        os.environ.update(LOCAL_WORLD_SIZE=local, VRAMTAP_DRY_DEVICES=local)
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500", TORCHELASTIC_RUN_ID="dry")
        if callable(entry):
            return {0: entry(*arguments)}
        os.execvp(entry, [entry, *map(str, arguments)])

    launcher.launch_agent = launch


def _spawn_only_the_first(spawn: Any) -> None:
    start = spawn.start_processes

    @functools.wraps(start)
    def start_one(fn: Any, args: Any = (), nprocs: int = 1, *rest: Any, **more: Any) -> Any:
        return start(fn, args, 1, *rest, **more)

    spawn.start_processes = start_one


def install() -> None:
    after_import("torch.distributed.rendezvous", _replace_store)
    for change in (_replace_gloo, _size_subgroups, _answer_for_other_ranks):
        after_import("torch.distributed.distributed_c10d", change)
    after_import("torch.distributed.checkpoint.state_dict_saver", _skip_sharded_saves)
    after_import("torch.distributed.launcher.api", _replace_torchrun)
    if os.environ.get("VRAMTAP_DRY_RANKS"):
        after_import("torch.multiprocessing.spawn", _spawn_only_the_first)
