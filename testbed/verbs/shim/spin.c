/* Finds a thread that spins on memory, as ib_write_lat does.
 *
 * A timer interrupts a busy thread, which is then single-stepped. If it goes round a loop in which
 * its registers and the top of its stack repeat, only a write from elsewhere can end the loop. */
#include "shim.h"

#define TRAP_FLAG 0x100
#define LONGEST_LAP 64 /* instructions */
#define CPU_PROBE_NS 1000000
#define QUICK_PROBE_NS 50000
#define QUICK_PROBES 8

THREAD_LOCAL volatile bool has_waited; /* since the last probe by the CPU clock */
static THREAD_LOCAL int cpu_timer, quick_timer, quick_probes_left; /* A timer's id has 1 added. */
static THREAD_LOCAL bool is_quick_armed, has_called;
static THREAD_LOCAL u64 first_state, lap_sum, earlier_lap_sum, last_spin;
static THREAD_LOCAL greg_t first_stack;
static THREAD_LOCAL int steps, most_steps, laps, last_lap;

static void set_timer(int *timer, clockid_t clock, long first_ns, long interval_ns)
{
	if (!*timer) {
		struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
		event.sigev_value.sival_ptr = timer;
		event._sigev_un._tid = QUIET(gettid);
		if (QUIET(timer_create, clock, &event, timer) < 0) die("no timer could be made");
		++*timer;
	}
	QUIET(timer_settime, *timer - 1, 0, &((struct itimerspec){{0, interval_ns}, {0, first_ns}}));
}

/* The CPU clock's signal cannot cut a system call short, but it comes only once a tick. */
void start_probes(void)
{
	cpu_timer = quick_timer = quick_probes_left = is_quick_armed = 0;
	set_timer(&cpu_timer, CLOCK_THREAD_CPUTIME_ID, CPU_PROBE_NS, CPU_PROBE_NS);
}

void stop_probes(void)
{
	if (cpu_timer) QUIET(timer_delete, cpu_timer - 1);
	if (quick_timer) QUIET(timer_delete, quick_timer - 1);
	cpu_timer = quick_timer = quick_probes_left = is_quick_armed = 0;
}

/* A thread that has spun lately is probed sooner, until its next system call. */
void probe_soon(bool on)
{
	on = on && quick_probes_left;
	if (on || is_quick_armed) set_timer(&quick_timer, CLOCK_MONOTONIC, on * QUICK_PROBE_NS, 0);
	is_quick_armed = on;
}

/* The trap flag must not reach the kernel by syscall, nor memory by pushf, and rdtsc faults. */
static bool can_step(const greg_t *registers)
{
	const unsigned char *code = (void *)registers[REG_RIP];
	bool is_special = code[0] == 0x0f && (code[1] == 0x05 || code[1] == 0x31 || code[1] == 0x01);
	return !in_shim && code[0] != 0x9c && !is_special;
}

static u64 hash(u64 sum, const void *words, size_t size)
{
	for (size_t i = 0; i < size / 8; i++) {
		sum = (sum ^ ((const u64 *)words)[i]) * 0x9e3779b97f4a7c15;
		sum ^= sum >> 32;
	}
	return sum;
}

static u64 state_of(const ucontext_t *context)
{
	const mcontext_t *machine = &context->uc_mcontext;
	u64 stack = machine->gregs[REG_RSP], rest_of_page = -stack & 4095;
	u64 sum = hash(0, machine->gregs, (REG_EFL + 1) * sizeof(greg_t));
	sum = hash(sum, machine->fpregs->_st, sizeof machine->fpregs->_st);
	sum = hash(sum, machine->fpregs->_xmm, sizeof machine->fpregs->_xmm);
	return hash(sum, (char *)stack - 128, 128 + MIN(rest_of_page, 512));
}

/* Sums up the registers that a call preserves, and the callers' frames. */
__attribute__((noinline)) u64 state_of_caller(void)
{
	u64 kept[5], *stack = (u64 *)__builtin_frame_address(0);
	__asm__ volatile("mov %%rbx, (%0); mov %%r12, 8(%0); mov %%r13, 16(%0); mov %%r14, 24(%0); mov %%r15, 32(%0)"
			 : : "a"(kept) : "memory");
	return hash(hash(0, kept, sizeof kept), stack, MIN(-(u64)stack & 4095, 512));
}

/* Ends a probe that found no spin. */
static bool give_up(void)
{
	if (is_quick_armed) quick_probes_left--;
	probe_soon(is_quick_armed);
	return true;
}

void on_probe(siginfo_t *info, ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;
	if (registers[REG_EFL] & TRAP_FLAG) return;
	bool is_quick = info->si_value.sival_ptr == &quick_timer;
	if (!is_quick && has_waited) return (void)(has_waited = false); /* Its CPU time is that of many turns. */
	if (!can_step(registers)) return (void)give_up();
	/* A step costs microseconds, so a quick probe looks only for a loop like the last. */
	most_steps = is_quick ? last_lap + 4 : LONGEST_LAP;
	steps = 0;
	laps = -1;
	registers[REG_EFL] |= TRAP_FLAG;
}

bool on_step(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;
	registers[REG_EFL] &= ~TRAP_FLAG;
	u64 state = state_of(context);
	if (laps < 0) {
		first_state = state;
		first_stack = registers[REG_RSP];
		laps = lap_sum = has_called = 0;
	} else if (state == first_state) {
		if (laps++ && lap_sum != earlier_lap_sum) return give_up();
		earlier_lap_sum = lap_sum;
		last_lap = steps;
		steps = lap_sum = 0;
	}
	has_called |= registers[REG_RSP] != first_stack; /* Calls in a row look like laps. */
	if (laps >= (has_called ? 4 : 2)) {
		if (earlier_lap_sum != last_spin) note_progress();
		last_spin = earlier_lap_sum;
		quick_probes_left = QUICK_PROBES;
		idle();
		return true;
	}
	lap_sum += state;
	if (++steps > most_steps || !can_step(registers)) return give_up();
	registers[REG_EFL] |= TRAP_FLAG;
	return true;
}
