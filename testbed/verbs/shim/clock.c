/* Virtual time as a thread sees it, and the clocks of glibc. */
#include "shim.h"
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/timeb.h>
#include <sys/timex.h>

#define DATE_S 1700000000 /* what the calendar's clocks read at time 0 */
#define LONGEST_S 1000000
#define READ_COST (5 * NS)
#define LEAST_LEAD (250 * NS) /* that a thread's clock may have over the shared one */
#define DOORBELL_SLACK (100 * NS)
/* So many polls in a row that find nothing are a wait. One that reads the clock is known sooner. */
#define EMPTY_POLLS 1024
#define EMPTY_TIMED_POLLS 128
#define POLLS_A_LAP 16
#define TRUSTED_WAITS 8

static THREAD_LOCAL u64 local_now, last_progress, rang_at = FOREVER;
/* How long the present wait had lasted when a park last ran out, and the same for the last wait
 * that ended in a doorbell just then. Such a thread paces itself by the clock. */
static THREAD_LOCAL u64 ran_out_after, pace;
static THREAD_LOCAL u64 usual_wait; /* of the last poll that the device ended */
static THREAD_LOCAL uint32_t empty_polls, poll_flags;
/* Waits in a row in which the thread polled for as long as we let it, in a loop that counted nothing. */
static THREAD_LOCAL uint32_t plain_waits;
static THREAD_LOCAL u64 longest_plain_wait, lap_state;
static THREAD_LOCAL const void *lap_caller;
static THREAD_LOCAL bool is_plain;
static THREAD_LOCAL bool has_read_clock, has_just_polled;

u64 shared_now(void)
{
	start_up();
	return MIN(page->now - page->groups[group].lag, page->groups[group].limit);
}

/* A thread's clock may be a little ahead of the shared one. */
u64 now(void)
{
	u64 shared = shared_now();
	if (shared > local_now && !in_shim) last_progress = shared; /* It has slept in the kernel. */
	return local_now = MAX(local_now, shared);
}

static void synchronize(void)
{
	rang_at = FOREVER;
	if (!in_shim) park(SLEEP, poll_flags & PROGRESSED, local_now);
	poll_flags &= ~PROGRESSED;
}

/* Lets the others catch up, before the thread does something that they can see. */
void catch_up(void) { if (now() > shared_now() + LEAST_LEAD) synchronize(); }

void note_progress(void)
{
	last_progress = now();
	if (empty_polls >= POLLS_A_LAP) plain_waits = 0;
	empty_polls = ran_out_after = is_plain = 0;
	has_read_clock = has_just_polled = false;
	poll_flags = PROGRESSED;
}

void note_doorbell(void)
{
	if (ran_out_after) pace = ran_out_after;
	note_progress();
	if (rang_at < shared_now() || rang_at == FOREVER) rang_at = local_now;
}

static bool is_trusted(void) { return is_plain && !has_read_clock && plain_waits == TRUSTED_WAITS; }

/* Parks the thread until something happens, or the loop may have another reason to end. */
void idle(void)
{
	now();
	u64 waited = local_now - last_progress, step = CLAMP(MAX(7 * waited, 2 * usual_wait), 20 * US, 10 * MS);
	bool is_timed = has_read_clock;
	if (waited > pace + pace / 8) pace = 0;
	if (is_timed) step = CLAMP(waited / 8, US, MAX(MS, waited / 64));
	if (is_timed && pace && waited + step > pace - pace / 8) step = MAX(pace / 256, 20 * NS);
	if (is_trusted()) step = CLAMP(2 * longest_plain_wait, step, 10 * MS);
	u64 until = local_now + step;
	uint32_t flags = poll_flags;
	empty_polls = poll_flags = has_read_clock = 0;
	rang_at = FOREVER;
	if (!in_shim) park(POLL, flags, until);
	use_cpu(local_now - (until - step));
	usual_wait = local_now < until ? local_now - last_progress : 0;
	longest_plain_wait = MAX(plain_waits ? longest_plain_wait : 0, usual_wait);
	plain_waits = is_plain && !is_timed ? MIN(plain_waits + (local_now < until), TRUSTED_WAITS) : 0;
	is_plain = false;
	ran_out_after = is_timed && local_now >= until ? waited + step : 0;
}

