/* Sets up each process and thread, and follows fork. */
#include "shim.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <threads.h>

__attribute__((used)) static const char sources[] = SOURCES_DIGEST; /* to tell a stale build by */

volatile struct clock_page *page;
char folder[PATH_MAX / 2], host[256];
unsigned program, group;
static pid_t owner;
static pthread_key_t thread_end;

bool in_vfork_child(void) { return QUIET(getpid) != owner; }
void trap_tsc(bool on) { QUIET(prctl, PR_SET_TSC, on ? PR_TSC_SIGSEGV : PR_TSC_ENABLE); }

static void hang_up(void)
{
	if (channel) QUIET(close, channel);
	channel = 0;
}

static void end_thread(void *unused)
{
	forget_thread();
	hang_up();
}

static void after_fork(void)
{
	owner = QUIET(getpid);
	hang_up();
	disown_files();
	open_account();
	watch_thread();
	connect_thread(true);
}

/* It is also called on demand, since other libraries' constructors run before ours. */
__attribute__((constructor)) void start_up(void)
{
	if (page) return;
	const char *path = getenv("TESTBED_VERBS"), *name = getenv("TESTBED_HOST");
	const char *numbers = getenv("TESTBED_PROGRAM");
	if (!path || !name || !numbers || sscanf(numbers, "%u %u", &program, &group) != 2)
		die("a program's environment has lost TESTBED_VERBS, TESTBED_HOST or TESTBED_PROGRAM");
	snprintf(folder, sizeof folder, "%s", path);
	snprintf(host, sizeof host, "%s", name);
	remember_environment();
	char file[PATH_MAX];
	snprintf(file, sizeof file, "%s/clock", folder);
	long fd = QUIET(open, file, O_RDONLY);
	if (fd < 0) die("the simulator has gone");
	page = (void *)QUIET(mmap, 0, QUIET(lseek, fd, 0, SEEK_END), PROT_READ, MAP_SHARED, fd);
	QUIET(close, fd);
	owner = QUIET(getpid);
	open_account();
	pthread_key_create(&thread_end, end_thread);
	pthread_atfork(catch_up, NULL, after_fork);
	take_signals();
	watch_thread();
	connect_thread(true);
	note_progress();
	trap_tsc(true);
	setvbuf(stdout, NULL, _IOLBF, 0); /* or a server's 'ready' line would wait in a buffer */
}

struct start { void *(*function)(void *), *argument; u64 time; };

static void *begin_thread(void *given)
{
	struct start start = *(struct start *)given;
	free(given);
	pthread_setspecific(thread_end, &channel);
	take_signals(); /* Its attributes may have blocked them. */
	watch_thread();
	if (start.time > now()) park(SLEEP, 0, start.time);
	note_progress();
	return start.function(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument)
{
	struct start *start = malloc(sizeof *start);
	if (!start) return EAGAIN;
	*start = (struct start){function, argument, now()};
	int error = REAL(pthread_create)(thread, attributes, begin_thread, start);
	if (error) free(start);
	return error;
}

int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
	return pthread_create(thread, NULL, (void *)function, argument) ? thrd_error : thrd_success;
}
