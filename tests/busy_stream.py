"""Keeps a kernel running on a stream of its own, as a collective that waits for a peer would."""

import contextlib
import ctypes

# Spins until the host sets a flag, or for a number of nanoseconds at most.
_PTX = b"""
.version 7.0
.target sm_70
.address_size 64
.entry spin(.param .u64 flag_address, .param .u64 nanoseconds) {
  .reg .u64 address, deadline, now;
  .reg .u32 flag;
  .reg .pred goes_on;
  ld.param.u64 address, [flag_address];
  ld.param.u64 deadline, [nanoseconds];
  mov.u64 now, %globaltimer;
  add.u64 deadline, deadline, now;
AGAIN:
  nanosleep.u32 50000;
  ld.volatile.u32 flag, [address];
  mov.u64 now, %globaltimer;
  setp.lt.u64 goes_on, now, deadline;
  setp.eq.and.u32 goes_on, flag, 0, goes_on;
  @goes_on bra AGAIN;
}
"""
_BLOCKS, _THREADS, _MOST_SECONDS = 16, 1024, 5
_NON_BLOCKING, _MAPPED, _NOT_READY = 1, 2, 600


class BusyStream:
    def __init__(self, device=0):
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._call("cuInit", 0)
        self._call("cuCtxSetCurrent", self._make("cuDevicePrimaryCtxRetain", device))
        module = self._make("cuModuleLoadData", _PTX)
        self._kernel = self._make("cuModuleGetFunction", module, b"spin")
        self._stream = self._make("cuStreamCreate", _NON_BLOCKING)
        self._flag_address = self._make("cuMemHostAlloc", ctypes.c_size_t(4), _MAPPED)
        self._flag = ctypes.c_uint32.from_address(self._flag_address.value)

    def _call(self, name, *arguments):
        status = getattr(self._driver, name)(*arguments)
        assert status == 0, f"{name} gave {status}"

    def _make(self, name, *arguments):
        handle = ctypes.c_void_p()
        self._call(name, ctypes.byref(handle), *arguments)
        return handle

    def is_running(self):
        return self._driver.cuStreamQuery(self._stream) == _NOT_READY

    @contextlib.contextmanager
    def running(self):
        self._flag.value = 0
        values = self._flag_address, ctypes.c_uint64(_MOST_SECONDS * 10**9)
        arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        shape = (_BLOCKS, 1, 1, _THREADS, 1, 1)
        self._call("cuLaunchKernel", self._kernel, *shape, 0, self._stream, arguments, None)
        try:
            yield
        finally:
            self._flag.value = 1
            self._call("cuStreamSynchronize", self._stream)
