"""Reads and writes a program's memory, without the cost of ctypes. dma.py has the descriptions."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.errno cimport EFAULT, errno
from posix.uio cimport iovec

ctypedef ssize_t (*Call)(
    int, const iovec *, unsigned long, const iovec *, unsigned long, unsigned long
) noexcept

cdef extern from "sys/uio.h":
    const Call process_vm_readv, process_vm_writev

cdef enum:
    MOST_SPANS = 32  # abi.MOST_SGES


cpdef bytearray read(int pid, spans, size_t offset, Py_ssize_t size):
    data = PyByteArray_FromStringAndSize(NULL, size)
    _transfer(process_vm_readv, pid, spans, offset, data)
    return data


cpdef write(int pid, spans, size_t offset, bytearray data):
    _transfer(process_vm_writev, pid, spans, offset, data)


cdef _transfer(Call call, int pid, spans, size_t offset, bytearray data):
    cdef iovec[MOST_SPANS] remote
    cdef iovec local = iovec(PyByteArray_AS_STRING(data), len(data))
    cdef size_t address, length, count = 0, left = len(data)
    if not data:
        return
    for address, length in spans:
        if offset < length and left and count < MOST_SPANS:
            remote[count] = iovec(<void *>(address + offset), min(length - offset, left))
            left -= remote[count].iov_len
            count += 1
        offset -= min(offset, length)
    moved = call(pid, &local, 1, remote, count, 0)
    if moved != len(data):
        raise OSError(errno if moved < 0 else EFAULT, "a transfer failed")
