/* Tells the simulator of memory that goes while it may be registered.
 *
 * A NIC would go on using the pages that it had pinned, and the simulator would use whatever is
 * mapped there next. That would hide a stale entry in a program's cache of registrations. */
#include "shim.h"
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>

#define HAS_OWN_MAPPING 2 /* in the word before a block of glibc's malloc */
#define WHOLE_MAPPING 0   /* in place of a size */

bool has_registered;
extern char *__curbrk;
void __libc_free(void *block), *__libc_realloc(void *block, size_t size);

/* Linux maps and unmaps whole pages. */
static size_t to_end_of_page(const void *start, size_t size) { return roundup((u64)start + size, 4096) - (u64)start; }

static void note_unmapped(const void *start, size_t size)
{
	if (size) size = to_end_of_page(start, size);
	if (has_registered) ask(UNMAPPED, 0, (u64)start, &size, sizeof size, NULL);
}

static void note_resized(const char *old, size_t old_size, const char *new, size_t new_size)
{
	size_t kept = new == old ? to_end_of_page(old, new_size) : 0;
	if (kept < old_size) note_unmapped(old + kept, old_size - kept);
}

int munmap(void *start, size_t size)
{
	if (size) note_unmapped(start, size);
	return REAL(munmap)(start, size);
}

void *mmap(void *start, size_t size, int rights, int flags, int fd, off_t offset)
{
	if (size && flags & MAP_FIXED) note_unmapped(start, size);
	return REAL(mmap)(start, size, rights, flags, fd, offset);
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	void *target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
	va_end(rest);
	if (size && target) note_unmapped(target, size);
	void *new = REAL(mremap)(old, old_size, size, flags, target);
	if (new != MAP_FAILED) note_resized(old, old_size, new, size);
	return new;
}

int madvise(void *start, size_t size, int advice)
{
	if (size && (advice == MADV_DONTNEED || advice == MADV_REMOVE)) note_unmapped(start, size);
	return REAL(madvise)(start, size, advice);
}

int shmdt(const void *start)
{
	note_unmapped(start, WHOLE_MAPPING);
	return REAL(shmdt)(start);
}

/* glibc's malloc unmaps a large block, and shortens the heap, without calling those functions. */

static size_t own_mapping_of(void *block)
{
	return has_registered && block && ((size_t *)block)[-1] & HAS_OWN_MAPPING ? malloc_usable_size(block) : 0;
}

static void note_heap(const char *earlier_end)
{
	if (__curbrk < earlier_end) note_unmapped(__curbrk, earlier_end - __curbrk);
}

void free(void *block)
{
	static void (*next_free)(void *);
	static THREAD_LOCAL volatile bool is_looking_up; /* dlsym frees its last error. */
	if (!block || is_looking_up) return;
	if (!next_free) {
		is_looking_up = true;
		next_free = dlsym(RTLD_NEXT, "free");
		is_looking_up = false;
	}
	if (next_free == __libc_free) note_resized(block, own_mapping_of(block), NULL, 0);
	const char *heap_end = __curbrk;
	next_free(block);
	note_heap(heap_end);
}

void *realloc(void *block, size_t size)
{
	size_t mapped = REAL(realloc) == __libc_realloc ? own_mapping_of(block) : 0;
	const char *heap_end = __curbrk;
	void *new = REAL(realloc)(block, size);
	if (new || !size) note_resized(block, mapped, new, mapped ? malloc_usable_size(new) : 0);
	note_heap(heap_end);
	return new;
}
