/* Sleeps, and waits with a timeout.
 *
 * A wait is made in the kernel with a timeout that never comes. If its virtual time runs out, the
 * simulator sends a signal, whose handler moves the timeout into the past. */
#include "shim.h"
#include <linux/futex.h>
#include <mqueue.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <threads.h>

#define FAR_S 4000000000
#define EPOLL_PWAIT2 441 /* These system calls are missing from older headers. */
#define FUTEX_WAITV 449

/* A futex sleeps for some microseconds even when its timeout has passed, and the simulator would
 * take that for a wait. glibc does not enter the kernel with a negative time, so its locks get one. */
static THREAD_LOCAL struct timespec limit, lock_limit;

void on_timeout(void) { limit.tv_sec = 0, lock_limit.tv_sec = -1; }

static void arm(u64 deadline)
{
	catch_up(); /* A park after this would cancel the timeout. */
	limit = lock_limit = (struct timespec){FAR_S, 0};
	if (deadline <= now()) on_timeout();
	if (limit.tv_sec && deadline != FOREVER) tell(TIMEOUT, 0, deadline, NULL, 0);
}

static void disarm(u64 deadline)
{
	if (limit.tv_sec && deadline != FOREVER) tell(TIMEOUT, 0, FOREVER, NULL, 0);
	note_progress();
}

static u64 after(u64 span) { return span == FOREVER ? FOREVER : now() + span; }
static u64 milliseconds(int count) { return count < 0 ? FOREVER : MIN(count, 1000000000) * MS; }

/* Makes a call that takes `limit`, and makes it again if our own signal cut it short. */
#define UNTIL(when, call) ({ \
	u64 deadline_ = (when); \
	long result_; \
	bool is_poll_ = deadline_ <= now(); \
	arm(deadline_); \
	do { own_signal = false; result_ = (call); } while (result_ == -1 && errno == EINTR && own_signal); \
	if (!is_poll_) disarm(deadline_); \
	else if (result_ > 0 && result_ != ETIMEDOUT) note_progress(); \
	else found_nothing(WATCHES_FILES); \
	result_; })

/* Sleeps */

static int sleep_until(u64 deadline, struct timespec *left)
{
	int type;
	bool whole = true;
	if (deadline <= now()) found_nothing(0);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
	while (whole && now() < deadline) whole = park(SLEEP, PROGRESSED, deadline), note_progress();
	pthread_setcanceltype(type, NULL);
	if (now() >= deadline) return 0;
	if (left) *left = as_timespec(deadline - now());
	errno = EINTR;
	return -1;
}

int nanosleep(const struct timespec *span, struct timespec *left)
{
	if (span->tv_sec < 0 || span->tv_nsec < 0 || span->tv_nsec > 999999999) return errno = EINVAL, -1;
	return sleep_until(after(span_of(span)), left);
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
	if (is_cpu_clock(clock)) doubt("a sleep on a CPU clock");
	int result = flags & TIMER_ABSTIME ? sleep_until(deadline_of(time), NULL) : nanosleep(time, left);
	return result ? errno : 0;
}

unsigned sleep(unsigned seconds)
{
	struct timespec span = {seconds, 0};
	return nanosleep(&span, &span) ? span.tv_sec : 0;
}

int usleep(useconds_t count) { return sleep_until(after(count * US), NULL); }
int thrd_sleep(const struct timespec *span, struct timespec *left) { return nanosleep(span, left); }
int sched_yield(void) { found_nothing(0); return 0; }
void thrd_yield(void) { found_nothing(0); }

/* Descriptors */

#define LIMIT_MS (limit.tv_sec ? -1 : 0)

static int poll_for(struct pollfd *fds, nfds_t count, u64 span, const sigset_t *mask)
{
	sigset_t copy;
	if (!span && !mask && !QUIET(poll, fds, count, 0)) return found_nothing(WATCHES_FILES), 0;
	return UNTIL(after(span), REAL(ppoll)(fds, count, LIMIT_MS ? NULL : &limit, without_ours(mask, &copy)));
}

bool wait_readable(int fd, u64 span) { return poll_for(&(struct pollfd){fd, POLLIN, 0}, 1, span, NULL) > 0; }
int poll(struct pollfd *fds, nfds_t count, int ms) { return poll_for(fds, count, milliseconds(ms), NULL); }
int __poll_chk(struct pollfd *fds, nfds_t count, int ms, size_t room) { return poll(fds, count, ms); }

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *span, const sigset_t *mask)
{
	return poll_for(fds, count, span_of(span), mask);
}

int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *span, const sigset_t *mask, size_t room)
{
	return ppoll(fds, count, span, mask);
}

static int epoll_for(int fd, struct epoll_event *events, int most, u64 span, const sigset_t *mask)
{
	sigset_t copy;
	if (!span && !mask && !QUIET(poll, &((struct pollfd){fd, POLLIN, 0}), 1, 0))
		return found_nothing(WATCHES_FILES), 0;
	return UNTIL(after(span), REAL(epoll_pwait)(fd, events, most, LIMIT_MS, without_ours(mask, &copy)));
}

int epoll_wait(int fd, struct epoll_event *events, int most, int ms)
{
	return epoll_for(fd, events, most, milliseconds(ms), NULL);
}

int epoll_pwait(int fd, struct epoll_event *events, int most, int ms, const sigset_t *mask)
{
	return epoll_for(fd, events, most, milliseconds(ms), mask);
}

int epoll_pwait2(int fd, struct epoll_event *events, int most, const struct timespec *span, const sigset_t *mask)
{
	return epoll_for(fd, events, most, span_of(span), mask);
}

