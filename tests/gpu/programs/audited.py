"""audited.py WORKLOAD OUT.json: runs three steps, and records each tensor given to an operator.

The records owe nothing to vramtap, so test_uses.py can judge its last uses by them. They hold only
addresses: a reference to a tensor or its storage would change when the block is freed.
"""

import ctypes
import functools
import json
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

STEPS = 3
MARK = 8  # as in vramtap.h
# These touch no data, though neither their schemas nor their tags say so.
METADATA_OPERATORS = {
    "_coalesced_",
    "_has_same_storage_numel",
    "_nnz",
    "_sparse_coo_tensor_with_dims_and_tensors",
    "_unsafe_view",
    "dense_dim",
    "is_coalesced",
    "is_pinned",
    "is_same_size",
    "is_set_to",
    "record_stream",
    "sparse_dim",
    "unsafe_split",
    "unsafe_split_with_sizes",
}
# An argument that an operator does not read, and when. Each such call is tried with nonsense too.
UNREAD = {
    "convolution_backward": (["weight"], lambda given: not given["output_mask"][0]),
    "cudnn_batch_norm_backward": (["running_mean", "running_var"], lambda given: True),
    "nll_loss_backward": (["self"], lambda given: True),
    "_embedding_bag_backward": (["offsets"], lambda given: True),
    "_sparse_addmm": (["self"], lambda given: given.get("beta") == 0),
}


class Record(NamedTuple):
    operator: str
    argument: str
    address: int
    time_ns: int  # just before the operator ran
    is_replayed: bool = False


records = []


def addresses_in(value):
    if isinstance(value, list | tuple):
        return [address for item in value for address in addresses_in(item)]
    if not isinstance(value, torch.Tensor) or not value.is_cuda or value.numel() == 0:
        return []
    if value.layout == torch.sparse_coo:
        return addresses_in([value._indices(), value._values()])
    if value.layout == torch.sparse_csr:
        return addresses_in([value.crow_indices(), value.col_indices(), value.values()])
    return [value.data_ptr()]


def record(operator, arguments):
    given = [(name, one) for name, value in arguments.items() for one in addresses_in(value)]
    now = time.monotonic_ns()
    records.extend(Record(operator, name, address, now) for name, address in given)


def nonsense_like(tensor):
    return torch.full_like(tensor, torch.nan if tensor.is_floating_point() else 0)


