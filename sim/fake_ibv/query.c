// SPDX-License-Identifier: BSD-2-Clause
/* What a device says about itself. */
#include "device/sysfs.h"
#include "fake_ibv/device.h"

#define PORT 1
#define OLDEST_PORT_ATTR (offsetof(struct ibv_port_attr, flags) + 1)

int query_speed(struct ibv_context *verbs, uint32_t port, uint64_t *speed)
	EXPORT_AS(ibv_query_port_speed);
int query_gid_type(struct ibv_context *verbs, uint8_t port, unsigned int index, int *type)
	EXPORT_AS(ibv_query_gid_type);

static void describe_device(struct ibv_context *verbs, struct ibv_device_attr *attr)
{
	const struct sim_device *device = context_of(verbs)->device;

	*attr = (struct ibv_device_attr){ .fw_ver = "0.0.0.0", SIM_DEVICE_ATTRIBUTES(device) };
}

int ibv_query_device(struct ibv_context *verbs, struct ibv_device_attr *attr)
{
	const int error = injected(verbs, __func__);

	if (!error)
		describe_device(verbs, attr);
	return error;
}

int query_device_ex(struct ibv_context *verbs, const struct ibv_query_device_ex_input *input,
		    struct ibv_device_attr_ex *attr, size_t size)
{
	const int error = injected(verbs, "ibv_query_device_ex");

	if (error)
		return error;
	if ((input && input->comp_mask) || size < sizeof(attr->orig_attr))
		return EINVAL;
	memset(attr, 0, size);
	describe_device(verbs, &attr->orig_attr);
	if (size >= offsetof(struct ibv_device_attr_ex, phys_port_cnt_ex) + sizeof(uint32_t))
		attr->phys_port_cnt_ex = 1;
	return 0;
}

int query_port(struct ibv_context *verbs, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	const struct sim_device *device = context_of(verbs)->device;
	const struct sim_port codes = sim_device_port(device);
	const struct ibv_port_attr known = { SIM_PORT_ATTRIBUTES(device, codes) };
	const int error = injected(verbs, "ibv_query_port");

	if (error || port != PORT)
		return error ? error : EINVAL;
	memset(attr, 0, size);
	memcpy(attr, &known, smaller(size, OLDEST_PORT_ATTR));
	return 0;
}

int ibv_query_port(struct ibv_context *verbs, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return query_port(verbs, port, (struct ibv_port_attr *)attr, OLDEST_PORT_ATTR);
}

/* The speed is in units of 100 Mb/s. */
int query_speed(struct ibv_context *verbs, uint32_t port, uint64_t *speed)
{
	const int error = injected(verbs, "ibv_query_port_speed");

	if (error || port != PORT)
		return error ? error : EINVAL;
	*speed = context_of(verbs)->profile->gbps * 10;
	return 0;
}

/* Each table of the port has one entry. Returns an errno, and sets it too. */
static int check_entry(struct ibv_context *verbs, const char *call, uint32_t port, int64_t index)
{
	const int error = injected(verbs, call);

	if (!error && (port != PORT || index))
		return errno = EINVAL;
	return error;
}

static union ibv_gid gid_of(const struct ibv_context *verbs)
{
	union ibv_gid gid = { 0 };

	memcpy(gid.raw, nic_gid(context_of(verbs)->device->nic_id).raw, sizeof(gid.raw));
	return gid;
}

int ibv_query_gid(struct ibv_context *verbs, uint8_t port, int index, union ibv_gid *gid)
{
	if (check_entry(verbs, __func__, port, index))
		return -1;
	*gid = gid_of(verbs);
	return 0;
}

int query_gid_type(struct ibv_context *verbs, uint8_t port, unsigned int index, int *type)
{
	if (check_entry(verbs, "ibv_query_gid", port, index))
		return -1;
	*type = 0;
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *verbs, uint32_t port, uint32_t index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	const int error = check_entry(verbs, "ibv_query_gid_ex", port, index);

	if (error || flags || size < sizeof(*entry))
		return error ? error : EINVAL;
	*entry = (struct ibv_gid_entry){ .gid = gid_of(verbs),
					 .port_num = PORT,
					 .gid_type = IBV_GID_TYPE_IB };
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *verbs, struct ibv_gid_entry *entries, size_t count,
			     uint32_t flags, size_t size)
{
	const int error = count ? _ibv_query_gid_ex(verbs, PORT, 0, entries, flags, size) : EINVAL;

	return error ? -error : 1;
}

int ibv_query_pkey(struct ibv_context *verbs, uint8_t port, int index, __be16 *pkey)
{
	if (check_entry(verbs, __func__, port, index))
		return -1;
	*pkey = SIM_DEFAULT_PKEY;
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *verbs, uint8_t port, __be16 pkey)
{
	return check_entry(verbs, __func__, port, pkey != SIM_DEFAULT_PKEY) ? -1 : 0;
}
