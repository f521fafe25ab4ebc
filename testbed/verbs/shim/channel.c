/* Each thread's connection to the simulator. */
#include "shim.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#define FIRST_CHANNEL_FD 512 /* out of the way of programs that count on low numbers */

THREAD_LOCAL int channel, in_shim;
static THREAD_LOCAL uint32_t serial;
static THREAD_LOCAL volatile struct doorbell untold; /* Its file is 0 if there is none. */

/* The kernel reports a watched thread's system calls, but for those made from these lines. */
__asm__(".text\n"
	".globl quiet_begin, quiet_end, quiet_syscall, quiet_sigreturn\n"
	".hidden quiet_begin, quiet_end, quiet_syscall, quiet_sigreturn\n"
	"quiet_begin:\n"
	"quiet_syscall: .cfi_startproc\n"
	"	mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"
	"	mov %r8, %r10; mov %r9, %r8; xor %r9d, %r9d; syscall; ret\n"
	"	.cfi_endproc; nop\n"
	"quiet_sigreturn: movq $15, %rax; syscall; nop\n"
	"quiet_end:\n");

void die(const char *why)
{
	dprintf(2, "rdma-testbed: %s\n", why);
	_exit(125);
}

void connect_thread(bool new_image)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int directory = QUIET(open, folder, O_PATH | O_CLOEXEC); /* Its path may be too long. */
	int fd = QUIET(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", directory);
	if (QUIET(connect, fd, &address, sizeof address) < 0) die("the simulator cannot be reached");
	/* With a timeout, a signal ends a wait even under SA_RESTART. */
	struct timeval year = {.tv_sec = 365 * 86400};
	QUIET(setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &year, sizeof year);
	channel = QUIET(fcntl, fd, F_DUPFD_CLOEXEC, FIRST_CHANNEL_FD);
	if (channel < 0) die("the program has too many open files");
	QUIET(close, fd);
	QUIET(close, directory);
	tell(HELLO, QUIET(gettid), program * 2 + new_image, host, strlen(host));
}

static struct doorbell take_doorbell(void)
{
	struct doorbell doorbell = untold;
	untold.file = 0;
	return doorbell;
}

static void tell_doorbell(void)
{
	struct doorbell doorbell = take_doorbell();
	if (doorbell.file) tell(DOORBELL, 0, 0, &doorbell, sizeof doorbell);
}

/* A watched thread must speak again before time can pass, so its doorbell waits until then. */
void ring(uint32_t file, uint32_t queue_pair)
{
	tell_doorbell();
	untold.queue_pair = queue_pair;
	untold.time = now();
	untold.file = file;
	if (!reports_syscall) tell_doorbell();
}

/* Returns false only in a child of vfork that has closed its parent's descriptors. */
bool tell(enum op op, uint32_t id, u64 value, const void *data, size_t size)
{
	u64 time = now();
	if (!channel) connect_thread(false);
	tell_doorbell();
	if (op == OPEN || op == CLOSE || op == COMMAND || op == REFRESH || op == UNMAPPED || op == EXEC || op == POLL || op == SLEEP)
		serial++; /* It is answered. */
	struct { uint32_t op, serial; u64 id, time, value; } request = {op, serial, id, time, value};
	struct iovec parts[] = {{&request, sizeof request}, {(void *)data, size}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
	long sent;
	do sent = QUIET(sendmsg, channel, &message, MSG_NOSIGNAL); while (sent == -EINTR);
	if (sent >= 0) return true;
	if (sent != -EBADF) die("the simulator has gone");
	if (in_vfork_child()) return false;
	channel = 0; /* The program closed all its descriptors. */
	return tell(op, id, value, data, size);
}

/* Returns false if a signal came first. */
static bool hear(struct reply *reply, int *fd)
{
	union { struct cmsghdr header; char room[CMSG_SPACE(sizeof(int))]; } control;
	struct iovec part = {reply, sizeof *reply};
	struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control};
	do {
		message.msg_controllen = sizeof control;
		long size = QUIET(recvmsg, channel, &message, MSG_CMSG_CLOEXEC);
		if (size == -EINTR) return false;
		if (size <= 0) die("the simulator has gone");
	} while (reply->serial != serial);
	if (fd && message.msg_controllen) memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
	return true;
}

struct reply ask(enum op op, uint32_t id, u64 value, const void *data, size_t size, int *fd)
{
	struct reply reply = {.error = EBADF};
	u64 all = ~0ULL, before;
	start_up();
	QUIET(rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof all); /* A handler may ask too. */
	if (tell(op, id, value, data, size))
		while (!hear(&reply, fd)) {}
	QUIET(rt_sigprocmask, SIG_SETMASK, &before, 0, sizeof all);
	return reply;
}

/* Waits until that time, or under POLL until something happens. Returns false after a signal. */
bool park(enum op op, uint32_t flags, u64 until)
{
	struct reply reply;
	bool woken = false;
	in_shim++;
	has_waited = true;
	watch_syscalls(false);
	struct doorbell doorbell = take_doorbell();
	if (tell(op, flags, until, &doorbell, doorbell.file ? sizeof doorbell : 0)) {
		uint32_t asked = serial;
		do {
			own_signal = false;
			woken = hear(&reply, NULL);
		} while (!woken && own_signal && serial == asked);
		share_cpu(woken ? reply.value : NO_CPU);
		if (woken) watch_syscalls(true);
		else tell(TIMEOUT, 0, FOREVER, NULL, 0);
	}
	now(); /* The time that has passed is part of the same wait. */
	in_shim--;
	return woken;
}

/* Makes the run untrusted, since the program has used something that keeps real time. */
void doubt(const char *what) { tell(DOUBT, 0, 0, what, strlen(what)); }
