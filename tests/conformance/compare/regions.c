// SPDX-License-Identifier: BSD-2-Clause
/* Random calls of fi_mr(3). */
#include "session.h"

#define RMA_ACCESS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

static int call_register(const struct fi_mr_attr *attr, uint64_t flags, uint64_t form)
{
	struct fid_domain *domain = session.open.domain;

	if (form == 0)
		return fi_mr_reg(domain, attr->mr_iov->iov_base, attr->mr_iov->iov_len,
				 attr->access, attr->offset, attr->requested_key, flags,
				 &session.mr, NULL);
	if (form == 1)
		return fi_mr_regv(domain, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
				  attr->requested_key, flags, &session.mr, NULL);
	return fi_mr_regattr(domain, attr, flags, &session.mr);
}

static void open_mr(void)
{
	static char memory[16 * KIB];
	struct iovec parts[2] = { { memory + PICK(0, 1), 0 }, { memory + 8 * KIB, KIB } };
	const uint64_t flags = one_in(4) ? PICK(FI_RMA_EVENT, FI_RMA_PMEM, MR_FLAG_DEVICE_ONLY,
						MR_FLAG_HOST_ALLOCATION, MR_FLAG_SINGLE_USE) :
					   0;
	struct long_mr_attr request = { { .mr_iov = parts, .iov_count = one_in(8) ? 2 : 1 },
					{ 0 } };
	struct fi_mr_attr *attr = &request.attr;
	const uint64_t form = random_below(3);
	struct answers answers;
	bool is_odd;

	parts[0].iov_len = PICK(0, 1, 4 * KIB, 5000, 5000);
	parts[0].iov_base = one_in(12) ? NULL : parts[0].iov_base;
	attr->access = PICK(0, FI_SEND, FI_RECV, FI_SEND | FI_RECV | RMA_ACCESS, FI_REMOTE_WRITE,
			    FI_READ, FI_SEND | FI_COLLECTIVE, FI_MSG | FI_RECV, UINT64_MAX);
	attr->offset = PICK(0, 0, 64);
	attr->requested_key = PICK(0, 77, UINT64_MAX);
	attr->iface = form == 2 && one_in(3) ?
			      (enum fi_hmem_iface)PICK(FI_HMEM_CUDA, FI_HMEM_ZE, 99) :
			      FI_HMEM_SYSTEM;
	answers = trade(
		call_register(attr, flags, form),
		"registration %d of %zu x %zu bytes at %s, access %#llx, flags %#llx, iface %d",
		(int)form, attr->iov_count, parts[0].iov_len, parts[0].iov_base ? "data" : "NULL",
		(unsigned long long)attr->access, (unsigned long long)flags, attr->iface);
	/* Where stock stops at such an argument, ours may go on to find fault with another. */
	is_odd = (flags & (MR_FLAG_HOST_ALLOCATION | MR_FLAG_SINGLE_USE) &&
		  answers.stock == -FI_EBADFLAGS) ||
		 (attr->iface && (answers.stock == -FI_ENOSYS || answers.stock == -FI_EINVAL)) ||
		 (attr->access & RMA_ACCESS && answers.stock == -FI_EOPNOTSUPP) ||
		 (!parts[0].iov_len && only_ours_succeeds(answers));
	session.mr = keep_if_both(answers, IF(is_odd, MORE_MR_CALLS), session.mr);
}

static int call_on_mr(uint64_t which)
{
	uint64_t base, key = 0;
	size_t size = sizeof(key);

	switch (which) {
	case 0:
		return fi_mr_raw_attr(session.mr, &base, (uint8_t *)&key, &size, 0);
	case 1:
		return fi_mr_map_raw(session.open.domain, 0, (uint8_t *)&key, size, &base, 0);
	case 2:
		return fi_mr_unmap_key(session.open.domain, key);
	case 3:
		return fi_mr_enable(session.mr);
	case 4:
		return session.ep ? fi_mr_bind(session.mr, &session.ep->fid, 0) : -FI_ENOSYS;
	case 5:
		return session.counter ?
			       fi_mr_bind(session.mr, &session.counter->fid, FI_REMOTE_WRITE) :
			       -FI_ENOSYS;
	default:
		return fi_mr_refresh(session.mr, NULL, 0, 0);
	}
}

void compare_mr_call(void)
{
	const uint64_t which = random_below(7);
	struct answers answers;

	if (!session.mr) {
		open_mr();
	} else if (one_in(2)) {
		CLOSE(session.mr);
	} else {
		answers = trade(call_on_mr(which), "call %d on the region", (int)which);
		judge("a call on a region", answers,
		      IF(which < 5 && !answers.ours && answers.stock == -FI_ENOSYS, MORE_MR_CALLS));
	}
}
