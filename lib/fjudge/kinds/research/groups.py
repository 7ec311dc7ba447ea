"""Facts about FrontierCS's groups of tasks that the tasks' own files do not declare.

A group is recognised by its files and not by its path, so a task that is copied elsewhere keeps its group. Nothing here
computes a score.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fjudge.kinds.research.spec import Kernel, Proxy


@dataclass(frozen=True, kw_only=True)
class Group:
    """The defaults for one group's tasks. Paths are relative to a task's folder."""

    proxy: Proxy | None
    cores: int = 1  # more for a group whose scores depend on speed
    data: tuple[str, ...] = ()  # required files; without them the evaluator would silently give a lower score
    public: tuple[str, ...] = ()  # patterns for the files that a solution may see
    warm_up: tuple[str, ...] = ()  # modules that download something when they are first imported
    requirements: tuple[str, ...] = ()  # limits on versions, without which the group's real solutions fail
    marked_by: tuple[str, ...] = ()  # the files that identify a group whose tasks have no pyproject.toml
    kernels: tuple[Kernel, ...] = ()  # with the references and tolerances that the group's evaluators use


def _csv_files(*names: str) -> tuple[str, ...]:
    return tuple(f"resources/datasets/{name}.csv" for name in names)


_CLOUD_CORES = 8  # FrontierCS's published scores were measured with this many
_RESOURCES = ("resources/*",)
_SIMULATOR_FILES = ("resources/*", "../common/cant-be-late-simulator/*.py")
DEFAULT_GPU = (
    "l4"  # FrontierCS runs every GPU task on it, so a task of these groups that names it asks for nothing more
)


def _table_group(*tables: str) -> Group:
    data = _csv_files(*tables)
    return Group(
        proxy="table", cores=_CLOUD_CORES, data=data, public=("resources/utils.py",), requirements=("pandas<3",)
    )


def _kernel(function: str, reference: str, rtol: float = 1e-2, atol: float = 5e-3, **options: Any) -> Kernel:
    return Kernel(function=function, reference=reference, rtol=rtol, atol=atol, **options)


def _gpu_group(*kernels: Kernel, cores: int = 1) -> Group:
    return Group(proxy="kernel", public=_RESOURCES, kernels=kernels, cores=cores)


# By the project name in a task's pyproject.toml.
GROUPS = {
    "cant-be-late": Group(proxy="strategy", public=_SIMULATOR_FILES),
    "cant-be-late-multi": Group(proxy="multi_strategy", public=_SIMULATOR_FILES),
    "symbolic-regression": Group(proxy="regression", cores=_CLOUD_CORES, warm_up=("pysr",)),
    "cloudcast": Group(proxy="broadcast", public=_RESOURCES),
    "grammar-fuzzing-sql-seed": Group(proxy="seeds", public=_RESOURCES),
    "grammar-fuzzing-sql-fuzzer": Group(proxy="fuzzer", public=_RESOURCES),
    "imagenet-pareto": Group(proxy="classifier", cores=_CLOUD_CORES),
    "llm-router": Group(
        proxy="router", data=_csv_files("routerbench_0shot_test"), public=("resources/reference_data.csv",)
    ),
    "llm-sql-small": _table_group("movies", "beer", "BIRD", "products"),
    "llm-sql-problem": _table_group("PDMX", "credit"),
    "ann-bench": Group(proxy="vector_index", cores=_CLOUD_CORES),
    "poc-generation": Group(proxy="poc"),
    "nbody-simulation": Group(
        proxy="nbody",
        public=("../common/world.h", "../common/timing.h"),
        marked_by=("../common/world.h", "../common/baseline.cpp", "../common/benchmark.cpp"),
    ),
    "cross-entropy": _gpu_group(_kernel("cross_entropy", "benchmark._pt_cross_entropy", rtol=1e-3, atol=5e-4)),
    "decoding-attn-optimization": _gpu_group(_kernel("decoding_attn", "benchmark._pt_decoding_attn")),
    "flash-attn-optimization": _gpu_group(_kernel("flash_attn", "benchmark._pt_flash_attn")),
    "gdpa-attention-optimization": _gpu_group(_kernel("gdpa_attn", "benchmark._pt_gdpa")),
    "gemm-optimization": _gpu_group(
        _kernel("matmul", "benchmark._reference_mm"),
        _kernel("quant_dot", "quant_dot_baseline.quant_dot"),  # quant_dot_int4 has this project name too
    ),
    "group-gemm": _gpu_group(_kernel("bmm", "benchmark._pt_bmm")),
    "mamba2-scan-optimization": _gpu_group(
        _kernel("chunk_scan", "benchmark._pt_scan", ignored_keywords=("chunk", "BD"))
    ),
    "mixed-gemm-optimization": _gpu_group(_kernel("linear_gelu", "benchmark._pt_linear_gelu", in_float32=True)),
    "qknorm-optimization": _gpu_group(_kernel("qknorm", "benchmark._reference_qknorm")),
    "ragged-attention-optimization": _gpu_group(_kernel("ragged_attn", "benchmark._pt_ragged", in_float32=True)),
    # In these GPU tasks, the time that scores 0 comes from a baseline that runs on the CPU.
    "fused-linear-ce-optimization": _gpu_group(
        _kernel("fused_linear_ce", "benchmark._pt_fused_linear_ce", atol=0.5), cores=_CLOUD_CORES
    ),
    # With independent weights nearly every divergence is ln 2, and the task's own tolerance of 0.5 passes a constant.
    "fused-linear-jsd-optimization": _gpu_group(
        _kernel("fused_linear_jsd", "benchmark._pt_fused_linear_jsd", atol=0.2, correlated=(1, 3)), cores=_CLOUD_CORES
    ),
    "vector-addition": _gpu_group(_kernel("add", "torch.add", rtol=1e-5, atol=1e-8), cores=_CLOUD_CORES),
}


def group_name(project_name: str, folder: Path) -> str | None:
    """Return the key in GROUPS of the task in `folder`, or None if it is in no known group."""
    if project_name in GROUPS:
        return project_name
    for name, group in GROUPS.items():
        if group.marked_by and all((folder / path).is_file() for path in group.marked_by):
            return name
    return None
