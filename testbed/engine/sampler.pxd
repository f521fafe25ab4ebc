cimport cython

from testbed.engine.port cimport Port

ctypedef long long[::1] Wide
ctypedef unsigned int[::1] Narrow


@cython.final
cdef class PortSampler:
    cdef list _ports, _rows

    @cython.locals(sent=Wide, paused=Wide, peaks=Wide, number=Py_ssize_t, port=Port)
    cpdef tuple read(self)  # flatten


@cython.locals(into=Narrow, others=Narrow, number=Py_ssize_t)
cpdef object larger(object one, object other)
@cython.locals(wide=Wide, narrow=Narrow, number=Py_ssize_t)
cdef object _packed(object row)
