"""Trains a small Llama in one of four loops, with lines pasted in: loops.py LOOP [LINE…]

Each line goes where its form says, as a person would put it: the arguments of a constructor into
that call, a `with` around the forward pass, and any other statement after the model is made.
"""

import contextlib
import os
import sys
import tempfile

import accelerate
import torch
import transformers

loop, *lines = sys.argv[1:]
BATCH, LENGTH, WORDS = 8, 512, 16000


def take(*starts):
    """Removes and returns the lines that start so."""
    found = [line for line in lines if line.startswith(starts)]
    lines[:] = [line for line in lines if line not in found]
    return found


def arguments_of(constructor):
    given = {}
    for line in take(f"{constructor}("):
        given |= eval(line, globals(), {constructor: dict})
    return given


config = transformers.LlamaConfig(
    vocab_size=WORDS,
    hidden_size=1024,
    intermediate_size=2816,
    num_hidden_layers=6,
    num_attention_heads=16,
    use_cache=False,
)
with torch.device("meta"):
    llama = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
model = llama.to_empty(device="cpu")
rows = [{"input_ids": row, "labels": row} for row in torch.randint(WORDS, (4 * BATCH, LENGTH))]
contexts, losses, parts = take("with "), take("loss = "), take("for x, y in ")
optimizers = take("torch.optim.", "bitsandbytes.") or ["torch.optim.AdamW(...)"]


def paste_statements():
    for line in take(""):
        exec(line, globals())


def make_optimizer():
    if optimizers[0].startswith("bitsandbytes"):
        exec("import bitsandbytes", globals())
    return eval(optimizers[0].replace("...", "model.parameters()"))


def loss_of(network, input_ids, labels):
    with eval(contexts[0][5:-1]) if contexts else contextlib.nullcontext():
        if not losses:
            return network(input_ids=input_ids, labels=labels).loss
        names = globals() | {"hidden": llama.model(input_ids).last_hidden_state, "labels": labels}
        exec(losses[0], names)
        return names["loss"]


def loss_fn(output, labels):
    return torch.nn.functional.cross_entropy(output.logits.flatten(0, 1), labels.flatten())


def in_plain_loop():
    if "RANK" in os.environ:
        torch.distributed.init_process_group("nccl")
    paste_statements()
    model.cuda().train()
    optimizer = make_optimizer()
    for batch in torch.utils.data.DataLoader(rows, BATCH):
        inputs, targets = (tensor.cuda() for tensor in batch.values())
        if parts:
            exec(parts[0], globals() | {"inputs": inputs, "targets": targets})
        else:
            loss_of(model, inputs, targets).backward()
        optimizer.step()
        optimizer.zero_grad()


def with_accelerate():
    accelerator = accelerate.Accelerator(**arguments_of("Accelerator"))
    paste_statements()
    loader = torch.utils.data.DataLoader(rows, BATCH // accelerator.gradient_accumulation_steps)
    network, optimizer, loader = accelerator.prepare(model.train(), make_optimizer(), loader)
    for batch in [*loader, *loader]:
        with accelerator.accumulate(network):
            accelerator.backward(loss_of(network, **batch))
            optimizer.step()
            optimizer.zero_grad()


def with_lightning():
    global lightning, model
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = llama

        def forward(self, **batch):
            return loss_of(self.net, **batch)

        def configure_model(self):
            paste_statements()

        def training_step(self, batch):
            return self(**batch)

        def configure_optimizers(self):
            return make_optimizer()

    given = {"devices": 1} | arguments_of("Trainer")
    if ranks := int(os.environ.get("WORLD_SIZE", "0")):
        strategy = lightning.pytorch.strategies.ModelParallelStrategy(ranks, tensor_parallel_size=1)
        given |= {"devices": ranks, "strategy": strategy}
    model = Task().train()
    loader = torch.utils.data.DataLoader(rows, BATCH // given.get("accumulate_grad_batches", 1))
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_steps=3, **quiet, **given).fit(model, loader)


def with_trainer():
    class Chunked(transformers.Trainer):
        def compute_loss(self, network, inputs, **_):
            return loss_of(network, **inputs)

    given = {"per_device_train_batch_size": BATCH, "optim": "adamw_torch"}
    given |= arguments_of("TrainingArguments")
    paste_statements()
    arguments = transformers.TrainingArguments(
        tempfile.mkdtemp(), max_steps=3, report_to=[], save_strategy="no", **given
    )
    trainer = Chunked if losses else transformers.Trainer
    trainer(model=model, args=arguments, train_dataset=rows).train()


LOOPS = {
    "plain": in_plain_loop,
    "accelerate": with_accelerate,
    "lightning": with_lightning,
    "trainer": with_trainer,
}
LOOPS[loop]()
