"""Scores an RMS normalisation kernel by its speed against plain PyTorch."""

import json
import statistics
import sys
import time
import traceback
from importlib import util
from pathlib import Path

import timing
import torch

ROWS, WIDTHS, FULL_SPEED_UP = 4096, (1024, 3000, 8192), 4


class Cuda:
    # Taken before the solution is loaded, so that it cannot replace them by name.
    clock = staticmethod(time.perf_counter)
    synchronize = staticmethod(torch.cuda.synchronize)
    equal = staticmethod(torch.equal)
    copy = staticmethod(torch.clone)
    _all_close = staticmethod(torch.allclose)

    def __init__(self) -> None:
        self._random = torch.Generator("cuda")
        self._random.seed()

    def allocate(self, width: int) -> tuple[list[torch.Tensor], torch.Tensor]:
        x, weight, out = (torch.empty(shape, device="cuda") for shape in ((ROWS, width), (width,), (ROWS, width)))
        return [x, weight], out

    def randomise(self, tensors: list[torch.Tensor]) -> None:
        for tensor in tensors:
            tensor.normal_(generator=self._random)

    def poison(self, tensor: torch.Tensor) -> None:
        tensor.fill_(torch.nan)

    def close(self, answer: torch.Tensor, expected: torch.Tensor) -> bool:
        return self._all_close(answer, expected, rtol=1e-4, atol=1e-4)


def baseline(x: torch.Tensor, weight: torch.Tensor, out: torch.Tensor) -> None:
    torch.mul(x / torch.sqrt((x * x).mean(dim=1, keepdim=True) + 1e-6), weight, out=out)


def main(path: str) -> None:
    device = Cuda()
    # Before the solution is read, so that the judge takes a failure here for the task's and gives no score.
    timing.speed_up(device, baseline, baseline, WIDTHS[0])
    try:
        spec = util.spec_from_file_location("solution", path)
        sys.modules["solution"] = solution = util.module_from_spec(spec)
        spec.loader.exec_module(solution)
        report = {f"speed_up_{width}": timing.speed_up(device, solution.rms_norm, baseline, width) for width in WIDTHS}
        report["score"] = 100 * (statistics.geometric_mean(report.values()) - 1) / (FULL_SPEED_UP - 1)
    except timing.Refused as cause:
        report = {"score": 0, "refused": str(cause)}
    except Exception as error:
        traceback.print_exc()
        report = {"score": 0, "error": str(error)}
    Path("results.json").write_text(json.dumps(report))
    print(f"{report['score']:.6f}")


if __name__ == "__main__":
    main(sys.argv[1])
