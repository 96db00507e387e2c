// SPDX-License-Identifier: BSD-2-Clause
#include "base/stack_room.h"

#include "base/common.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#define ENOUGH (256 * KIB) /* for a profile with the longest chain of bases */
#define BORROWED (2 * ENOUGH)

/* A call on a borrowed stack is described just above that stack. */
struct call {
	ucontext_t caller, callee;
	void (*function)(void *context);
	void *context;
};

static __thread struct call *current_call __attribute__((tls_model("initial-exec")));

/* A stack that is not the thread's own, such as a coroutine's, is taken to be small. */
static bool has_room(void)
{
	static __thread void *bottom __attribute__((tls_model("initial-exec")));
	static __thread size_t size __attribute__((tls_model("initial-exec")));
	pthread_attr_t attributes;
	uintptr_t left;

	if (!size) {
		if (pthread_getattr_np(pthread_self(), &attributes))
			return true;
		pthread_attr_getstack(&attributes, &bottom, &size);
		pthread_attr_destroy(&attributes);
	}
	left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom;
	return left >= ENOUGH && left <= size;
}

static void run_current_call(void)
{
	current_call->function(current_call->context);
}

static void switch_to(struct call *call, char *stack)
{
	getcontext(&call->callee);
	call->callee.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = BORROWED };
	call->callee.uc_link = &call->caller;
	makecontext(&call->callee, run_current_call, 0);
	current_call = call;
	swapcontext(&call->caller, &call->callee);
	current_call = NULL;
}

void efasim_call_with_stack(void (*function)(void *context), void *context)
{
	const size_t guard = efasim_page_size(), size = guard + BORROWED + sizeof(struct call);
	char *mapping = current_call || has_room() ?
				MAP_FAILED :
				mmap(NULL, size, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	struct call *call;

	if (mapping == MAP_FAILED) {
		function(context);
		return;
	}
	mprotect(mapping, guard, PROT_NONE);
	call = (struct call *)(mapping + guard + BORROWED);
	call->function = function;
	call->context = context;
	switch_to(call, mapping + guard);
	munmap(mapping, size);
}
