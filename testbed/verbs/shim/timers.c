/* Alarms, POSIX timers and timerfd, which the simulator keeps. Others make the run untrusted. */
#include "shim.h"
#include <aio.h>
#include <sys/sem.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#define SIGNAL_TIMERS 0 /* in place of a file's id */
#define MOST_TIMERS 1024

/* A process's signal timers are told apart by number, with 0 for the alarm. */
struct signal_timer { u64 number, signal, value; };
static const struct signal_timer alarm_timer = {0, SIGALRM, 0};
static struct signal_timer posix_timers[MOST_TIMERS]; /* by Linux's id */

/* Reads a timer, and sets it unless `value` is null. */
static int exchange(uint32_t id, struct signal_timer timer, const struct itimerspec *value, bool absolute, struct itimerspec *old)
{
	u64 before[2] = {0, 0}; /* when it is due, or 0, and its interval */
	struct { u64 *before, sets, due, interval; struct signal_timer timer; } command = {before, value != NULL, 0, 0, timer};
	if (value && span_of(&value->it_value)) {
		command.due = absolute ? MAX(deadline_of(&value->it_value), 1) : now() + span_of(&value->it_value);
		command.interval = span_of(&value->it_interval);
	}
	ask(COMMAND, id, 0, &command, sizeof command, NULL);
	u64 left = before[0] ? MAX(before[0], now() + US) - now() : 0;
	if (old) *old = (struct itimerspec){as_timespec(before[1]), as_timespec(left)};
	return 0;
}

int timerfd_create(int clock, int flags) { return open_file(TIMERFD, 0, flags); }

int timerfd_settime(int fd, int flags, const struct itimerspec *value, struct itimerspec *old)
{
	uint32_t id = file_id(fd, TIMERFD);
	if (!id) return doubt("a timerfd that was copied or inherited"), errno = EINVAL, -1;
	return exchange(id, (struct signal_timer){0}, value, flags & TFD_TIMER_ABSTIME, old);
}

int timerfd_gettime(int fd, struct itimerspec *value) { return timerfd_settime(fd, 0, (void *volatile){NULL}, value); }

int setitimer(__itimer_which_t which, const struct itimerval *value, struct itimerval *old)
{
	if (which != ITIMER_REAL) {
		if (value && timerisset(&value->it_value)) doubt("setitimer on a CPU clock");
		return REAL(setitimer)(which, value, old);
	}
	struct itimerspec wanted, before;
	if (value) {
		TIMEVAL_TO_TIMESPEC(&value->it_value, &wanted.it_value);
		TIMEVAL_TO_TIMESPEC(&value->it_interval, &wanted.it_interval);
	}
	exchange(SIGNAL_TIMERS, alarm_timer, value ? &wanted : NULL, false, &before);
	if (old) {
		TIMESPEC_TO_TIMEVAL(&old->it_value, &before.it_value);
		TIMESPEC_TO_TIMEVAL(&old->it_interval, &before.it_interval);
	}
	return 0;
}

int getitimer(__itimer_which_t which, struct itimerval *value)
{
	return which == ITIMER_REAL ? setitimer(which, NULL, value) : REAL(getitimer)(which, value);
}

static u64 set_alarm(u64 first, u64 interval)
{
	struct itimerspec before;
	exchange(SIGNAL_TIMERS, alarm_timer, &(struct itimerspec){as_timespec(interval), as_timespec(first)}, false, &before);
	return span_of(&before.it_value);
}

unsigned alarm(unsigned seconds) { return howmany(set_alarm(span_of(&(struct timespec){seconds, 0}), 0), SEC); }
useconds_t ualarm(useconds_t first, useconds_t interval) { return set_alarm(first * US, interval * US) / US; }

static struct signal_timer *virtual_timer(timer_t timer)
{
	return (u64)timer < MOST_TIMERS && posix_timers[(u64)timer].number ? &posix_timers[(u64)timer] : NULL;
}

/* Linux's own timer is made for its id and its checks, and is never set. */
int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
	if (REAL(timer_create)(clock, event, timer)) return -1;
	if (is_cpu_clock(clock)) doubt("a POSIX timer on a CPU clock");
	u64 id = (u64)*timer;
	if (id >= MOST_TIMERS) return 0;
	posix_timers[id] = (struct signal_timer){id + 1, SIGALRM, id};
	if (event) {
		posix_timers[id].signal = event->sigev_notify == SIGEV_NONE ? 0 : event->sigev_signo;
		posix_timers[id].value = (u64)event->sigev_value.sival_ptr;
		if (event->sigev_notify > SIGEV_NONE || posix_timers[id].signal == SIGURG) posix_timers[id].number = 0;
	}
	return 0;
}

int timer_settime(timer_t timer, int flags, const struct itimerspec *value, struct itimerspec *old)
{
	if (virtual_timer(timer)) return exchange(SIGNAL_TIMERS, *virtual_timer(timer), value, flags & TIMER_ABSTIME, old);
	if (span_of(&value->it_value)) doubt("a POSIX timer that notifies a thread");
	return REAL(timer_settime)(timer, flags, value, old);
}

int timer_gettime(timer_t timer, struct itimerspec *value)
{
	return virtual_timer(timer) ? exchange(SIGNAL_TIMERS, *virtual_timer(timer), NULL, false, value) : REAL(timer_gettime)(timer, value);
}

int timer_delete(timer_t timer)
{
	if (virtual_timer(timer)) {
		exchange(SIGNAL_TIMERS, *virtual_timer(timer), &(struct itimerspec){0}, false, NULL);
		virtual_timer(timer)->number = 0;
	}
	return REAL(timer_delete)(timer);
}

int semtimedop(int id, struct sembuf *operations, size_t count, const struct timespec *span)
{
	if (span) doubt("semtimedop");
	return REAL(semtimedop)(id, operations, count, span);
}

int aio_suspend(const struct aiocb *const list[], int count, const struct timespec *span)
{
	if (span) doubt("aio_suspend");
	return REAL(aio_suspend)(list, count, span);
}

int aio_suspend64(const struct aiocb64 *const list[], int count, const struct timespec *span)
{
	return aio_suspend((const struct aiocb *const *)list, count, span);
}
