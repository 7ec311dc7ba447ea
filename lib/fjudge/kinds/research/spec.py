"""The stored description of a research task. Its field names are part of the task's version.

A task's files are named by their paths from the folder that holds all tasks, such as `cloudcast/evaluator.py`.
"""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from fjudge.records import Isolation

SOLUTION_FILE = "solution.py"  # the name under which a submitted file is stored, whatever its language
TASKS_FOLDER = "/work/research"  # where a task's files appear, in an evaluation and in a workspace
DATASETS_FOLDER = "/datasets/"  # an attached file may have an absolute name under this folder instead
STARTER_FOLDER = "harbor/app"  # what FrontierCS gives an agent, in a task of its `2.0` folder
REPORT_FILES = ("results.json", "result.json", "evaluator_output.json")  # where evaluators write their metrics

MAX_TIMEOUT_S = 7 * 24 * 3600
MIN_MEMORY_BYTES = 64 << 20
MAX_MEMORY_BYTES = 1 << 42
MAX_CORES = 1024

# Which stand-in the evaluator gets in place of an isolated solution.
Proxy = Literal[
    "objects",
    "program",
    "strategy",
    "multi_strategy",
    "regression",
    "broadcast",
    "seeds",
    "fuzzer",
    "router",
    "table",
    "vector_index",
    "classifier",
    "nbody",
    "kernel",
    "poc",
    "data",  # no stand-in: the solution is not code, so the evaluator reads the file itself
]


class Kernel(Struct, frozen=True, kw_only=True):
    """A function of the solution that the evaluator times with `do_bench`, and how the referee checks its outputs."""

    function: str
    reference: str  # the task's own implementation, as `module.function`
    rtol: float
    atol: float
    in_float32: bool = False  # whether the reference gets its floating-point tensors as float32
    ignored_keywords: tuple[str, ...] = ()  # arguments that the reference does not take, such as a block size
    correlated: tuple[int, ...] = ()  # the positions of arguments that the timed calls make similar to each other


class ImageStandIn(Struct, frozen=True, kw_only=True):
    """What the task's pinned Python needs in order to replace its image."""

    requirements: tuple[str, ...]  # exact versions
    lacks_packages: tuple[str, ...]  # the system packages that the task asks for, and that only an image could supply


class ImageExtras(Struct, frozen=True, kw_only=True):
    """What the task asks to have installed on top of its image."""

    requirements: tuple[str, ...]  # the judge installs these
    packages: tuple[str, ...]  # system packages beyond the basic ones, which the operator must build into the image


class Spec(Struct, frozen=True, kw_only=True):
    """A research task as its author wrote it. `amendments.py` applies the operator's settings to it."""

    home: str  # the task's own folder
    group: str | None = None  # the FrontierCS group that the task belongs to; see `groups.py`
    extension: str = "py"  # the file extension of a solution
    python: str
    image: str | None = None  # the name of a container image, which the operator must attach unless it has a stand-in
    stand_in: ImageStandIn | UnsetType = UNSET
    image_extras: ImageExtras | UnsetType = UNSET
    hidden_image: bool | UnsetType = UNSET  # whether `image` is the evaluator's alone. Solutions then get `stand_in`
    project: str | None = None  # a folder whose modules can be imported
    requirements: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()  # uv's dependency overrides
    keep_wheels: tuple[str, ...] = ()  # requirements that the set-up script installs again, with no network
    warm_up: tuple[str, ...] = ()  # modules that download something when they are first imported
    data: tuple[str, ...] = ()  # files that must exist, in the task or as attachments
    unpacked: tuple[str, ...] = ()  # glob patterns that must match once the set-up script has run
    gpus: int = 0
    gpu_model: str | None = None  # None means any model
    docker: bool = False  # whether the evaluator needs Docker
    containers: tuple[str, ...] | UnsetType = UNSET  # the images that the evaluator runs with `docker`
    urls: dict[str, str] | UnsetType = UNSET  # what the evaluator downloads for the solution, by attachment
    unsupported: tuple[str, ...] | UnsetType = UNSET  # what it needs and no attachment can supply
    visible_inputs: tuple[str, ...] | UnsetType = UNSET  # paths in the image that the statement offers to agents
    evaluator_settings: str | UnsetType = UNSET  # as JSON, for an evaluator in the layout of FrontierCS's `2.0` folder
    timeout_s: Annotated[int, Meta(ge=1, le=MAX_TIMEOUT_S)]
    memory_bytes: Annotated[int, Meta(ge=MIN_MEMORY_BYTES, le=MAX_MEMORY_BYTES)]
    cores: Annotated[int, Meta(ge=1, le=MAX_CORES)]  # a worker that has fewer gives all that it has
    isolation: Isolation
    proxy: Proxy | None = None  # None if there is no way to isolate the solutions
    kernels: tuple[Kernel, ...] = ()  # for the proxy "kernel"
    network: bool = False  # only an operator's setting turns this on
