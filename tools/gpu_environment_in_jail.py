"""Runs a GPU task's solution on small tensors in main memory. check_gpu_environment.py starts it in the task's jail.

Each argument is a step, which imports the task's evaluator and calls the solution:

    compile      Triton compiles the kernels for an L4 and builds their launchers. A driver that does nothing runs
                 them. FlashInfer builds its kernel too, if the task uses it.
    interpret    Triton's interpreter runs the kernels, and the output is compared with the task's reference.
"""

import importlib
import importlib.util
import json
import multiprocessing
import os
import re
import subprocess
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

SOLUTION = Path("/work/execution_env/solution_env/solution.py")
L4 = SimpleNamespace(name="NVIDIA L4", major=8, minor=9, multi_processor_count=58, total_memory=24 << 30)


def small_arguments(function: str) -> list[Any]:
    def half(*shape: int) -> Any:
        return torch.randn(shape).half()

    def integers(low: int, high: int, *shape: int) -> Any:
        return torch.randint(low, high, shape, dtype=torch.int32)

    heads, layer = (1, 2, 256, 64), [half(256, 256) / 16, torch.randn(256)]
    return {
        "add": [torch.randn(1 << 20), torch.randn(1 << 20)],
        "bmm": [half(2, 64, 64), half(2, 64, 64)],
        "chunk_scan": [half(256, 256), half(256, 256).abs() / 2, half(256, 256)],
        "cross_entropy": [torch.randn(16, 1024), integers(0, 1024, 16).long()],
        "decoding_attn": [half(1, 2, 1, 64), half(*heads), half(*heads)],
        "flash_attn": [half(*heads) for _ in range(3)],
        "fused_linear_ce": [half(128, 256), *layer, integers(0, 256, 128).long()],
        "fused_linear_jsd": [half(128, 256), *layer, half(256, 256) / 16, torch.randn(256)],
        "gdpa_attn": [half(*heads) for _ in range(5)],
        "linear_gelu": [half(128, 256), *layer],
        "matmul": [half(256, 256), half(256, 256)],
        "qknorm": [half(2, 8, 128), half(2, 2, 128), half(128)],
        "quant_dot": [half(128, 8) / 8, integers(0, 1 << 30, 128), integers(0, 1 << 30, 128, 8), half(64, 128)],
        "ragged_attn": [half(128, 64), half(256, 64), half(256, 64), integers(64, 257, 128)],
    }[function]


class OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Creates tensors in main memory, whichever device is asked for, and says that they are on a GPU."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if getattr(function, "__self__", None) is torch._C.TensorBase.is_cuda:
            return True
        keywords = keywords or {}
        return function(*arguments, **keywords | ({"device": "cpu"} if "device" in keywords else {}))


def pretend_to_have_a_gpu() -> None:
    answers = {"is_available": True, "current_device": 0, "get_device_capability": (8, 9), "get_device_properties": L4}
    for name in ("set_device", "synchronize", "manual_seed_all", *answers):
        setattr(torch.cuda, name, lambda *_, name=name, **__: answers.get(name))
    torch._C._cuda_getCurrentRawStream = lambda device: 0
    import triton

    # A libcuda in which every function succeeds, and does nothing.
    header = Path(triton.__path__[0], "backends/nvidia/include/cuda.h").read_text()
    names = {name + end for name in re.findall(r"CUDAAPI (cu\w+)", header) for end in ("", "_v2")}
    source = "".join(f"int {name}() {{ return 0; }}\n" for name in names)
    for name in ("libcuda.so.1", "libcuda.so"):
        command = [os.environ["CC"], "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", f"/tmp/{name}"]
        subprocess.run(command, input=source, text=True, check=True)
    torch.ops.load_library("/tmp/libcuda.so.1")
    os.environ["TRITON_LIBCUDA_PATH"] = "/tmp"
    utilities = triton.runtime.driver.active.utils
    utilities.load_binary = lambda *_: (1, 1, 32, 0, 1024)
    utilities.get_device_properties = lambda device: {"max_shared_mem": 1 << 20, "multiprocessor_count": 58}
    triton.runtime.autotuner.Autotuner.prune_configs = lambda tuner, keywords: tuner.configs[:1]
    triton.runtime.autotuner.Autotuner._bench = lambda *_, **__: [1.0, 1.0, 1.0]
    triton.testing.do_bench = lambda *_, **__: [1.0, 1.0, 1.0]