int pselect(int count, fd_set *in, fd_set *out, fd_set *urgent, const struct timespec *span, const sigset_t *mask)
{
	sigset_t copy;
	return UNTIL(after(span_of(span)),
		     REAL(pselect)(count, in, out, urgent, LIMIT_MS ? NULL : &limit, without_ours(mask, &copy)));
}

int select(int count, fd_set *in, fd_set *out, fd_set *urgent, struct timeval *left)
{
	if (!left) return pselect(count, in, out, urgent, NULL, NULL);
	struct timespec span = {left->tv_sec, left->tv_usec * 1000};
	u64 deadline = after(span_of(&span));
	int ready = pselect(count, in, out, urgent, &span, NULL);
	u64 rest = deadline - MIN(deadline, now());
	*left = (struct timeval){rest / SEC, rest % SEC / US};
	return ready;
}

/* Locks, threads and signals. glibc reads the time again after a signal. */

#define TIMED(type, f, parameters, ...) \
	type f parameters { return UNTIL(deadline_of(time), REAL(f)(__VA_ARGS__)); }
#define TIME const struct timespec *time
TIMED(int, pthread_cond_timedwait, (pthread_cond_t *c, pthread_mutex_t *m, TIME), c, m, &lock_limit)
TIMED(int, pthread_cond_clockwait, (pthread_cond_t *c, pthread_mutex_t *m, clockid_t k, TIME), c, m, k, &lock_limit)
TIMED(int, pthread_mutex_timedlock, (pthread_mutex_t *m, TIME), m, &lock_limit)
TIMED(int, pthread_mutex_clocklock, (pthread_mutex_t *m, clockid_t k, TIME), m, k, &lock_limit)
TIMED(int, pthread_rwlock_timedrdlock, (pthread_rwlock_t *l, TIME), l, &lock_limit)
TIMED(int, pthread_rwlock_timedwrlock, (pthread_rwlock_t *l, TIME), l, &lock_limit)
TIMED(int, pthread_rwlock_clockrdlock, (pthread_rwlock_t *l, clockid_t k, TIME), l, k, &lock_limit)
TIMED(int, pthread_rwlock_clockwrlock, (pthread_rwlock_t *l, clockid_t k, TIME), l, k, &lock_limit)
TIMED(int, pthread_timedjoin_np, (pthread_t t, void **result, TIME), t, result, &lock_limit)
TIMED(int, pthread_clockjoin_np, (pthread_t t, void **result, clockid_t k, TIME), t, result, k, &lock_limit)
TIMED(int, sem_timedwait, (sem_t *s, TIME), s, &lock_limit)
TIMED(int, sem_clockwait, (sem_t *s, clockid_t k, TIME), s, k, &lock_limit)
TIMED(int, cnd_timedwait, (cnd_t *c, mtx_t *m, TIME), c, m, &lock_limit)
TIMED(int, mtx_timedlock, (mtx_t *m, TIME), m, &lock_limit)
TIMED(int, mq_timedsend, (mqd_t q, const char *m, size_t n, unsigned p, TIME), q, m, n, p, &limit)
TIMED(ssize_t, mq_timedreceive, (mqd_t q, char *m, size_t n, unsigned *p, TIME), q, m, n, p, &limit)

int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *span)
{
	sigset_t copy;
	return UNTIL(after(span_of(span)), REAL(sigtimedwait)(without_ours(set, &copy), info, span ? &limit : NULL));
}

static bool keeps_real_time(long number, const long *arguments)
{
	switch (number) {
	case SYS_gettimeofday: case SYS_time: case SYS_times: case SYS_clock_nanosleep: case SYS_alarm:
	case SYS_setitimer: case SYS_timer_settime: case SYS_timerfd_settime: case SYS_io_uring_setup:
	case SYS_getrusage: case SYS_adjtimex: case SYS_clock_adjtime:
		return true;
	case SYS_wait4: return arguments[3];
	case SYS_waitid: return arguments[4];
	case SYS_poll: return (int)arguments[2] > 0;
	case SYS_epoll_wait: case SYS_epoll_pwait: return (int)arguments[3] > 0;
	case SYS_ppoll: case SYS_rt_sigtimedwait: return arguments[2];
	case SYS_semtimedop: case EPOLL_PWAIT2: case FUTEX_WAITV: return arguments[3];
	case SYS_select: case SYS_pselect6: case SYS_recvmmsg: case SYS_mq_timedsend: case SYS_mq_timedreceive:
	case SYS_io_getevents: case SYS_io_pgetevents:
		return arguments[4];
	}
	return false;
}

static long futex_wait(const long *a)
{
	if (limit.tv_sec) return REAL(syscall)(SYS_futex, a[0], a[1], a[2], &limit, a[4], a[5]);
	errno = *(volatile uint32_t *)a[0] == (uint32_t)a[2] ? ETIMEDOUT : EAGAIN;
	return -1;
}

/* C++ and Rust wait on futexes through this. */
long syscall(long number, ...)
{
	long a[6];
	va_list given;
	va_start(given, number);
	for (int i = 0; i < 6; i++) a[i] = va_arg(given, long);
	va_end(given);
	int futex_op = number == SYS_futex && a[3] ? a[1] & FUTEX_CMD_MASK : -1;
	if (futex_op == FUTEX_WAIT || futex_op == FUTEX_WAIT_BITSET)
		return UNTIL(futex_op == FUTEX_WAIT ? after(span_of((void *)a[3])) : deadline_of((void *)a[3]), futex_wait(a));
	switch (number) {
	case SYS_clock_gettime: return clock_gettime(a[0], (void *)a[1]);
	case SYS_nanosleep: return nanosleep((void *)a[0], (void *)a[1]);
	case SYS_sched_yield: return sched_yield();
	}
	if (keeps_real_time(number, a)) doubt("a raw system call for a clock, a timeout or io_uring");
	return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
