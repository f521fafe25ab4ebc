"""Asks Linux for huge pages for Python's objects, of which a large fabric overflows the TLB."""

from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE
from posix.mman cimport madvise, mmap, munmap

cdef extern from "Python.h":
    """
    #ifndef MADV_HUGEPAGE
    #define MADV_HUGEPAGE MADV_NORMAL
    #endif
    """
    int MADV_HUGEPAGE
    ctypedef struct PyObjectArenaAllocator:
        void *ctx
        void *(*alloc)(void *ctx, size_t size) noexcept
    void PyObject_GetArenaAllocator(PyObjectArenaAllocator *allocator)
    void PyObject_SetArenaAllocator(PyObjectArenaAllocator *allocator)

cdef enum:
    ARENA = 1 << 20  # what Python asks for, and gives back with munmap
    HUGE_PAGE = 2 * ARENA

cdef PyObjectArenaAllocator _usual
cdef char *_second_half = NULL


def use_huge_pages():
    cdef PyObjectArenaAllocator allocator
    if not _usual.alloc:
        PyObject_GetArenaAllocator(&_usual)
        allocator = _usual
        allocator.alloc = _allocate
        PyObject_SetArenaAllocator(&allocator)


cdef void *_allocate(void *context, size_t size) noexcept:
    global _second_half
    cdef char *page = _second_half
    if size != ARENA:
        return _usual.alloc(context, size)
    if page:
        _second_half = NULL
        return page
    cdef int private = MAP_PRIVATE | MAP_ANONYMOUS
    cdef char *span = <char *>mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE, private, -1, 0)
    if span == MAP_FAILED:
        return NULL
    cdef size_t before = (HUGE_PAGE - <size_t>span) & (HUGE_PAGE - 1)
    page = span + before
    munmap(span, before)
    munmap(page + HUGE_PAGE, HUGE_PAGE - before)
    madvise(page, HUGE_PAGE, MADV_HUGEPAGE)
    _second_half = page + ARENA
    return page
