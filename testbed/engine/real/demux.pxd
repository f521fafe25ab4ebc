cimport cython
from libc.stdint cimport int64_t

from testbed.engine.frames cimport signature_of
from testbed.engine.real.stream cimport Stream
from testbed.engine.real.watch cimport Timebase

cdef int64_t UNTAGGED
cdef int _TAGGED_HEADER


@cython.final
cdef class Demux:
    cdef Timebase _timebase
    cdef object _look_up
    cdef dict _known

    @cython.locals(at_ns=int64_t, at=int64_t, pcp=int, frame=bytes, stream=Stream)
    cpdef void take(self, sightings)
