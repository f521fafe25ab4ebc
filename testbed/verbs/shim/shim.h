/* The shim is preloaded into each program. It carries the uverbs and rdma_cm write ABI to the
 * simulator, and gives the program the simulator's clock. Times are in picoseconds. */
#pragma once
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t u64;
#define NS 1000ULL
#define US (1000 * NS)
#define MS (1000 * US)
#define SEC (1000 * MS)
#define TICK (10 * MS) /* of times() */
#define UPTIME_S 1000  /* what the monotonic clocks read at time 0 */
#define FOREVER UINT64_MAX
#define NO_CPU UINT64_MAX
#define CLAMP(value, least, most) MIN(MAX(value, least), most)

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
/* The function of that name which the shim stands in front of. */
#define REAL(f) ({ static __typeof__(f) *real_; if (!real_) real_ = dlsym(RTLD_NEXT, #f); real_; })

/* These are also in protocol.py. */
enum op { HELLO, OPEN, CLOSE, COMMAND, DOORBELL, POLL, SLEEP, TIMEOUT, SYSCALL, DOUBT, REFRESH, UNMAPPED, EXEC };
enum file_kind { UVERBS = 1, RDMA_CM, TIMERFD, INHERITED };
enum poll_flag { PROGRESSED = 1, WATCHES_FILES = 2 };
struct reply { uint32_t serial; int32_t error; u64 value; };
struct doorbell { uint32_t file, queue_pair; u64 time; };
struct clock_page { u64 now, step; struct { u64 lag, limit; } groups[]; };

#pragma GCC visibility push(hidden)

/* process.c */
extern volatile struct clock_page *page;
extern char folder[], host[];
extern unsigned program, group;
void start_up(void);
bool in_vfork_child(void);
void trap_tsc(bool on);

/* exec.c */
void remember_environment(void);

/* channel.c */
extern THREAD_LOCAL int channel, in_shim;
extern const char quiet_begin[], quiet_end[];
long quiet_syscall(long number, long a, long b, long c, long d, long e);
void quiet_sigreturn(void);
/* Makes a system call that can wake no other thread. It returns a negated errno on failure. */
#define QUIET(...) QUIET_(__VA_ARGS__, 0, 0, 0, 0, 0)
#define QUIET_(n, a, b, c, d, e, ...) \
	quiet_syscall(SYS_##n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))
_Noreturn void die(const char *why);
void connect_thread(bool new_image);
bool tell(enum op op, uint32_t id, u64 value, const void *data, size_t size);
struct reply ask(enum op op, uint32_t id, u64 value, const void *data, size_t size, int *fd);
bool park(enum op op, uint32_t flags, u64 until);
void ring(uint32_t file, uint32_t queue_pair);
void doubt(const char *what);

/* affinity.c */
void share_cpu(u64 cpu);

/* clock.c */
u64 shared_now(void);
u64 now(void);
u64 read_clock(void);
u64 span_of(const struct timespec *span);
u64 deadline_of(const struct timespec *time);
struct timespec as_timespec(u64 span);
void catch_up(void);
void note_progress(void);
void note_doorbell(void);
void found_nothing(uint32_t flags);
bool ends_lap(void);
void note_lap(const void *caller, u64 state);
void idle(void);

/* cpu_time.c */
void open_account(void);
void use_cpu(u64 span);
bool is_cpu_clock(clockid_t clock);
u64 read_cpu_clock(clockid_t clock);

/* signals.c */
extern THREAD_LOCAL volatile bool own_signal;
extern THREAD_LOCAL volatile char reports_syscall;
void take_signals(void);
void watch_thread(void);
void forget_thread(void);
void watch_syscalls(bool on);
const sigset_t *without_ours(const sigset_t *set, sigset_t *copy);

/* spin.c */
extern THREAD_LOCAL volatile bool has_waited;
u64 state_of_caller(void);
void start_probes(void);
void stop_probes(void);
void probe_soon(bool on);
void on_probe(siginfo_t *info, ucontext_t *context);
bool on_step(ucontext_t *context);

/* waits.c */
void on_timeout(void);
bool wait_readable(int fd, u64 span);

/* memory.c */
extern bool has_registered;

/* device.c */
uint32_t file_id(int fd, enum file_kind kind);
int open_file(enum file_kind kind, unsigned number, int flags);
void disown_files(void);

#pragma GCC visibility pop
