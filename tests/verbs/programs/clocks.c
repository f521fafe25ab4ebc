/* Waits in one of many ways, and prints the virtual time that each took: clocks CASE */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define CASE(name) if (!strcmp(argv[1], name))
/* Each of these should take 100 ms, or SECONDS times that. */
#define TIMES(name, ...) { double start = now_ms(); __VA_ARGS__; printf("%s %.3f\n", name, now_ms() - start); }
#define READS(name, in_ms) { double before = in_ms; usleep(100000); printf("%s %.3f\n", name, in_ms - before); }

static const struct timespec span = {0, 100000000};
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, taken = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static volatile int flag;

static double on(clockid_t clock) { struct timespec t; clock_gettime(clock, &t); return t.tv_sec % 1000 * 1e3 + t.tv_nsec / 1e6; }
static double now_ms(void) { return on(CLOCK_MONOTONIC); }
static double ms_of(struct rusage u) { return (u.ru_utime.tv_sec + u.ru_stime.tv_sec) * 1e3 + (u.ru_utime.tv_usec + u.ru_stime.tv_usec) / 1e3; }
static double used_ms(int who) { struct rusage u; getrusage(who, &u); return ms_of(u); }
static double day_ms(void) { struct timeval t; gettimeofday(&t, NULL); return t.tv_sec % 1000 * 1e3 + t.tv_usec / 1e3; }
static double ntp_ms(void) { struct ntptimeval t; ntp_gettime(&t); return t.time.tv_sec % 1000 * 1e3 + t.time.tv_usec / 1e3; }
static double adjusted_ms(void) { struct timex t = {0}; adjtimex(&t); return t.time.tv_sec % 1000 * 1e3 + t.time.tv_usec / 1e3; }
static long uptime_s(void) { struct sysinfo info; sysinfo(&info); return info.uptime; }

static struct timespec *in(clockid_t clock, int ms)
{
	static struct timespec t;
	clock_gettime(clock, &t);
	t.tv_nsec += ms * 1000000L;
	t.tv_sec += t.tv_nsec / 1000000000;
	t.tv_nsec %= 1000000000;
	return &t;
}

static void *signal_later(void *unused) { usleep(100000); flag = 1; pthread_cond_signal(&condition); return NULL; }
static void *sleep_for_ever(void *unused) { pthread_mutex_lock(&taken); for (;;) sleep(1000); }
/* Uses the CPU for 30 ms in two ways, beside sleeping and computing. */
static void *work(void *unused)
{
	for (volatile long i = 0; i < 30000000; i++) {}
	usleep(100000);
	double start = now_ms();
	while (now_ms() < start + 10) sched_yield();
	while (now_ms() < start + 30.01) {}
	return NULL;
}

static void on_alarm(int number) {}

