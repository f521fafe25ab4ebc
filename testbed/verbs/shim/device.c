/* The files of /dev/infiniband, and the host's own view of sysfs.
 *
 * A uverbs file is a memfd that holds the rings, so mmap works as it is, and ioctl fails with
 * ENOTTY, which makes libibverbs write its commands. rdma_cm and a timerfd are eventfds. */
#include "shim.h"
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define MOST_FILES 65536
#define REG_MR 9
#define POST_SEND 28
#define UVERBS_PATH "/dev/infiniband/uverbs"
#define UVERBS_DEVICE(number) makedev(231, 192 + (number))

static struct { uint8_t kind, number; uint32_t id; } files[MOST_FILES];
static int highest_fd;
/* Queue pairs that have taken a doorbell since the last command, and in which step. */
#define REMEMBERED 256
static THREAD_LOCAL struct { u64 queue_pair, step, commands; } rung[REMEMBERED];
static _Atomic u64 commands = 1;

static enum file_kind kind_of(int fd) { return fd >= 0 && fd < MOST_FILES ? files[fd].kind : 0; }
uint32_t file_id(int fd, enum file_kind kind) { return kind_of(fd) == kind ? files[fd].id : 0; }

int open_file(enum file_kind kind, unsigned number, int flags)
{
	int fd = -1;
	struct reply reply = ask(OPEN, kind, number, NULL, 0, &fd);
	if (reply.error || fd < 0 || fd >= MOST_FILES) return errno = reply.error ?: EMFILE, -1;
	QUIET(fcntl, fd, F_SETFL, flags & O_NONBLOCK);
	files[fd] = (__typeof__(*files)){kind, number, reply.value};
	highest_fd = MAX(highest_fd, fd);
	return fd;
}

/* As in Linux, a child cannot write commands to its parent's files. */
void disown_files(void)
{
	for (int fd = 0; fd <= highest_fd; fd++)
		if (files[fd].kind) files[fd].kind = INHERITED;
}

int close(int fd)
{
	if (channel && fd == channel) return 0;
	if (kind_of(fd) && !in_vfork_child()) {
		if (kind_of(fd) != INHERITED) ask(CLOSE, files[fd].id, 0, NULL, 0, NULL);
		files[fd].kind = 0;
	}
	return REAL(close)(fd);
}

static ssize_t command(int fd, const void *data, size_t size)
{
	for (;;) {
		int passed = -1;
		struct reply reply = ask(COMMAND, files[fd].id, 0, data, size, &passed);
		if (passed >= 0) *(int *)reply.value = passed;
		if (!reply.error) return note_progress(), size;
		if (reply.error != EAGAIN) return errno = reply.error, -1;
		if (QUIET(fcntl, fd, F_GETFL) & O_NONBLOCK) return found_nothing(0), errno = EAGAIN, -1;
		if (!wait_readable(fd, FOREVER) && errno != EINTR) return -1; /* for rdma_get_cm_event */
	}
}

/* Only a queue pair's first doorbell waits for an answer, and one in each step is enough. */
static ssize_t ring_doorbell(int fd, const uint32_t *words, size_t size)
{
	u64 queue_pair = (u64)files[fd].id << 32 | words[4];
	__typeof__(*rung) *last = &rung[words[4] % REMEMBERED];
	if (last->queue_pair != queue_pair || last->commands != commands) {
		if (command(fd, words, size) < 0) return -1;
	} else if (last->step != page->step) {
		ring(files[fd].id, words[4]);
	}
	*last = (__typeof__(*rung)){queue_pair, page->step, commands};
	note_doorbell();
	return size;
}

ssize_t write(int fd, const void *data, size_t size)
{
	catch_up();
	if (!kind_of(fd)) return REAL(write)(fd, data, size);
	if (kind_of(fd) == INHERITED) return errno = EACCES, -1;
	if (kind_of(fd) == TIMERFD || size < 8 || size > 2048) return errno = EINVAL, -1;
	if (kind_of(fd) == UVERBS && size >= 20 && *(const uint32_t *)data == POST_SEND)
		return ring_doorbell(fd, data, size);
	if (kind_of(fd) == UVERBS && *(const uint32_t *)data == REG_MR) has_registered = true;
	commands += kind_of(fd) == UVERBS;
	return command(fd, data, size);
}

