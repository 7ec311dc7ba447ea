"""This host's GPUs as NVML reports them, with the device nodes and driver libraries that a jail needs for each."""

import re
from dataclasses import dataclass
from pathlib import Path

import pynvml

from fjudge import settings
from fjudge.environments.mounting import OURS, System
from fjudge.errors import HostError

_LIBRARIES = f"{OURS}/gpu"
_DRIVER_PARTS = re.compile(r"lib(cuda|cudadebugger|nvidia-(ml|ptxjitcompiler|nvvm\d*|gpucomp))\.so(\.[\d.]+)?")
_SHARED_NODES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)


@dataclass(frozen=True, kw_only=True)
class Gpu:
    uuid: str
    name: str
    minor: int  # of its device node, which need not be its index
    driver: str
    cuda: str  # the newest that the driver serves
    libraries: Path

    def describe(self) -> dict[str, str]:
        return {"gpu": self.name, "gpu_driver": self.driver, "cuda_driver": self.cuda}

    def system(self) -> System:
        """Compile caches go to the home folder, which lasts for one run: no job can plant code for the next."""
        parts = {path.name: path.resolve() for path in self.libraries.iterdir() if _DRIVER_PARTS.fullmatch(path.name)}
        if "libcuda.so.1" not in parts:
            raise HostError(f"{self.libraries} has no libcuda.so.1\nRemedy: install the whole NVIDIA driver")
        parts.setdefault("libcuda.so", parts["libcuda.so.1"])  # Triton links against this name
        nodes = [Path(settings.text("GPU_NODES", "/dev"), name) for name in (*_SHARED_NODES, f"nvidia{self.minor}")]
        return System(
            folders={f"{_LIBRARIES}/{name}": path for name, path in parts.items() if path.exists()},
            variables={
                **dict.fromkeys(("LD_LIBRARY_PATH", "TRITON_LIBCUDA_PATH"), _LIBRARIES),
                "CUDA_VISIBLE_DEVICES": self.uuid,
                "TRITON_CACHE_DIR": "/tmp/triton",
                "CUDA_CACHE_PATH": "/tmp/cuda",
            },
            devices={f"/dev/{node.name}": node for node in nodes if node.exists()},
        )


def find() -> list[Gpu]:
    """Those that FJUDGE_GPUS names, or else all. None on a host with no driver."""
    chosen = settings.listed("GPUS")
    if chosen == ["none"]:
        return []
    try:
        pynvml.nvmlInit()
        found = [_describe(index) for index in range(pynvml.nvmlDeviceGetCount())]
        pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value in _NO_DRIVER and not chosen:
            return []
        remedy = "mend the NVIDIA driver, or set FJUDGE_GPUS=none"
        raise HostError(f"the GPUs cannot be listed: {error}\nRemedy: {remedy}") from error
    known = {key: gpu for index, gpu in enumerate(found) for key in (str(index), gpu.uuid)}
    if unknown := [key for key in chosen if key not in known]:
        raise HostError(f"FJUDGE_GPUS: {unknown[0]!r} is neither the index nor the UUID of one of {len(found)} GPUs")
    return list(dict.fromkeys(known[key] for key in chosen)) or found


def _describe(index: int) -> Gpu:
    handle, cuda = pynvml.nvmlDeviceGetHandleByIndex(index), pynvml.nvmlSystemGetCudaDriverVersion()
    loaded = (line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    return Gpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=pynvml.nvmlDeviceGetName(handle),
        minor=pynvml.nvmlDeviceGetMinorNumber(handle),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        cuda=f"{cuda // 1000}.{cuda % 1000 // 10}",
        libraries=next(Path(path).parent for path in loaded if "libnvidia-ml.so" in path),
    )
