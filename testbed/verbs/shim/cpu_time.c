/* The CPU times of threads, processes and their children.
 *
 * Computation takes no time, so a thread uses the CPU only while it polls, spins or reads a clock.
 * The accounts lie in a file that all programs share, and outlast their threads. */
#include "shim.h"
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <sys/wait.h>

#define MOST_IDS (1 << 22) /* Linux's limit */
#define OF_ONE_THREAD 4    /* in the id of a CPU clock */

static struct account { _Atomic u64 thread, process; _Atomic pid_t first_child; pid_t sibling, parent; } *accounts, *own;
static THREAD_LOCAL struct account *own_thread;

void open_account(void)
{
	if (!accounts) {
		char path[PATH_MAX];
		snprintf(path, sizeof path, "%s/cpu-times", folder);
		long fd = QUIET(open, path, O_RDWR | O_CREAT, 0600), size = MOST_IDS * sizeof *accounts;
		QUIET(ftruncate, fd, size);
		accounts = (void *)QUIET(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
		if ((long)accounts < 0) die("there is no room for the CPU times");
		QUIET(madvise, accounts, size, MADV_RANDOM); /* or Linux would read megabytes of zeros ahead */
		QUIET(close, fd);
	}
	own = &accounts[QUIET(getpid)];
	own_thread = own;
	if (own->parent) return; /* It has called exec. */
	own->parent = QUIET(getppid);
	own->sibling = atomic_exchange(&accounts[own->parent].first_child, own - accounts);
}

void use_cpu(u64 span)
{
	if (!own_thread) own_thread = &accounts[QUIET(gettid)];
	own_thread->thread += span;
	own->process += span;
}

/* As in Linux, a child counts once it has been waited for. */
static u64 of_children(const struct account *parent)
{
	u64 sum = 0;
	for (pid_t pid = parent->first_child; pid; pid = accounts[pid].sibling)
		if (QUIET(kill, pid, 0) == -ESRCH) sum += accounts[pid].process + of_children(&accounts[pid]);
	return sum;
}

bool is_cpu_clock(clockid_t clock) { return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID; }

u64 read_cpu_clock(clockid_t clock)
{
	read_clock();
	use_cpu(0);
	pid_t id = clock < 0 ? ~(clock >> 3) % MOST_IDS : 0;
	if (clock < 0 ? clock & OF_ONE_THREAD : clock == CLOCK_THREAD_CPUTIME_ID) return (id ? &accounts[id] : own_thread)->thread;
	return (id ? &accounts[id] : own)->process;
}

clock_t clock(void) { return read_cpu_clock(CLOCK_PROCESS_CPUTIME_ID) / US; }

clock_t times(struct tms *used)
{
	u64 time = read_clock();
	if (used) *used = (struct tms){.tms_utime = own->process / TICK, .tms_cutime = of_children(own) / TICK};
	return (UPTIME_S * SEC + time) / TICK;
}

static void set_times(struct rusage *usage, u64 used)
{
	usage->ru_utime = (struct timeval){used / SEC, used % SEC / US};
	usage->ru_stime = (struct timeval){0, 0};
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
	if (REAL(getrusage)(who, usage)) return -1;
	u64 used = read_cpu_clock(who == RUSAGE_THREAD ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID);
	set_times(usage, who == RUSAGE_CHILDREN ? of_children(own) : used);
	return 0;
}

pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage)
{
	pid_t pid = REAL(wait4)(wanted, status, options, usage);
	if (pid > 0 && usage) set_times(usage, accounts[pid].process + of_children(&accounts[pid]));
	return pid;
}

pid_t wait3(int *status, int options, struct rusage *usage) { return wait4(-1, status, options, usage); }
