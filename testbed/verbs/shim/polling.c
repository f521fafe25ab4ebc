/* Polling a completion queue makes no system call, so here the shim hooks libibverbs itself. */
#include "shim.h"
#include <stddef.h>

/* Where libibverbs' stable ABI keeps three functions. This spares the build its headers. */
#define POLL_CQ 96         /* from the start of struct ibv_context */
#define CREATE_CQ_EX (-120) /* likewise, in the struct verbs_context that ends with it */
#define START_POLL 144     /* in struct ibv_cq_ex */

#if __has_include(<infiniband/verbs.h>)
#define ibv_open_device declared_open_device
#include <infiniband/verbs.h>
#undef ibv_open_device
_Static_assert(POLL_CQ == offsetof(struct ibv_context, ops.poll_cq), "poll_cq");
_Static_assert(offsetof(struct verbs_context, context) + CREATE_CQ_EX == offsetof(struct verbs_context, create_cq_ex), "create_cq_ex");
_Static_assert(START_POLL == offsetof(struct ibv_cq_ex, start_poll), "start_poll");
#endif

static int (*rxe_poll_cq)(void *, int, void *), (*rxe_start_poll)(void *, void *);
static void *(*rxe_create_cq_ex)(void *, void *);

#define HOOK(object, offset, f) do { \
	__typeof__(&f) *slot = (void *)((char *)(object) + (offset)); \
	if (*slot && *slot != f) rxe_##f = *slot, *slot = f; } while (0)

#define FOUND_NO_COMPLETION() do { \
	if (ends_lap()) note_lap(__builtin_return_address(0), state_of_caller()); \
	found_nothing(0); } while (0)

static int poll_cq(void *cq, int most, void *completions)
{
	int count = rxe_poll_cq(cq, most, completions);
	if (count) note_progress();
	else FOUND_NO_COMPLETION();
	return count;
}

static int start_poll(void *cq, void *attributes)
{
	int error = rxe_start_poll(cq, attributes);
	if (error) FOUND_NO_COMPLETION();
	else note_progress();
	return error;
}

static void *create_cq_ex(void *context, void *attributes)
{
	void *cq = rxe_create_cq_ex(context, attributes);
	if (cq) HOOK(cq, START_POLL, start_poll);
	return cq;
}

static void *hooked(void *context)
{
	if (context) HOOK(context, POLL_CQ, poll_cq);
	if (context) HOOK(context, CREATE_CQ_EX, create_cq_ex);
	return context;
}

/* RTLD_NEXT would not do, since UCX loads libibverbs privately. */
#define IN_LIBIBVERBS(f) ((__typeof__(&f))dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #f))

void *ibv_open_device(void *device) { return hooked(IN_LIBIBVERBS(ibv_open_device)(device)); }

/* The provider calls this, also in a program that has looked ibv_open_device up with dlsym. */
int ibv_cmd_alloc_pd(void *context, void *pd, void *command, size_t size, void *response, size_t room)
{
	return IN_LIBIBVERBS(ibv_cmd_alloc_pd)(hooked(context), pd, command, size, response, room);
}
