"""The programs in programs/faults, and what each must be found to have.

This imports nothing, so that tests of kept traces can use it on a machine without a GPU.
"""

# Run as `NAME.py faulty`, each has this finding on its line marked "guilty".
FAULTS = {
    "checkpoint_twice": "duplicate_load",
    "cudnn_benchmark": "warmup_spike",
    "eval_with_grad": "no_backward",
    "fft_plans": "growth",
    "foreach_adam": "optimizer_temporaries",
    "graph_per_shape": "idle_cache",
    "graph_pools": "idle_cache",
    "growing_batches": "idle_cache",
    "jax_preallocation": "preallocation",
    "kept_loss": "growth",
    "kept_predictions": "growth",
    "loader_workers": "idle_context",
    "many_streams": "repeated_buffers",
    "nccl_groups": "repeated_buffers",
    "pinned_buffer": "pinned_rounding",
    "reference_cycles": "late_free",
    "stalled_stream": "pending_frees",
    "unconsumed_exports": "growth",
    "upcast_logits": "upcast_copy",
}

# These have no faulty form. Each only looks like one of the faults.
LOOKALIKES = [
    "bounded_cache",
    "gradient_accumulation",
    "kv_cache",
    "ragged_lengths",
    "resident_dataset",
    "summed_loss",
    "validation_epochs",
]

# Run as `NAME.py healthy`, none has a finding in any process.
HEALTHY = [*FAULTS, *LOOKALIKES]
