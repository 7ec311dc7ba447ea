"""Lists this host's GPUs through NVML, with the device nodes and driver libraries that a jail needs for each."""

import contextlib
import ctypes
import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import pynvml

from fjudge.environments.mounting import JUDGE_FOLDER, JailContents
from fjudge.errors import HostError
from fjudge.gpus.settings import GpuSettings

_LIBRARIES = f"{JUDGE_FOLDER}/gpu"
_DRIVER_FILES = re.compile(r"lib(cuda|cudadebugger|nvidia-(ml|ptxjitcompiler|nvvm\d*|gpucomp))\.so(\.[\d.]+)?")
_SHARED_NODES = ("nvidiactl", "nvidia-uvm")
_PROFILER_NODE = "nvidia-uvm-tools"
_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_CUDA_ERROR_NO_DEVICE = 100


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """One GPU of this host, and its driver."""

    uuid: str
    name: str
    minor: int  # the minor number of its device node, which may differ from its NVML index
    driver: str
    cuda: str  # the newest CUDA version that the driver supports
    libraries: Path  # the folder of the driver's libraries
    node_folder: Path

    def describe(self) -> dict[str, str]:
        """Return what a result records about this GPU."""
        return {"gpu": self.name, "gpu_driver": self.driver, "cuda_driver": self.cuda}

    def create_device_nodes(self) -> None:
        """Start CUDA in this process. Its first use on a host creates device nodes, which a jail cannot do."""
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(self.libraries / "libcuda.so.1")).cuInit(0)

    def jail_contents(self) -> JailContents:
        """Return the libraries, variables and device nodes that a jail needs in order to use this GPU.

        The compilation caches are in the jail's own /tmp, so no job can plant code for the next one.
        """
        files = {path.name: path.resolve() for path in self.libraries.iterdir() if _DRIVER_FILES.fullmatch(path.name)}
        if "libcuda.so.1" not in files:
            raise HostError(f"{self.libraries} has no libcuda.so.1\nRemedy: install the whole NVIDIA driver")
        files.setdefault("libcuda.so", files["libcuda.so.1"])  # Triton links against this name
        folder = self.node_folder
        nodes = [folder / name for name in (*_SHARED_NODES, f"nvidia{self.minor}")]
        if missing := [str(node) for node in nodes if not node.exists()]:
            raise HostError(
                f"{self.name} cannot be used without {' and '.join(missing)}\n"
                "Remedy: as root on the host, run `nvidia-modprobe -u -c0 && nvidia-smi -L`, which create the nodes"
            )
        return JailContents(
            folders={f"{_LIBRARIES}/{name}": path for name, path in files.items() if path.exists()},
            variables={
                "LD_LIBRARY_PATH": _LIBRARIES,
                "TRITON_LIBCUDA_PATH": _LIBRARIES,
                "CUDA_VISIBLE_DEVICES": self.uuid,
                "TRITON_CACHE_DIR": "/tmp/triton",
                "CUDA_CACHE_PATH": "/tmp/cuda",
            },
            devices={f"/dev/{node.name}": node for node in (*nodes, folder / _PROFILER_NODE) if node.exists()},
        )


@dataclass(frozen=True)
class Survey:
    """The GPUs that may be used, and the errors that made any others unusable."""

    gpus: list[Gpu] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def find(settings: GpuSettings) -> list[Gpu]:
    """Return the GPUs that may be used, and ignore any that are faulty."""
    return survey(settings).gpus


def survey(settings: GpuSettings) -> Survey:
    """Find the GPUs to use.

    If FJUDGE_GPUS is set, they are the ones that it names, and HostError is raised unless all of them work. Otherwise
    they are all the working GPUs that CUDA_VISIBLE_DEVICES allows.
    """
    chosen = settings.chosen
    visible = settings.cuda_visible_devices
    if chosen == ("none",) or (not chosen and visible == ""):
        return Survey()
    try:
        by_index, faults = _list_with_nvml(settings.node_folder)
    except pynvml.NVMLError as error:
        if error.value in _NO_DRIVER and not chosen:
            return Survey()
        by_index = {}
        faults = [f"the GPUs cannot be listed: {error}"]
    if chosen:
        return Survey(_select(chosen, by_index, faults))
    gpus = list(by_index.values())
    if gpus and visible:
        try:
            visible_uuids = _uuids_visible_to_cuda(gpus[0].libraries)
        except (OSError, AttributeError, HostError) as error:
            return Survey([], [*faults, f"CUDA cannot say which GPUs CUDA_VISIBLE_DEVICES names: {error}"])
        gpus = [gpu for gpu in gpus if gpu.uuid in visible_uuids]
    return Survey(gpus, faults)


def _select(chosen: tuple[str, ...], by_index: dict[int, Gpu], faults: list[str]) -> list[Gpu]:
    """Return the GPUs with the chosen indexes or UUIDs, each once."""
    by_key = {key: gpu for index, gpu in by_index.items() for key in (str(index), gpu.uuid)}
    for key in chosen:
        if key not in by_key:
            cause = f"FJUDGE_GPUS: {key!r} is neither the index nor the UUID of one of {len(by_index)} usable GPUs"
            raise HostError("; ".join([cause, *faults]))
    return list(dict.fromkeys(by_key[key] for key in chosen))


def _list_with_nvml(node_folder: Path) -> tuple[dict[int, Gpu], list[str]]:
    """Return the GPUs by NVML's index, and an error for each one that NVML cannot describe.

    A GPU that has failed, or that has no device node (as under WSL), does not keep the others from being listed.
    """
    by_index = {}
    faults = []
    pynvml.nvmlInit()
    try:
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                by_index[index] = _read_gpu(index, node_folder)
            except pynvml.NVMLError as error:
                faults.append(f"NVML cannot describe GPU {index}: {error}")
    finally:
        pynvml.nvmlShutdown()
    return by_index, faults


def _uuids_visible_to_cuda(libraries: Path) -> set[str]:
    """Ask CUDA which GPUs it sees. NVML ignores CUDA_VISIBLE_DEVICES, and may number the devices differently."""
    cuda = ctypes.CDLL(str(libraries / "libcuda.so.1"))

    def call(name: str, *arguments: object) -> None:
        if code := getattr(cuda, name)(*arguments):
            raise HostError(f"{name} gave CUDA error {code}")

    if cuda.cuInit(0) == _CUDA_ERROR_NO_DEVICE:
        return set()
    call("cuInit", 0)
    count = ctypes.c_int()
    call("cuDeviceGetCount", ctypes.byref(count))
    device = ctypes.c_int()
    buffer = ctypes.create_string_buffer(16)
    uuids = set()
    for ordinal in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), ordinal)
        call("cuDeviceGetUuid_v2", buffer, device)  # for a MIG partition, version 1 gives the whole GPU's UUID
        uuids.add(f"GPU-{uuid.UUID(bytes=buffer.raw)}")
    return uuids


def _read_gpu(index: int, node_folder: Path) -> Gpu:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    cuda_version = pynvml.nvmlSystemGetCudaDriverVersion()
    return Gpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=pynvml.nvmlDeviceGetName(handle),
        minor=pynvml.nvmlDeviceGetMinorNumber(handle),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        cuda=f"{cuda_version // 1000}.{cuda_version % 1000 // 10}",
        libraries=_driver_folder(),
        node_folder=node_folder,
    )


def _driver_folder() -> Path:
    """Return the folder from which this process loaded NVML. The driver's other libraries are there too."""
    mapped_files = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    return next(Path(path).parent for path in mapped_files if "libnvidia-ml.so" in path)