def replace_flashinfer(build: bool, launches: list[Any]) -> None:
    """Replace its kernel, which only a GPU can run, with PyTorch's. Each call adds to `launches`."""
    os.environ["FLASHINFER_CUDA_ARCH_LIST"] = "8.9"
    flashinfer: Any = importlib.import_module("flashinfer")

    if build:
        assert flashinfer.norm.get_norm_module().rmsnorm

    def rms_norm(tensor: Any, weight: Any, eps: float = 1e-6, out: Any = None, **_: Any) -> Any:
        launches.append(None)
        result = torch.nn.functional.rms_norm(tensor.float(), weight.shape, weight.float(), eps).to(tensor.dtype)
        return result if out is None else out.copy_(result)

    flashinfer.norm.rmsnorm = rms_norm


def load_kernel() -> tuple[dict[str, Any], Any]:
    """Return the description of the task's kernel, and the solution's function as the task's evaluator loads it."""
    evaluator = importlib.import_module("evaluator")
    answer = evaluator.load_solution_module(SOLUTION).Solution().solve(evaluator.DEFAULT_SPEC)
    artifact = evaluator.materialize_artifact(answer, SOLUTION)
    for kernel in json.loads(Path("kernels.json").read_text()):
        if load := getattr(evaluator, f"load_{kernel['function']}_from_artifact", None):
            return kernel, load(artifact)
    raise LookupError("the evaluator loads none of the task's kernels")


def teach_interpreter_erf() -> None:
    """Give the interpreter libdevice's erf, which gemm_optimization's statement prescribes."""
    import triton.language as tl

    tl.extra.cuda.libdevice.erf = lambda value: tl.math.erf(value)


def run(step: str) -> None:
    os.environ["TRITON_INTERPRET"] = str(int(step == "interpret"))
    pretend_to_have_a_gpu()
    import triton

    launches: list[Any] = []
    if importlib.util.find_spec("flashinfer"):
        replace_flashinfer(step == "compile", launches)
    if step == "interpret":
        teach_interpreter_erf()
    interpreter = importlib.import_module("triton.runtime.interpreter")
    kernel_type, method = (interpreter.GridExecutor, "__call__") if step == "interpret" else (triton.JITFunction, "run")
    launch = getattr(kernel_type, method)
    setattr(kernel_type, method, lambda *arguments, **keywords: launches.append(launch(*arguments, **keywords)))
    sys.path.append("resources")
    with OnCpu():
        kernel, function = load_kernel()
        arguments = small_arguments(kernel["function"])
        output = function(*(argument.clone() for argument in arguments))
        assert launches, "the solution launched no kernel"
        if step == "interpret":
            module, _, name = kernel["reference"].rpartition(".")
            if kernel["in_float32"]:
                arguments = [each.float() if each.is_floating_point() else each for each in arguments]
            expected = getattr(importlib.import_module(module), name)(*arguments)
            torch.testing.assert_close(output, expected, rtol=kernel["rtol"], atol=kernel["atol"], check_dtype=False)


def outcome(step: str) -> str:
    try:
        run(step)
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"
    return "ok"


if __name__ == "__main__":
    report = {}
    for step in sys.argv[1:]:
        # Each step has a process of its own, because Triton decides at import whether it interprets.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            report[step] = pool.submit(outcome, step).result()
    Path("results.json").write_text(json.dumps(report))
    print(0)
