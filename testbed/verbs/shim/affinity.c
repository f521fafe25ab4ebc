/* Runs a thread on the simulator's CPU while the two only take turns.
 *
 * Waking a thread on another CPU takes four times as long. The thread gets its own CPUs back before
 * its next system call, so the program cannot tell, and no child inherits the choice. */
#include "shim.h"
#include <sched.h>

static THREAD_LOCAL cpu_set_t own_cpus;
static THREAD_LOCAL u64 shared_cpu = NO_CPU;

void share_cpu(u64 cpu)
{
	if (cpu == shared_cpu) return;
	if (shared_cpu == NO_CPU && QUIET(sched_getaffinity, 0, sizeof own_cpus, &own_cpus) < 0) return;
	cpu_set_t cpus = own_cpus;
	if (cpu != NO_CPU && CPU_ISSET(cpu, &own_cpus)) {
		CPU_ZERO(&cpus);
		CPU_SET(cpu, &cpus);
	}
	QUIET(sched_setaffinity, 0, sizeof cpus, &cpus);
	shared_cpu = cpu;
}
