"""Keeps nonsense off the services that no environment variable turns off."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .imports import after_import
from .messages import say

# Every upload to the Hugging Face Hub goes through one of the first two.
HUB_CHANGES = (
    "create_commit",
    "preupload_lfs_files",
    "upload_file",
    "upload_folder",
    "upload_large_folder",
    "create_repo",
    "create_branch",
    "create_tag",
    "delete_repo",
    "delete_branch",
    "delete_tag",
    "move_repo",
    "super_squash_history",
    "update_repo_settings",
)


class _Skipped(str):
    """Passes for a repository's address, a commit, or the future of one."""

    repo_id: Any = None

    def done(self) -> bool:
        return True

    def result(self, timeout: Any = None) -> _Skipped:
        return self


@functools.cache
def _tell_of_the_hub() -> None:
    say("dry run: nothing is sent to the Hugging Face Hub.")


def _skip(api: Any, repo_id: Any = None, *arguments: Any, **keywords: Any) -> _Skipped:
    _tell_of_the_hub()
    skipped = _Skipped("dry-run")
    skipped.repo_id = repo_id
    return skipped


def _stop_hub_changes(module: Any) -> None:
    for name in HUB_CHANGES:
        setattr(module.HfApi, name, _skip)
        setattr(module, name, functools.partial(_skip, None))


def _stop_model_pushes(hub: Any) -> None:
    """It would fail to read from a repository that was never made."""
    hub.PushToHubMixin.push_to_hub = _skip


def _keep_mlflow_local(mlflow: Any) -> None:
    """`vramtap run` has pointed MLFLOW_TRACKING_URI at a folder that is thrown away."""
    setter = mlflow.set_tracking_uri
    for name, module in list(sys.modules.items()):
        if name.startswith("mlflow") and vars(module).get("set_tracking_uri") is setter:
            vars(module)["set_tracking_uri"] = lambda uri: None


def _keep_wandb_off(wandb: Any) -> None:
    """An argument would overrule WANDB_MODE."""
    init = wandb.init

    @functools.wraps(init)
    def disabled(*arguments: Any, **keywords: Any) -> Any:
        return init(*arguments, **(keywords | {"mode": "disabled"}))

    wandb.init = disabled


def install() -> None:
    after_import("huggingface_hub.hf_api", _stop_hub_changes)
    after_import("transformers.utils.hub", _stop_model_pushes)
    after_import("mlflow", _keep_mlflow_local)
    after_import("wandb", _keep_wandb_off)