int main(int argc, char **argv)
{
	pthread_t thread;
	CASE("waits") {
		int pair[2], word = 0;
		char byte[8];
		sem_t semaphore;
		sigset_t none;
		struct epoll_event event;
		sem_init(&semaphore, 0, 0);
		sigemptyset(&none);
		socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
		setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 100000}, sizeof(struct timeval));
		signal(SIGALRM, on_alarm);
		pthread_create(&thread, NULL, sleep_for_ever, NULL);
		pthread_mutex_lock(&mutex);
		TIMES("nanosleep", nanosleep(&span, NULL))
		TIMES("clock_nanosleep", clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, in(CLOCK_REALTIME, 100), NULL))
		TIMES("thrd_sleep", thrd_sleep(&span, NULL))
		TIMES("poll", poll(&(struct pollfd){pair[0], POLLIN, 0}, 1, 100))
		TIMES("ppoll", ppoll(NULL, 0, &span, &none))
		TIMES("select", select(0, NULL, NULL, NULL, &(struct timeval){0, 100000}))
		TIMES("epoll_wait", epoll_wait(epoll_create1(0), &event, 1, 100))
		TIMES("cond", pthread_cond_timedwait(&condition, &mutex, in(CLOCK_REALTIME, 100)))
		TIMES("mutex", pthread_mutex_clocklock(&taken, CLOCK_MONOTONIC, in(CLOCK_MONOTONIC, 100)))
		TIMES("semaphore", sem_timedwait(&semaphore, in(CLOCK_REALTIME, 100)))
		TIMES("join", pthread_timedjoin_np(thread, NULL, in(CLOCK_REALTIME, 100)))
		TIMES("sigtimedwait", sigtimedwait(&none, NULL, &span))
		TIMES("futex", syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &span))
		TIMES("SO_RCVTIMEO", recv(pair[0], byte, 1, 0))
		TIMES("readv", word = readv(pair[0], &(struct iovec){byte, 1}, 1))
		TIMES("recvmmsg", recvmmsg(pair[0], &(struct mmsghdr){0}, 1, 0, NULL))
		TIMES("setitimer", setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 100000}}, NULL); sleep(5))
		TIMES("timerfd", int fd = timerfd_create(CLOCK_MONOTONIC, 0);
		      timerfd_settime(fd, 0, &(struct itimerspec){{0, 50000000}, {0, 50000000}}, NULL);
		      word = read(fd, byte, 8) + read(fd, byte, 8); close(fd))
		TIMES("cancel", usleep(100000); pthread_cancel(thread); pthread_join(thread, NULL))
		TIMES("woken", pthread_create(&thread, NULL, signal_later, NULL);
		      pthread_cond_timedwait(&condition, &mutex, in(CLOCK_REALTIME, 900)))
		TIMES("spin", flag = 0; pthread_create(&thread, NULL, signal_later, NULL); while (!flag) {})
		TIMES("busy", double end = now_ms() + 100; while (now_ms() < end) {})
		TIMES("ahead", double end = now_ms() + 50; while (now_ms() < end) {} poll(NULL, 0, 50))
		TIMES("timeout", word = system("timeout 0.1 sleep 5"))
		TIMES("child", if (!fork()) execlp("sleep", "sleep", "0.1", NULL); wait(NULL))
		TIMES("system", word = system("sleep 0.1"))
		TIMES("computing", for (volatile long i = 0; i < 30000000; i++) {} usleep(100000))
		READS("gettimeofday", day_ms())
		READS("coarse", on(CLOCK_MONOTONIC_COARSE))
		READS("times", times(NULL) * 10.0)
		READS("rdtsc", __rdtsc() / 1e6)
		READS("ntp_gettime", ntp_ms())
		READS("adjtimex", adjusted_ms())
		long before = uptime_s();
		sleep(100);
		printf("sysinfo %ld\n", uptime_s() - before);
	}
	CASE("affinity") for (int round = 0; round < 2; round++) {
		cpu_set_t cpus;
		sched_getaffinity(0, sizeof cpus, &cpus);
		printf("%d\n", CPU_COUNT(&cpus));
		for (int turn = 0; turn < 100; turn++) usleep(1);
	}
	CASE("work") work(NULL);
	CASE("cpu") {
		struct rusage waited;
		struct tms ticks;
		work(NULL);
		pthread_create(&thread, NULL, work, NULL);
		pthread_join(thread, NULL);
		if (!fork()) return work(NULL), system("./clocks work");
		sleep(1);
		printf("unwaited %.0f\n", used_ms(RUSAGE_CHILDREN));
		wait4(-1, NULL, 0, &waited);
		if (system("./clocks work")) return 1;
		times(&ticks);
		printf("thread %.0f %.0f\n", on(CLOCK_THREAD_CPUTIME_ID), used_ms(RUSAGE_THREAD));
		printf("process %.0f %.0f %.0f %ld\n", on(CLOCK_PROCESS_CPUTIME_ID), used_ms(RUSAGE_SELF), clock() / 1e3, 10 * ticks.tms_utime);
		printf("child %.0f\n", ms_of(waited));
		printf("children %.0f %ld\n", used_ms(RUSAGE_CHILDREN), 10 * ticks.tms_cutime);
	}
	CASE("timer_slack") { /* With this much slack, a futex whose timeout has passed sleeps long enough to be seen. */
		int word = 0;
		prctl(PR_SET_TIMERSLACK, 50000000);
		pthread_create(&thread, NULL, sleep_for_ever, NULL); /* gives time somewhere to jump to */
		TIMES("futex", for (int i = 0; i < 10; i++) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &span))
	}
	CASE("posix_timer") {
		timer_t timer;
		timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = (void *)on_alarm}, &timer);
		timer_settime(timer, 0, &(struct itimerspec){.it_value = span}, NULL);
	}
	CASE("raw_sleep") {
		long result;
		__asm__ volatile("syscall" : "=a"(result) : "a"(SYS_nanosleep), "D"(&(struct timespec){5, 0}), "S"(0) : "rcx", "r11", "memory");
	}
	CASE("cpu_timer") timer_create(CLOCK_PROCESS_CPUTIME_ID, NULL, &(timer_t){0});
	CASE("raw_poll") syscall(SYS_ppoll, NULL, 0, &(struct timespec){0, 1}, NULL, 8);
	CASE("bare_system") return unsetenv("LD_PRELOAD") || system("true");
	CASE("counting_spin") {
		pthread_setname_np(pthread_self(), "counter");
		for (volatile unsigned long laps = 0; !flag; laps++) {}
	}
	CASE("crash") *(volatile int *)NULL = 1;
	return 0;
}