class Recording(TorchDispatchMode):
    """Autograd carries the mode to its own threads, so this covers backward too."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = operator.overloadpacket.__name__
        is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
        if is_view or name in METADATA_OPERATORS:
            return operator(*args, **kwargs)
        names = [argument.name for argument in operator._schema.arguments]
        given = dict(zip(names, args, strict=False)) | kwargs
        unread, applies = UNREAD.get(name, ([], lambda given: False))
        if not applies(given):
            record(name, given)
            return operator(*args, **kwargs)
        expected = operator(**given | {one: nonsense_like(given[one]) for one in unread})
        record(name, {one: value for one, value in given.items() if one not in unread})
        result = operator(*args, **kwargs)
        if not torch.cuda.is_current_stream_capturing():
            torch.testing.assert_close(result, expected, rtol=0.05, atol=0.01)
        return result


def record_inductor():
    """A dispatch mode around a compiled function would turn compilation off."""
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    from torch._inductor.select_algorithm import extern_kernels

    launch = CachingAutotuner.run

    def recorded_launch(kernel, *args, **kwargs):
        names = kernel.triton_meta["signature"]
        record(kernel.inductor_meta["kernel_name"], dict(zip(names, args, strict=False)))
        return launch(kernel, *args, **kwargs)

    def recorded(kernel):
        @functools.wraps(kernel)
        def call(*args, **kwargs):
            with Recording():
                return kernel(*args, **kwargs)

        return call

    CachingAutotuner.run = recorded_launch
    for name, kernel in list(vars(extern_kernels).items()):
        setattr(extern_kernels, name, recorded(kernel))


def record_replays():
    """Each replay reads again the addresses that were recorded during its capture."""
    graph_type = torch.cuda.CUDAGraph
    begin, end, replay = graph_type.capture_begin, graph_type.capture_end, graph_type.replay

    def recorded_begin(graph, *args, **kwargs):
        graph.first_record = len(records)
        begin(graph, *args, **kwargs)

    def recorded_end(graph):
        end(graph)
        graph.records = records[graph.first_record :]

    def recorded_replay(graph):
        now = time.monotonic_ns()
        records.extend(one._replace(time_ns=now, is_replayed=True) for one in graph.records)
        replay(graph)

    graph_type.capture_begin = recorded_begin
    graph_type.capture_end = recorded_end
    graph_type.replay = recorded_replay


def random(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


def conv_net():
    return nn.Sequential(
        nn.Conv2d(3, 32, 7, stride=2, padding=3),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1, bias=False),
        nn.BatchNorm2d(64),
        nn.SiLU(),
        nn.Conv2d(64, 64, 3, padding=1, groups=64),
        nn.Conv2d(64, 128, 1),
        nn.Conv2d(128, 128, 3, padding=1, groups=4),
        nn.Conv2d(128, 64, 3, padding=2, dilation=2),
        nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 16),
    ).cuda()


def perceptron(layers=2):
    blocks = [(nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU()) for _ in range(layers)]
    return nn.Sequential(*(module for block in blocks for module in block)).cuda()


def cnn():
    for layout in (torch.contiguous_format, torch.channels_last):
        for is_mixed in (False, True):
            model = conv_net().to(memory_format=layout)
            with Recording():
                for _ in range(STEPS):
                    images = random(16, 3, 64, 64).contiguous(memory_format=layout)
                    labels = torch.randint(16, (16,), device="cuda")
                    with torch.autocast("cuda", torch.float16, enabled=is_mixed):
                        loss = functional.cross_entropy(model(images), labels)
                    # No optimizer: its later use of a weight would hide a miss in a convolution.
                    model.zero_grad()
                    loss.backward()


def transformer():
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        vocab_size=4096,
        hidden_size=256,
        intermediate_size=704,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        use_cache=False,
    )
    model = AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    model.to("cuda", torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())
    with Recording():
        for step in range(STEPS):
            tokens = torch.randint(config.vocab_size, (4, 128), device="cuda")
            mask = torch.ones_like(tokens)
            if step == 1:
                mask[0, 100:] = 0  # with padding, attention takes a mask and other kernels
            model(tokens, attention_mask=mask, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()


def optimizers():
    for options in ({"fused": True}, {"foreach": True}):
        model = perceptron(layers=40)  # more tensors than one launch takes
        optimizer = torch.optim.AdamW(model.parameters(), **options)
        with Recording():
            for _ in range(STEPS):
                model(random(64, 256)).square().mean().backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()


def compiled(mode=None, steps=STEPS):
    record_inductor()
    model = perceptron()

    @torch.compile(mode=mode, fullgraph=True)
    def loss_of(inputs):
        return model(inputs).softmax(-1).square().mean()

    for _ in range(steps):
        model.zero_grad()
        loss_of(random(512, 256)).backward()


def reduce_overhead():
    record_replays()
    compiled("reduce-overhead", STEPS + 2)  # one step warms up, and one captures


def graphs():
    record_replays()
    model = perceptron()
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
    inputs = random(512, 256)

    def step():
        optimizer.zero_grad()
        with Recording():
            model(inputs).square().mean().backward()
            optimizer.step()

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.synchronize()

    training, other = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(training):
        step()
    # These blocks are born after the first capture, at addresses that its replays use.
    with torch.cuda.graph(other, pool=training.pool()), Recording():
        outputs = [inputs * scale for scale in range(4)]
    other.replay()
    for _ in range(STEPS):
        inputs.copy_(random(512, 256))
        training.replay()
    torch.cuda.synchronize()
    del outputs


def fourier():
    signal = random(8, 128, 128, requires_grad=True)
    torch.fft.irfft2(torch.fft.rfft2(signal) * 2).sum().backward()
    torch.fft.fft(random(16, 1009, dtype=torch.complex64))  # a prime length takes another plan


def linear_algebra():
    # The sizes choose between cuBLAS's batched routines and cuSOLVER's.
    for batch, size in ((64, 16), (16, 128), (2, 600)):
        factor = random(batch, size, size)
        matrix = torch.bmm(factor, factor.mT) + size * torch.eye(size, device="cuda")
        torch.linalg.solve_ex(matrix.clone(), random(batch, size, 4))
        torch.linalg.inv_ex(matrix.clone())
        lower, _ = torch.linalg.cholesky_ex(matrix)
        torch.cholesky_solve(random(batch, size, 1), lower.clone())
        torch.linalg.solve_triangular(lower, random(batch, size, 4), upper=False)


def recurrent():
    model = nn.LSTM(64, 128, num_layers=2, bidirectional=True).cuda()
    outputs, _ = model(random(32, 8, 64, requires_grad=True))
    outputs.square().mean().backward()


def sparse():
    matrix = torch.eye(512).roll(1, 0)
    for layout in (torch.sparse_coo, torch.sparse_csr):
        torch.sparse.mm(matrix.to_sparse(layout=layout).cuda(), random(512, 64))


def sorting():
    random(64, 256).sort()
    random(2**20).sort()


def embedding_bag():
    model = nn.EmbeddingBag(4096, 64).cuda()
    model(torch.randint(4096, (128, 16), device="cuda")).square().mean().backward()


def concatenation():
    torch.cat([random(16 + rows, 64) for rows in range(300)])


def libraries():
    parts = (fourier, linear_algebra, recurrent, sparse, sorting, embedding_bag, concatenation)
    with Recording():
        for _ in range(STEPS):
            for part in parts:
                part()


@triton.jit
def sum_through_table(addresses, sums, length: tl.constexpr):
    row = tl.program_id(0)
    values = tl.load(addresses + row).to(tl.pointer_type(tl.float32))
    tl.store(sums + row, tl.sum(tl.load(values + tl.arange(0, length))))


def table():
    count = 8
    # Small blocks and large ones, which come from different segments.
    lengths = [2**10, 2**20] * (count // 2)
    tensors = {way: [random(length) for length in lengths] for way in ("uploaded", "filled")}
    tables = {
        "uploaded": torch.tensor(addresses_in(tensors["uploaded"])).cuda(),
        "filled": torch.zeros(count, dtype=torch.int64, device="cuda"),
    }
    for index, address in enumerate(addresses_in(tensors["filled"])):
        tables["filled"][index] = address
    for _ in range(STEPS):
        time.sleep(0.1)  # so that making a table cannot pass for reading through it
        for way, addresses in tables.items():
            sums = torch.empty(count, device="cuda")
            record(f"{way}_table", {"addresses": addresses, "sums": sums, "values": tensors[way]})
            sum_through_table[(count,)](addresses, sums, min(lengths))
    torch.cuda.synchronize()


def read_in_child(tensor, times):
    for _ in range(STEPS):
        time.sleep(0.1)
        times.put(time.monotonic_ns())
        tensor.sum().item()


def shared():
    context = torch.multiprocessing.get_context("spawn")
    tensor, times = random(2**22), context.SimpleQueue()
    child = context.Process(target=read_in_child, args=(tensor, times))
    child.start()
    child.join()
    assert child.exitcode == 0
    for _ in range(STEPS):
        # The child has its own address for it, but the block is the parent's.
        records.append(Record("read_in_child", "tensor", tensor.data_ptr(), times.get()))


def timed_marks():
    """For each mark's name, the clock before and after it. Untraced, there are none."""
    receive = getattr(ctypes.CDLL(None), "vramtap_receive", None)
    if receive is None:
        return {}
    receive.argtypes = [ctypes.c_int, ctypes.c_uint, ctypes.c_char_p, ctypes.c_size_t]
    marks = {}
    for number in range(48):
        name = f"clock {number}".encode()
        before = time.monotonic_ns()
        receive(MARK, 0, name, 0)
        after = time.monotonic_ns()
        marks[name.decode()] = before, after
    return marks


WORKLOADS = (
    cnn,
    transformer,
    optimizers,
    compiled,
    graphs,
    reduce_overhead,
    libraries,
    table,
    shared,
)

if __name__ == "__main__":
    workload, output = sys.argv[1], Path(sys.argv[2])
    torch.manual_seed(0)
    {one.__name__: one for one in WORKLOADS}[workload]()
    torch.cuda.synchronize()
    result = {
        "workload": workload,
        "pid": os.getpid(),
        "marks": timed_marks(),
        "records": [one._asdict() for one in records],
    }
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps(result))
