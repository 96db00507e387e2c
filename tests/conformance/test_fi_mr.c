// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_mr(3). */
#include "control.h"

#include <sys/mman.h>

#define ALL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

static uint8_t memory[8 * KIB];
static const struct iovec whole = { memory, sizeof(memory) };

static int mr_mode_if(uint64_t caps, int mr_mode)
{
	const struct fi_info *info = INFOS_IF(hints->caps = caps; hints->mode |= OLD_MODE_LOCAL_MR;
					      hints->domain_attr->mr_mode = mr_mode);

	return info ? info->domain_attr->mr_mode : -1;
}

static void modes_that_are_not_needed_are_cleared(void)
{
	EXPECT_EQUAL(mr_mode_if(FI_RMA, ~3), TARGET_MODES | FI_MR_LOCAL);
	EXPECT_EQUAL(mr_mode_if(FI_RMA, TARGET_MODES), scenario->direct ? -1 : TARGET_MODES);
	EXPECT_EQUAL(mr_mode_if(FI_RMA, ~3 & ~FI_MR_VIRT_ADDR), -1);
	EXPECT_EQUAL(mr_mode_if(FI_RMA, ~3 & ~FI_MR_ALLOCATED), -1);
	EXPECT_EQUAL(mr_mode_if(FI_RMA, OLD_MR_SCALABLE), -1);
	EXPECT_EQUAL(mr_mode_if(FI_RMA, OLD_MR_BASIC), OLD_MR_BASIC);
}

/* An endpoint that is never a target needs none of a target's modes. */
static void an_initiator_of_rma_needs_no_mode(void)
{
	EXPECT_EQUAL(mr_mode_if(FI_RMA | FI_READ | FI_WRITE, FI_MR_ENDPOINT), 0);
	EXPECT_EQUAL(mr_mode_if(FI_RMA, 0), 0);
}

static int try_attr(struct long_mr_attr request, uint64_t flags)
{
	struct fid_mr *mr;
	int status;

	request.attr.mr_iov = request.attr.mr_iov ? request.attr.mr_iov : &whole;
	request.attr.iov_count += !request.attr.iov_count;
	status = fi_mr_regattr(node.domain, &request.attr, flags, &mr);
	return status ? status : fi_close(&mr->fid);
}

#define TRY(flags, ...) try_attr((struct long_mr_attr){ .attr = { __VA_ARGS__ } }, flags)

static void each_call_registers_and_the_provider_chooses_the_key(void)
{
	struct long_mr_attr request = { .attr = { .mr_iov = &whole,
						  .iov_count = 1,
						  .access = ALL_ACCESS,
						  .requested_key = 7,
						  .context = memory } };
	struct fid_mr *mrs[3];

	open_domain();
	OK(fi_mr_reg(node.domain, memory, sizeof(memory), ALL_ACCESS, 0, 7, 0, &mrs[0], memory));
	OK(fi_mr_regv(node.domain, &whole, 1, ALL_ACCESS, 0, 7, 0, &mrs[1], memory));
	OK(fi_mr_regattr(node.domain, &request.attr, 0, &mrs[2]));
	for (int i = 0; i < 3; i++) {
		EXPECT(fi_mr_desc(mrs[i]) && mrs[i]->fid.context == memory);
		EXPECT(fi_mr_key(mrs[i]) != fi_mr_key(mrs[(i + 1) % 3]));
		EXPECT(fi_mr_key(mrs[i]) <= UINT64_MAX >>
		       (64 - 8 * node.info->domain_attr->mr_key_size));
	}
	for (int i = 0; i < 3; i++)
		EXPECT_EQUAL(fi_close(&mrs[i]->fid), 0);
	close_domain();
}

