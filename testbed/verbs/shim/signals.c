/* The four signals that the shim needs. What is not meant for it goes on to the program. */
#include "shim.h"
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <x86intrin.h>

#define SET_SYSCALL_USER_DISPATCH 59 /* Linux 5.11 */
#define USER_DISPATCH_CODE 2
#define RESTORER 0x04000000
#define VDSO_BYTES 0x4000

static const int ours[] = {SIGSEGV, SIGTRAP, SIGURG, SIGSYS};
static struct sigaction programs[NSIG];

THREAD_LOCAL volatile bool own_signal;
THREAD_LOCAL volatile char reports_syscall; /* The kernel reads this at each system call. */
static THREAD_LOCAL bool can_watch;

static bool is_ours(int number) { return number == SIGSEGV || number == SIGTRAP || number == SIGURG || number == SIGSYS; }

/* A thread that makes no system call between two parks has woken nobody, which spares the
 * simulator a look at every other thread. So it is told of the first call, and only of that. */
void watch_syscalls(bool on)
{
	if (on && !can_watch) share_cpu(NO_CPU), tell(SYSCALL, 0, 0, NULL, 0);
	reports_syscall = on && can_watch;
	probe_soon(reports_syscall);
}

void watch_thread(void)
{
	reports_syscall = false;
	can_watch = !QUIET(prctl, SET_SYSCALL_USER_DISPATCH, 1, quiet_begin, quiet_end - quiet_begin, &reports_syscall);
	start_probes();
}

void forget_thread(void)
{
	reports_syscall = can_watch = false;
	stop_probes();
}

static bool on_syscall(siginfo_t *info, greg_t *registers)
{
	if (info->si_code != USER_DISPATCH_CODE) return false;
	catch_up();
	watch_syscalls(false);
	share_cpu(NO_CPU);
	tell(SYSCALL, 0, 0, NULL, 0);
	registers[REG_RIP] -= 2; /* so that the call is made again */
	return true;
}

/* rdtsc and rdtscp fault, and count nanoseconds. glibc's own use of the vDSO gets the real count. */
static bool on_rdtsc(siginfo_t *info, greg_t *registers)
{
	const char *code = (char *)registers[REG_RIP];
	if (info->si_code != SI_KERNEL) return false;
	int length = !memcmp(code, "\x0f\x31", 2) ? 2 : !memcmp(code, "\x0f\x01\xf9", 3) ? 3 : 0;
	if (!length) return false;
	u64 count;
	if ((u64)code - getauxval(AT_SYSINFO_EHDR) < VDSO_BYTES) {
		trap_tsc(false);
		count = __rdtsc();
		trap_tsc(true);
	} else {
		count = (SEC + read_clock()) / NS;
	}
	registers[REG_RAX] = (uint32_t)count;
	registers[REG_RDX] = count >> 32;
	if (length == 3) registers[REG_RCX] = 0;
	registers[REG_RIP] += length;
	return true;
}

static bool on_urgent(siginfo_t *info, ucontext_t *context)
{
	if (info->si_code == SI_TIMER) on_probe(info, context);
	else if (info->si_code == SI_QUEUE) on_timeout();
	else return false;
	return own_signal = true;
}

struct kernel_action { void *handler; unsigned long flags; void (*restorer)(void); u64 mask; };

static void pass_on(int number, siginfo_t *info, void *context)
{
	struct sigaction action = programs[number];
	if (action.sa_flags & SA_RESETHAND) programs[number].sa_handler = SIG_DFL;
	if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) {
		action.sa_sigaction(number, info, context);
	} else if (number != SIGURG) {
		QUIET(rt_sigaction, number, &(struct kernel_action){0}, 0, sizeof(u64));
		raise(number);
	}
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	int error = errno;
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	bool handled = number == SIGSEGV ? on_rdtsc(info, registers)
		     : number == SIGSYS  ? on_syscall(info, registers)
		     : number == SIGURG  ? on_urgent(info, context)
					 : info->si_code == TRAP_TRACE && on_step(context);
	errno = error;
	if (!handled) pass_on(number, info, context);
}

void take_signals(void)
{
	struct kernel_action action = {
		on_signal, SA_SIGINFO | SA_RESTART | SA_NODEFER | RESTORER, quiet_sigreturn, 1ULL << (SIGURG - 1)};
	for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
		QUIET(rt_sigaction, ours[i], &action, 0, sizeof(u64));
		QUIET(rt_sigprocmask, SIG_UNBLOCK, &(u64){1ULL << (ours[i] - 1)}, 0, sizeof(u64));
	}
}

/* Programs install crash handlers, and block every signal in their threads. */

const sigset_t *without_ours(const sigset_t *set, sigset_t *copy)
{
	if (!set) return NULL;
	*copy = *set;
	for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) sigdelset(copy, ours[i]);
	return copy;
}

int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
	sigset_t copy;
	return REAL(sigprocmask)(how, without_ours(set, &copy), old);
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	sigset_t copy;
	return REAL(pthread_sigmask)(how, without_ours(set, &copy), old);
}

int sigsuspend(const sigset_t *set)
{
	sigset_t copy;
	return REAL(sigsuspend)(without_ours(set, &copy));
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction copy;
	start_up();
	if (action) {
		copy = *action;
		without_ours(&action->sa_mask, &copy.sa_mask);
	}
	if (!is_ours(number)) return REAL(sigaction)(number, action ? &copy : NULL, old);
	if (old) *old = programs[number];
	if (action && !in_vfork_child()) programs[number] = copy;
	return 0;
}

static sighandler_t set_handler(int number, sighandler_t handler, sighandler_t (*usual)(int, sighandler_t))
{
	struct sigaction old, action = {.sa_handler = handler};
	if (!is_ours(number)) return usual(number, handler);
	sigaction(number, &action, &old);
	return old.sa_handler;
}

sighandler_t signal(int number, sighandler_t handler) { return set_handler(number, handler, REAL(signal)); }
sighandler_t __sysv_signal(int number, sighandler_t handler) { return set_handler(number, handler, REAL(__sysv_signal)); }
