"""Launches a kernel that is written by hand, through the driver's own calls."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p

import numpy as np

cuda, nvrtc = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvrtc.so.13")

# The emulator exports a kernel where its THREADS is undefined, as the generator writes it.
FRAME = """extern __shared__ __align__(16) char shared_memory[];
#define NAME k0
#define THREADS {threads}
extern "C" __global__ void __launch_bounds__(THREADS) NAME(int* x) {{
  int* const s = (int*)shared_memory;
  const int t = threadIdx.x, b = blockIdx.x;
{body}
}}
#undef THREADS
"""


def call(name, *arguments):
    if status := getattr(cuda, name)(*arguments):
        text = c_char_p()
        cuda.cuGetErrorString(status, byref(text))
        raise RuntimeError(text.value.decode())


def made(name, *arguments):
    """What a call gives through its first argument."""
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def kernel(body, threads):
    program, size = c_void_p(), c_size_t()
    source = FRAME.format(body=body, threads=threads).encode()
    nvrtc.nvrtcCreateProgram(byref(program), source, None, 0, None, None)
    nvrtc.nvrtcCompileProgram(program, 1, (c_char_p * 1)(b"--gpu-architecture=sm_90"))
    nvrtc.nvrtcGetCUBINSize(program, byref(size))
    image = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, image)
    return made("cuModuleGetFunction", made("cuModuleLoadData", image), b"k0")


def download(buffer, count, stream):
    words = np.empty(count, "int32")
    call("cuMemcpyDtoHAsync_v2", c_void_p(words.ctypes.data), buffer, c_size_t(4 * count), stream)
    return words


def run(body, blocks=1, threads=64, shared=256, cooperative=False, words=256, zeroed=True):
    """The body has the buffer `x`, the shared `s`, and the numbers `t` and `b`. Gives `x`."""
    stream, x = made("cuStreamCreate", 1), made("cuMemAlloc_v2", c_size_t(4 * words))
    if zeroed:
        call("cuMemsetD8Async", x, 0, c_size_t(4 * words), stream)
    parameters = (c_void_p * 1)(ctypes.addressof(x))
    launch = kernel(body, threads), blocks, 1, 1, threads, 1, 1, shared, stream, parameters
    call("cuLaunchCooperativeKernel" if cooperative else "cuLaunchKernel", *launch, None)
    return download(x, words, stream)


def open_card():
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRelease_v2", 0)
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