static void what_cannot_be_honoured_is_refused(void)
{
	void *unmapped = mmap(NULL, 4 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	open_domain();
	EXPECT_EQUAL(TRY(FI_RMA_EVENT, .access = FI_RECV), -FI_EBADFLAGS);
	EXPECT_EQUAL(TRY(FI_RMA_PMEM, .access = FI_RECV), -FI_EBADFLAGS);
	/* Release 0.1.0 took this flag, so programs may rely on that. */
	EXPECT_BUT_STOCK(TRY(MR_FLAG_SINGLE_USE, .access = FI_REMOTE_WRITE), 0, -FI_EBADFLAGS);
	EXPECT_EQUAL(TRY(0, .mr_iov = (struct iovec[]){ whole, whole }, .iov_count = 2),
		     -FI_EINVAL);
	EXPECT(TRY(0, .mr_iov = &(struct iovec){ unmapped, 4 * KIB }, .access = FI_RECV) < 0);
	close_domain();
	munmap(unmapped, 4 * KIB);
}

static void what_has_no_bearing_is_ignored(void)
{
	open_domain();
	EXPECT_EQUAL(TRY(0, .access = FI_SEND | FI_COLLECTIVE), 0);
	EXPECT_EQUAL(TRY(0, .access = FI_SEND, .device.reserved = 77, .offset = 8), 0);
	EXPECT_BUT_STOCK(TRY(0, .access = FI_SEND, .iface = FI_HMEM_CUDA), 0, -FI_ENOSYS);
	EXPECT_BUT_STOCK(TRY(0, .access = FI_SEND, .iface = FI_HMEM_ZE), 0, -FI_ENOSYS);
	EXPECT_BUT_STOCK(TRY(0, .access = FI_SEND, .iface = 0x5a5a), 0, -FI_EINVAL);
	close_domain();
}

static void a_region_has_no_counter_and_no_refresh(void)
{
	struct fid_mr *mr;

	open_domain();
	OK(try_register(&node, memory, sizeof(memory), FI_HMEM_SYSTEM, &mr));
	OK(fi_cntr_open(node.domain, &(struct fi_cntr_attr){ 0 }, &node.counter, NULL));
	EXPECT_EQUAL(fi_mr_bind(mr, &node.counter->fid, FI_REMOTE_WRITE), -FI_ENOSYS);
	EXPECT_EQUAL(fi_mr_refresh(mr, &whole, 1, 0), -FI_ENOSYS);
	OK(fi_close(&node.counter->fid));
	OK(fi_close(&mr->fid));
	close_domain();
}

static void any_region_has_a_raw_key(void)
{
	uint64_t base = 0, key = 0;
	struct fid_mr *mr;
	uint8_t raw[8];
	size_t size = 1;

	open_domain();
	OK(try_register(&node, memory, sizeof(memory), FI_HMEM_SYSTEM, &mr));
	EXPECT_BUT_STOCK(fi_mr_raw_attr(mr, &base, raw, &size, 0), -FI_ETOOSMALL, -FI_ENOSYS);
	EXPECT_BUT_STOCK(size, node.info->domain_attr->mr_key_size, 1);
	EXPECT_BUT_STOCK(fi_mr_raw_attr(mr, &base, raw, &size, 0), 0, -FI_ENOSYS);
	EXPECT_BUT_STOCK(fi_mr_map_raw(node.domain, base, raw, size, &key, 0), 0, -FI_ENOSYS);
	EXPECT(on_stock() || (key == fi_mr_key(mr) && base == (uintptr_t)memory));
	EXPECT_BUT_STOCK(fi_mr_unmap_key(node.domain, key), 0, -FI_ENOSYS);
	OK(fi_close(&mr->fid));
	close_domain();
}

/* Rank 1 offers @mr, and rank 0 reads or writes 64 bytes at @offset. Returns the error. */
static int access_remotely(const struct buffer *local, struct fid_mr *mr, size_t offset,
			   bool is_write, bool is_closed)
{
	struct remote remote = { (uintptr_t)memory + offset, fi_mr_key(mr) };
	int error = 0;

	if (is_closed)
		OK(fi_close(&mr->fid));
	exchange_with_peer(&remote, sizeof(remote));
	if (!rank) {
		POST(is_write ? fi_write(node.ep, local->bytes, 64, local->desc, node.peer,
					 remote.address, remote.key, context_for(0)) :
				fi_read(node.ep, local->bytes, 64, local->desc, node.peer,
					remote.address, remote.key, context_for(0)));
		error = await_completion(context_for(0)).entry.err;
	}
	if (!rank)
		exchange_with_peer(&(int){ error }, sizeof(error));
	else
		exchange_with_peer(&error, sizeof(error));
	return error;
}

static void a_peer_has_the_access_that_was_given_until_the_close(void)
{
	struct fid_mr *readable, *writable;
	struct buffer local;

	connect_nodes();
	local = buffer_open(HOST, 64);
	buffer_fill(&local, 0, 64, 1);
	OK(fi_mr_reg(node.domain, memory, sizeof(memory), FI_REMOTE_READ, 0, 0, 0, &readable,
		     NULL));
	OK(fi_mr_reg(node.domain, memory, sizeof(memory), FI_REMOTE_WRITE, 0, 0, 0, &writable,
		     NULL));
	EXPECT(!access_remotely(&local, writable, 100, true, false));
	if (rank)
		assert_pattern(memory + 100, 64, 1);
	EXPECT(access_remotely(&local, readable, 0, true, false));
	EXPECT(access_remotely(&local, writable, 0, false, false));
	EXPECT(access_remotely(&local, writable, 0, true, true));
	memset(local.bytes, 0, 64);
	EXPECT(!access_remotely(&local, readable, 100, false, false));
	if (!rank)
		buffer_check(&local, 0, 64, 1);
	OK(fi_close(&readable->fid));
	buffer_close(&local);
	disconnect_nodes();
}

static void without_mr_local_a_descriptor_is_optional(void)
{
	connect_nodes();
	for (enum memory kind = UNREGISTERED; kind <= HOST; kind++) {
		struct buffer buffer =
			buffer_open(rank == (int)kind ? HOST : UNREGISTERED, 2 * MIB);

		buffer_fill(&buffer, 0, 2 * MIB, (uint64_t)rank);
		EXPECT_EQUAL(pass_bytes(&buffer, 2 * MIB).entry.err, 0);
		buffer_check(&buffer, 0, 2 * MIB, 0);
		buffer_close(&buffer);
	}
	disconnect_nodes();
}

static const struct check checks[] = {
	CHECK(modes_that_are_not_needed_are_cleared),
	CHECK(an_initiator_of_rma_needs_no_mode, .fabrics = EFA),
	CHECK(each_call_registers_and_the_provider_chooses_the_key),
	CHECK(what_cannot_be_honoured_is_refused),
	CHECK(what_has_no_bearing_is_ignored),
	CHECK(a_region_has_no_counter_and_no_refresh),
	CHECK(any_region_has_a_raw_key),
	CHECK(a_peer_has_the_access_that_was_given_until_the_close),
	CHECK(without_mr_local_a_descriptor_is_optional, .fabrics = EFA),
};

static void pass_and_check(struct buffer *buffer)
{
	buffer_fill(buffer, 0, 64, (uint64_t)rank);
	assert_int_equal(pass_bytes(buffer, 64).entry.err, 0);
	buffer_check(buffer, 0, 64, 0);
}

/* The page leaves iface unread without FI_HMEM. If it is true all the same, it is still heeded. */
static void without_hmem_iface_is_only_a_guess(void)
{
	struct buffer host = buffer_open(UNREGISTERED, 4 * KIB), gpu;

	connect_nodes();
	OK(try_register(&node, host.bytes, host.size, FI_HMEM_CUDA, &host.mr));
	host.desc = fi_mr_desc(host.mr);
	pass_and_check(&host);
	assert_int_equal(efasim_counter("cuda.contexts"), 0);
	gpu = buffer_open(GPU, 4 * KIB);
	pass_and_check(&gpu);
	buffer_close(&gpu);
	buffer_close(&host);
	disconnect_nodes();
}

/* Stock ignores base_mr, and takes such a region for host memory. */
static void a_region_inherits_the_iface_of_its_base(void)
{
	struct long_mr_attr request = { .attr = { .iov_count = 1, .access = FI_SEND | FI_RECV } };
	struct buffer base, part;

	open_with_hmem();
	base = buffer_open(GPU, 8 * KIB);
	part = (struct buffer){ .bytes = base.bytes + KIB, .memory = GPU };
	request.attr.mr_iov = &(struct iovec){ part.bytes, KIB };
	mr_attr_tail(&request.attr)->base_mr = base.mr;
	OK(fi_mr_regattr(node.domain, &request.attr, 0, &part.mr));
	part.desc = fi_mr_desc(part.mr);
	pass_and_check(&part);
	OK(fi_close(&part.mr->fid));
	/* A program that works on stock may have left anything in the field. */
	request.attr.mr_iov = &whole;
	mr_attr_tail(&request.attr)->base_mr = (void *)0x5a5a5a5a;
	OK(try_attr(request, 0));
	buffer_close(&base);
	disconnect_nodes();
}

RUN_PAGE(ON_BOTH_FABRICS(promises, SMALL_NODE), SCENARIO(without_hmem_iface_is_only_a_guess),
	 SCENARIO(a_region_inherits_the_iface_of_its_base, BOTH(LIBFABRIC_2_6)))
