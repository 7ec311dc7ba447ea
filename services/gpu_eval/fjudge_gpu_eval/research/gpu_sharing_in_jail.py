"""Runs in two jails, whose stdins are the ends of a socket. The owner allocates GPU memory, and the guest writes it."""

import ctypes
import importlib
import socket
import sys

_BYTES = 4096
_MARK = 0x5A

driver = importlib.import_module("fjudge_proxy.referee.driver")


def main(role: str) -> None:
    device = ctypes.c_int()
    context = ctypes.c_void_p()
    driver.call("cuInit", 0)
    driver.call("cuDeviceGet", ctypes.byref(device), 0)
    driver.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    driver.call("cuCtxSetCurrent", context)
    with socket.socket(fileno=0) as connection:
        (_own if role == "owner" else _visit)(connection)


def _own(connection: socket.socket) -> None:
    address, descriptor = driver.create(_BYTES)
    socket.send_fds(connection, [b"."], [descriptor])
    if not connection.recv(1):  # the guest has failed, and says why
        return
    found = ctypes.create_string_buffer(_BYTES)
    driver.call("cuMemcpyDtoH_v2", found, ctypes.c_uint64(address), ctypes.c_size_t(_BYTES))
    if set(found.raw) != {_MARK}:
        sys.exit("what one jail wrote did not reach the other")


def _visit(connection: socket.socket) -> None:
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
    if not descriptors:  # the owner has failed, and says why
        return
    address = driver.attach(descriptors[0], _BYTES)
    driver.call("cuMemsetD8_v2", ctypes.c_uint64(address), ctypes.c_ubyte(_MARK), ctypes.c_size_t(_BYTES))
    driver.call("cuCtxSynchronize")
    connection.sendall(b".")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except driver.DriverError as error:
        sys.exit(str(error))