/* Paths */

static bool starts(const char *volatile path, const char *prefix) { return path && !strncmp(path, prefix, strlen(prefix)); }

static const char *moved(const char *path, char *room)
{
	if (!starts(path, "/sys/class/infiniband") && !starts(path, "/sys/class/misc/rdma_cm") &&
	    !starts(path, "/dev/infiniband") && !starts(path, "/proc/cpuinfo"))
		return path;
	start_up();
	if (strstr(path, "counters") || strstr(path, "state")) ask(REFRESH, 0, 0, NULL, 0, NULL);
	snprintf(room, PATH_MAX, "%s/hosts/%s%s", folder, host, path);
	return room;
}

#define PATH moved(path, __builtin_alloca(PATH_MAX))
#define MOVED(type, f, parameters, ...) type f parameters { return REAL(f)(__VA_ARGS__); }
MOVED(FILE *, fopen, (const char *path, const char *mode), PATH, mode)
MOVED(FILE *, fopen64, (const char *path, const char *mode), PATH, mode)
MOVED(DIR *, opendir, (const char *path), PATH)
MOVED(int, access, (const char *path, int mode), PATH, mode)
MOVED(char *, realpath, (const char *path, char *result), PATH, result)
MOVED(ssize_t, readlink, (const char *path, char *result, size_t size), PATH, result, size)
MOVED(int, faccessat, (int fd, const char *path, int mode, int flags), fd, PATH, mode, flags)
MOVED(int, fstatat, (int fd, const char *path, struct stat *status, int flags), fd, PATH, status, flags)
MOVED(int, scandir, (const char *path, struct dirent ***list, int (*keep)(const struct dirent *),
		     int (*order)(const struct dirent **, const struct dirent **)), PATH, list, keep, order)
MOVED(int, lstat, (const char *path, struct stat *status), PATH, status)
MOVED(int, statx, (int fd, const char *path, int flags, unsigned mask, struct statx *status), fd, PATH, flags, mask, status)

static int open_at(int directory, const char *path, int flags, va_list rest)
{
	if (starts(path, UVERBS_PATH)) return open_file(UVERBS, atoi(path + strlen(UVERBS_PATH)), flags);
	if (starts(path, "/dev/infiniband/rdma_cm")) return open_file(RDMA_CM, 0, flags);
	return REAL(openat)(directory, PATH, flags, __OPEN_NEEDS_MODE(flags) ? va_arg(rest, int) : 0);
}

#define OPENS(f, directory, ...) int f(__VA_ARGS__, int flags, ...) { \
	va_list rest; va_start(rest, flags); int fd = open_at(directory, path, flags, rest); va_end(rest); return fd; }
OPENS(open, AT_FDCWD, const char *path)
OPENS(open64, AT_FDCWD, const char *path)
OPENS(openat, directory, int directory, const char *path)
OPENS(openat64, directory, int directory, const char *path)
int __open_2(const char *path, int flags) { return open(path, flags, 0); }
int __open64_2(const char *path, int flags) { return open(path, flags, 0); }

/* libibverbs and UCX check that they have a character device. */
static int as_device(int result, struct stat *status, int number)
{
	if (!result && number >= 0) status->st_mode = S_IFCHR | 0666, status->st_rdev = UVERBS_DEVICE(number);
	return result;
}

int stat(const char *path, struct stat *status)
{
	int number = starts(path, UVERBS_PATH) ? atoi(path + strlen(UVERBS_PATH)) : -1;
	return as_device(REAL(stat)(PATH, status), status, number);
}

int fstat(int fd, struct stat *status)
{
	bool is_device = kind_of(fd) == UVERBS || kind_of(fd) == RDMA_CM;
	return as_device(REAL(fstat)(fd, status), status, is_device ? files[fd].number : -1);
}

int stat64(const char *path, struct stat64 *status) { return stat(path, (struct stat *)status); }
int fstat64(int fd, struct stat64 *status) { return fstat(fd, (struct stat *)status); }
