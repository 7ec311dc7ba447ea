"""Checks that CUDA works inside a jail: has the driver compile a kernel, and runs it on the jail's only GPU."""

import ctypes
import sys

_THREADS = 256
_SQUARES_PTX = b"""
.version 7.0
.target sm_52
.address_size 64
.visible .entry squares(.param .u64 out) {
    .reg .u32 %thread, %square;
    .reg .u64 %base, %offset, %place;
    ld.param.u64 %base, [out];
    cvta.to.global.u64 %base, %base;
    mov.u32 %thread, %tid.x;
    mul.lo.u32 %square, %thread, %thread;
    mul.wide.u32 %offset, %thread, 4;
    add.u64 %place, %base, %offset;
    st.global.u32 [%place], %square;
    ret;
}
"""


def main() -> None:
    """Exit with an error message unless each GPU thread computes the square of its own index."""
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if code := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} gave CUDA error {code}")

    count = ctypes.c_int()
    device = ctypes.c_int()
    memory = ctypes.c_uint64()
    context = ctypes.c_void_p()
    module = ctypes.c_void_p()
    kernel = ctypes.c_void_p()
    answer = (ctypes.c_uint32 * _THREADS)()
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    if count.value != 1:
        sys.exit(f"the jail sees {count.value} devices, not one")
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), _SQUARES_PTX)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"squares")
    call("cuMemAlloc_v2", ctypes.byref(memory), size)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    call("cuLaunchKernel", kernel, 1, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
    call("cuCtxSynchronize")
    call("cuMemcpyDtoH_v2", answer, memory, size)
    if list(answer) != [thread * thread for thread in range(_THREADS)]:
        sys.exit("the kernel gave a wrong answer")


if __name__ == "__main__":
    main()
