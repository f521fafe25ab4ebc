/* Carries the shim into the programs that a program starts. */
#include "shim.h"
#include <fcntl.h>
#include <spawn.h>

#define PRELOAD "LD_PRELOAD="
#define COUNT(array) (sizeof array / sizeof *array)

static const char *const names[] = {"TESTBED_VERBS", "TESTBED_HOST", "TESTBED_PROGRAM", "TESTBED_LOOPBACK"};
static char own_variables[COUNT(names)][PATH_MAX];
static const char *own_path;

void remember_environment(void)
{
	Dl_info shim;
	dladdr(names, &shim);
	own_path = shim.dli_fname;
	for (size_t i = 0; i < COUNT(names); i++)
		if (getenv(names[i])) snprintf(own_variables[i], PATH_MAX, "%s=%s", names[i], getenv(names[i]));
}

static size_t count_of(char *const variables[])
{
	size_t count = 0;
	while (variables && variables[count]) count++;
	return count;
}

/* Returns the place of the variable that `setting` sets, or of the list's end. */
static char **place_of(char **variables, const char *setting)
{
	while (*variables && strncmp(*variables, setting, strcspn(setting, "=") + 1)) variables++;
	return variables;
}

/* Copies an environment, and puts back what 'env -i' or an LD_PRELOAD of the program's own took. */
static char **with_shim(char *const given[], char **copy, char *preload)
{
	size_t count = count_of(given);
	for (size_t i = 0; i < count + COUNT(names) + 2; i++) copy[i] = i < count ? given[i] : NULL;
	for (size_t i = 0; i < COUNT(names); i++) {
		char **place = place_of(copy, own_variables[i]);
		if (*own_variables[i] && !*place) *place = own_variables[i];
	}
	char **place = place_of(copy, PRELOAD);
	if (*place && strstr(*place, own_path)) return copy;
	if (snprintf(preload, PATH_MAX, "%s %s", *place ?: PRELOAD, own_path) < PATH_MAX) *place = preload;
	else doubt("an LD_PRELOAD that has no room for the shim");
	return copy;
}

/* Has the simulator look whether the shim can be loaded into an open file. */
static void show(int fd)
{
	if (ask(EXEC, fd, QUIET(getpid), NULL, 0, NULL).error != EBADF) return;
	int parents = channel; /* This child of vfork has closed it. */
	connect_thread(false);
	ask(EXEC, fd, QUIET(getpid), NULL, 0, NULL);
	QUIET(close, channel);
	channel = parents;
}

static bool show_at(int directory, const char *file)
{
	long fd = QUIET(faccessat, directory, file, X_OK) ?: QUIET(openat, directory, file, O_PATH | O_CLOEXEC);
	if (fd >= 0) show(fd), QUIET(close, fd);
	return fd >= 0;
}

static void show_on_path(const char *file)
{
	if (strchr(file, '/')) return (void)show_at(AT_FDCWD, file);
	char path[PATH_MAX];
	for (const char *rest = getenv("PATH") ?: "/bin:/usr/bin";; rest++) {
		int length = strcspn(rest, ":");
		snprintf(path, sizeof path, "%.*s%s%s", length, rest, length ? "/" : "", file);
		if (show_at(AT_FDCWD, path) || !*(rest += length)) return;
	}
}

/* The trap on rdtsc survives exec, and the loader uses rdtsc before any handler exists. */
#define UNTRAPPED(type, f, parameters, check, ...) type f parameters { \
	start_up(); check; trap_tsc(false); type result = REAL(f)(__VA_ARGS__); trap_tsc(true); return result; }
#define WORDS char *const argv[]
#define VARIABLES char *const envp[]
/* It lies on the stack, since a child of vfork must not allocate. */
#define WITH_SHIM \
	with_shim(envp, alloca((count_of(envp) + COUNT(names) + 2) * sizeof(char *)), alloca(PATH_MAX))
#define SPAWN (pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions, \
	       const posix_spawnattr_t *attributes, WORDS, VARIABLES)
UNTRAPPED(int, execve, (const char *file, WORDS, VARIABLES), show_at(AT_FDCWD, file), file, argv, WITH_SHIM)
UNTRAPPED(int, execvpe, (const char *file, WORDS, VARIABLES), show_on_path(file), file, argv, WITH_SHIM)
UNTRAPPED(int, fexecve, (int fd, WORDS, VARIABLES), show(fd), fd, argv, WITH_SHIM)
UNTRAPPED(int, execveat, (int fd, const char *file, WORDS, VARIABLES, int flags),
	  *file ? (void)show_at(fd, file) : show(fd), fd, file, argv, WITH_SHIM, flags)
UNTRAPPED(int, posix_spawn, SPAWN, show_at(AT_FDCWD, file), pid, file, actions, attributes, argv, WITH_SHIM)
UNTRAPPED(int, posix_spawnp, SPAWN, show_on_path(file), pid, file, actions, attributes, argv, WITH_SHIM)
int execv(const char *file, WORDS) { return execve(file, argv, environ); }
int execvp(const char *file, WORDS) { return execvpe(file, argv, environ); }

/* These take no environment, so the process's own cannot be replaced by a copy. */
static void check_preload(void)
{
	if (!strstr(getenv("LD_PRELOAD") ?: "", own_path)) doubt("system or popen without the shim in LD_PRELOAD");
}

UNTRAPPED(int, system, (const char *command), check_preload(), command)
UNTRAPPED(FILE *, popen, (const char *command, const char *mode), check_preload(), command, mode)

#define MOST_WORDS 1024
#define LISTED(f, call) int f(const char *file, const char *first, ...) { \
	char *argv[MOST_WORDS + 1] = {(char *)first}; \
	va_list rest; \
	va_start(rest, first); \
	int count = 0; \
	while (argv[count] && count < MOST_WORDS) argv[++count] = va_arg(rest, char *); \
	int result = argv[count] ? (errno = E2BIG, -1) : call; \
	va_end(rest); \
	return result; }
LISTED(execl, execv(file, argv))
LISTED(execlp, execvp(file, argv))
LISTED(execle, execve(file, argv, va_arg(rest, char **)))
