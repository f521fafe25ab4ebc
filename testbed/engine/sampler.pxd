cimport cython

from testbed.engine.port cimport Port

ctypedef long long[::1] Row


@cython.locals(sent=Row, paused=Row, peaks=Row, number=Py_ssize_t, port=Port)
cpdef tuple sample_ports(list ports)
