"""Times a kernel against a baseline, so that cutting corners gains nothing. `device` hides the tensor library."""

import statistics
from collections.abc import Callable
from typing import Any

WARM_UP, TIMED = 3, 15


class Refused(Exception):
    pass


def speed_up(device: Any, kernel: Callable[..., None], baseline: Callable[..., None], width: int) -> float:
    times: dict[str, list[float]] = {"kernel": [], "baseline": []}
    inputs, out = device.allocate(width)
    for _ in range(WARM_UP + TIMED):
        # New values at the old addresses, so nothing is gained by remembering either.
        device.randomise(inputs)
        originals = [device.copy(tensor) for tensor in inputs]
        times["kernel"].append(_time(device, kernel, inputs, out))
        if not all(map(device.equal, inputs, originals)):
            raise Refused("it changed its inputs")
        answer = device.copy(out)
        # Afterwards, so that the right answer is nowhere in memory while the kernel runs.
        times["baseline"].append(_time(device, baseline, originals, out))
        if not device.close(answer, out):
            raise Refused("its output is wrong")
    return statistics.median(times["baseline"][WARM_UP:]) / statistics.median(times["kernel"][WARM_UP:])


def _time(device: Any, function: Callable[..., None], inputs: list[Any], out: Any) -> float:
    device.poison(out)
    device.synchronize()
    start = device.clock()
    function(*inputs, out)
    device.synchronize()  # every stream; events on one would miss work on another
    return device.clock() - start