void found_nothing(uint32_t flags)
{
	poll_flags |= flags;
	has_just_polled = true;
	empty_polls += flags & WATCHES_FILES ? 16 : 1; /* A system call takes longer. */
	if (empty_polls >= (has_read_clock ? EMPTY_TIMED_POLLS : EMPTY_POLLS)) idle();
}

bool ends_lap(void) { return empty_polls == POLLS_A_LAP || empty_polls == 2 * POLLS_A_LAP; }

/* Spares a thread the first empty polls of a wait, once its loop has shown that they lead to nothing. */
void note_lap(const void *caller, u64 state)
{
	if (caller != lap_caller) plain_waits = 0;
	is_plain = empty_polls > POLLS_A_LAP && state == lap_state;
	lap_caller = caller;
	lap_state = state;
	if (is_trusted() && local_now == last_progress) empty_polls = EMPTY_POLLS;
}

/* A reading takes time, or a loop that waits on the clock would never end. Long loops speed up. */
u64 read_clock(void)
{
	now();
	u64 waited = local_now - last_progress;
	has_read_clock = true;
	if (has_just_polled) { /* Time passes when the polling parks. */
		has_just_polled = false;
		return local_now;
	}
	u64 cost = empty_polls ? READ_COST : CLAMP(waited / 4096, READ_COST, US);
	local_now += cost;
	use_cpu(cost);
	u64 ahead = local_now - shared_now();
	if (empty_polls > 8 && ahead > DOORBELL_SLACK) idle();
	else if (ahead > MAX(waited / 8, LEAST_LEAD)) synchronize();
	else if (rang_at != FOREVER && local_now > rang_at + DOORBELL_SLACK) synchronize();
	return now();
}

u64 span_of(const struct timespec *span)
{
	if (!span) return FOREVER;
	return span->tv_sec < 0 ? 0 : MIN(span->tv_sec, LONGEST_S) * SEC + span->tv_nsec * NS;
}

/* The two kinds of clock read so differently that a time shows which it is on. */
u64 deadline_of(const struct timespec *time)
{
	if (!time) return FOREVER;
	time_t origin = time->tv_sec > DATE_S / 2 ? DATE_S : UPTIME_S;
	return span_of(&(struct timespec){time->tv_sec - origin, time->tv_nsec});
}

struct timespec as_timespec(u64 span) { return (struct timespec){span / SEC, span % SEC / NS}; }

int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (is_cpu_clock(clock)) return *time = as_timespec(read_cpu_clock(clock)), 0;
	bool is_date = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI ||
		       clock == CLOCK_REALTIME_ALARM;
	*time = as_timespec(read_clock());
	time->tv_sec += is_date ? DATE_S : UPTIME_S;
	return 0;
}

int gettimeofday(struct timeval *time, void *zone)
{
	u64 t = read_clock();
	struct timeval *volatile wanted = time; /* The header says that it is never null. */
	if (wanted) *wanted = (struct timeval){DATE_S + t / SEC, t % SEC / US};
	if (zone) memset(zone, 0, sizeof(struct timezone));
	return 0;
}

time_t time(time_t *copy)
{
	time_t seconds = DATE_S + read_clock() / SEC;
	if (copy) *copy = seconds;
	return seconds;
}

int timespec_get(struct timespec *time, int base)
{
	return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, time) ? base : 0;
}

int ftime(struct timeb *time)
{
	u64 t = read_clock();
	*time = (struct timeb){.time = DATE_S + t / SEC, .millitm = t % SEC / MS};
	return 0;
}

int sysinfo(struct sysinfo *info)
{
	if (REAL(sysinfo)(info)) return -1;
	info->uptime = UPTIME_S + now() / SEC;
	return 0;
}

int clock_adjtime(clockid_t clock, struct timex *state)
{
	int result = REAL(clock_adjtime)(clock, state);
	if (result < 0) return result;
	state->status &= ~STA_NANO;
	gettimeofday(&state->time, NULL);
	return result;
}

int adjtimex(struct timex *state) { return clock_adjtime(CLOCK_REALTIME, state); }
int ntp_adjtime(struct timex *state) { return adjtimex(state); }

/* The header gives ntp_gettime this name. */
int ntp_gettimex(struct ntptimeval *reading)
{
	int result = REAL(ntp_gettimex)(reading);
	gettimeofday(&reading->time, NULL);
	return result;
}
