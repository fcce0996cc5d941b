"""Time the programs from `gpu_export.py` against the same network in PyTorch, on one GPU.

    python benchmarks/gpu_timing.py DIRECTORY [--compile]

Requires only PyTorch and JAX, whose XLA compiles the programs. A step is the forward and backward
pass without the weight update. tf-yolo's includes its real loss, PyTorch's a placeholder loss.
"""

import argparse
import json
import math
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import torch
from jax.extend.backend import get_backend, get_compile_options
from torch import Tensor, nn

INPUT_SIZE = 416
BATCH_SIZE = 8
CLASS_COUNT = 20
WARMUP_CALLS = 5
ROUND_COUNT = 7
CALLS_PER_ROUND = 10


def build_conv_block(in_channels: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, filters, size, stride, padding=size // 2, bias=False),
        nn.BatchNorm2d(filters),
        nn.LeakyReLU(0.1, inplace=True),
    )


class ResidualBlock(nn.Module):
    def __init__(self, filters: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            build_conv_block(filters, filters // 2, 1), build_conv_block(filters // 2, filters, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def build_stage(filters: int, block_count: int) -> nn.Module:
    downsample = build_conv_block(filters // 2, filters, 3, stride=2)
    blocks = [ResidualBlock(filters) for _ in range(block_count)]
    return nn.Sequential(downsample, *blocks)


def build_neck_block(in_channels: int, filters: int) -> nn.Module:
    return nn.Sequential(
        build_conv_block(in_channels, filters, 1),
        build_conv_block(filters, 2 * filters, 3),
        build_conv_block(2 * filters, filters, 1),
        build_conv_block(filters, 2 * filters, 3),
        build_conv_block(2 * filters, filters, 1),
    )


def build_head(filters: int) -> nn.Module:
    output_layer = nn.Conv2d(2 * filters, 3 * (5 + CLASS_COUNT), 1)
    return nn.Sequential(build_conv_block(filters, 2 * filters, 3), output_layer)


def build_upsample_block(filters: int) -> nn.Module:
    return nn.Sequential(build_conv_block(filters, filters // 2, 1), nn.Upsample(scale_factor=2))


class Yolov3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = build_conv_block(3, 32, 3)
        self.stages = nn.ModuleList(
            build_stage(filters, block_count)
            for filters, block_count in [(64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)]
        )
        self.necks = nn.ModuleList(
            build_neck_block(in_channels, filters)
            for in_channels, filters in [(1024, 512), (768, 256), (384, 128)]
        )
        self.heads = nn.ModuleList(build_head(filters) for filters in (512, 256, 128))
        self.upsamples = nn.ModuleList(build_upsample_block(filters) for filters in (512, 256))

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem(images)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        x = features.pop()
        outputs = []
        for level, (neck, head) in enumerate(zip(self.necks, self.heads, strict=True)):
            if level:
                upsampled = self.upsamples[level - 1](x)
                x = torch.cat([upsampled, features.pop()], dim=1)
            x = neck(x)
            outputs.append(head(x))
        return outputs


def print_latency[T](name: str, call: Callable[[], T], synchronize: Callable[[T], object]) -> None:
    """Print the median time of `call`. Each call is synchronized, as in a training loop."""

    def measure_milliseconds(call_count: int) -> float:
        start_time = time.perf_counter()
        for _ in range(call_count):
            synchronize(call())
        return 1000 * (time.perf_counter() - start_time) / call_count

    measure_milliseconds(WARMUP_CALLS)
    durations = [measure_milliseconds(CALLS_PER_ROUND) for _ in range(ROUND_COUNT)]
    duration_range = f"{min(durations):.2f} to {max(durations):.2f}"
    print(f"{name:28} {statistics.median(durations):7.2f} ms ({duration_range})", flush=True)


def create_random_weight(name: str, shape: list[int], rng: np.random.Generator) -> np.ndarray:
    """Kernels are random, because all-zero kernels run faster than trained ones."""
    if name == "kernel":
        fan_in = math.prod(shape[:-1])
        return (rng.random(shape, np.float32) - 0.5) * (2 / math.sqrt(fan_in))
    if name in ("scale", "variance"):
        return np.ones(shape, np.float32)
    return np.zeros(shape, np.float32)


def time_exported_program(path_stem: Path) -> None:
    rng = np.random.default_rng(0)
    inputs = list(np.load(path_stem.with_suffix(".npz")).values())
    weight_specs = json.loads(path_stem.with_suffix(".json").read_text())
    weights = [create_random_weight(name, shape, rng) for name, shape in weight_specs]
    arrays = jax.device_put(inputs + weights)

    backend = get_backend()
    source = path_stem.with_suffix(".mlir").read_text()
    start_time = time.perf_counter()
    program = backend.compile_and_load(source, backend.devices()[:1], get_compile_options(1, 1))
    print(f"XLA compiled {path_stem.name} in {time.perf_counter() - start_time:.0f} s", flush=True)

    def run_program() -> list[jax.Array]:
        outputs = program.execute(arrays)
        # The buffers of the batch norm statistics are donated, and returned as the last outputs.
        donated_indices = [index for index, array in enumerate(arrays) if array.is_deleted()]
        updated_arrays = outputs[len(outputs) - len(donated_indices) :]
        for index, array in zip(donated_indices, updated_arrays, strict=True):
            arrays[index] = array
        return outputs

    if not all(np.isfinite(np.asarray(output)).all() for output in run_program()):
        raise SystemExit(f"{path_stem.with_suffix('.mlir')} returned non-finite values.")
    print_latency(
        f"tf-yolo, {path_stem.name}", run_program, lambda outputs: outputs[0].block_until_ready()
    )


def time_pytorch(compiled: bool) -> None:
    torch.backends.cudnn.benchmark = True
    model = Yolov3().to("cuda", memory_format=torch.channels_last)
    network = torch.compile(model) if compiled else model
    images = torch.rand(BATCH_SIZE, INPUT_SIZE, INPUT_SIZE, 3, device="cuda").permute(0, 3, 1, 2)

    def run_step() -> None:
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            outputs = network(images)
        loss = torch.stack([output.float().square().mean() for output in outputs]).sum()
        loss.backward()

    def run_forward_pass() -> None:
        with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
            network(images[:1])

    name = "torch.compile" if compiled else "PyTorch"
    print_latency(f"{name}, step", run_step, lambda _: torch.cuda.synchronize())
    model.eval()
    print_latency(f"{name}, forward", run_forward_pass, lambda _: torch.cuda.synchronize())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    args = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Leaves GPU memory for PyTorch.

    print(torch.cuda.get_device_name(), "JAX", jax.__version__, "PyTorch", torch.__version__)
    time_pytorch(compiled=False)
    for name in ("step", "forward"):
        time_exported_program(args.directory / name)
    if args.compile:
        time_pytorch(compiled=True)


if __name__ == "__main__":
    main()
