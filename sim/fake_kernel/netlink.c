// SPDX-License-Identifier: BSD-2-Clause
/*
 * RDMA netlink, by which libibverbs lists the devices and asks about fork(). The program gets a
 * netlink socket of the kind that has no kernel behind it, and the answers are sent to that.
 */
#include "device/device.h"
#include "device/fork.h"
#include "fake_kernel/abi.h"
#include "intercept/next.h"

#include <endian.h>
#include <linux/netlink.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <sys/socket.h>

#define NODE_UNSPECIFIED 7
#define DEV_NULL 0x103 /* as the kernel encodes 1:3 */
#define LONGEST_MESSAGE 128
#define QUEUE_SIZE (1 << 20)

/* One datagram of an answer, as it is filled. */
struct answer {
	int fd;
	const struct nlmsghdr *question;
	struct nlmsghdr *message;
	size_t length;
	int error;
	_Alignas(struct nlmsghdr) uint8_t bytes[4000];
};

static void netlink_flush(struct answer *answer)
{
	struct sockaddr_nl own;
	socklen_t size = sizeof(own);

	if (getsockname(answer->fd, (struct sockaddr *)&own, &size) ||
	    sendto(answer->fd, answer->bytes, answer->length, MSG_DONTWAIT, (struct sockaddr *)&own,
		   size) < 0)
		answer->error = errno;
	answer->length = 0;
}

static void netlink_append(struct answer *answer, const void *data, size_t size)
{
	memset(answer->bytes + answer->length, 0, NLMSG_ALIGN(size));
	memcpy(answer->bytes + answer->length, data, size);
	answer->length += NLMSG_ALIGN(size);
	answer->message->nlmsg_len =
		(uint32_t)(answer->bytes + answer->length - (uint8_t *)answer->message);
}

static void begin_message(struct answer *answer, uint16_t type, uint16_t flags)
{
	if (answer->length + LONGEST_MESSAGE > sizeof(answer->bytes))
		netlink_flush(answer);
	answer->message = (struct nlmsghdr *)(answer->bytes + answer->length);
	netlink_append(answer,
		       &(struct nlmsghdr){ 0, type, flags, answer->question->nlmsg_seq,
					   answer->question->nlmsg_pid },
		       sizeof(struct nlmsghdr));
}

static void netlink_add_attribute(struct answer *answer, uint16_t type, const void *data,
				  size_t size)
{
	netlink_append(answer, &(struct nlattr){ (uint16_t)(NLA_HDRLEN + size), type },
		       sizeof(struct nlattr));
	netlink_append(answer, data, size);
}

#define ADD(answer, attribute, type, value) \
	netlink_add_attribute(answer, attribute, &(type){ value }, sizeof(type))

static void netlink_refuse(struct answer *answer, int error)
{
	begin_message(answer, NLMSG_ERROR, 0);
	netlink_append(answer, &(struct nlmsgerr){ -error, *answer->question },
		       sizeof(struct nlmsgerr));
}

static void list_devices(struct answer *answer, const struct sim_device_list *list)
{
	for (uint32_t i = 0; list && i < list->count; i++) {
		const struct sim_device *device = &list->devices[i];

		begin_message(answer, answer->question->nlmsg_type, NLM_F_MULTI);
		ADD(answer, RDMA_NLDEV_ATTR_DEV_INDEX, uint32_t, i);
		netlink_add_attribute(answer, RDMA_NLDEV_ATTR_DEV_NAME, device->name,
				      strlen(device->name) + 1);
		ADD(answer, RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t, 1);
		ADD(answer, RDMA_NLDEV_ATTR_NODE_GUID, uint64_t, be64toh(sim_device_guid(device)));
		ADD(answer, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, uint8_t, NODE_UNSPECIFIED);
	}
	begin_message(answer, NLMSG_DONE, NLM_F_MULTI);
	netlink_append(answer, &(int){ 0 }, sizeof(int));
}

/* The question names the device first. One that names none is about the connection manager. */
static void describe_file(struct answer *answer, const struct sim_device_list *list)
{
	const struct nlattr *first = NLMSG_DATA(answer->question);
	uint32_t index = UINT32_MAX;
	char name[24];

	if (answer->question->nlmsg_len >= NLMSG_LENGTH(NLA_HDRLEN + sizeof(index)) &&
	    first->nla_type == RDMA_NLDEV_ATTR_DEV_INDEX)
		memcpy(&index, first + 1, sizeof(index));
	if (!list || index >= list->count) {
		netlink_refuse(answer, ENOENT);
		return;
	}
	begin_message(answer, answer->question->nlmsg_type, 0);
	ADD(answer, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, uint32_t, RDMA_DRIVER_EFA);
	ADD(answer, RDMA_NLDEV_ATTR_CHARDEV, uint64_t, DEV_NULL);
	ADD(answer, RDMA_NLDEV_ATTR_CHARDEV_ABI, uint64_t, DRIVER_ABI);
	netlink_add_attribute(answer, RDMA_NLDEV_ATTR_CHARDEV_NAME, name,
			      (size_t)snprintf(name, sizeof(name), "uverbs%u", index) + 1);
}

/* Answers one netlink request. Returns an errno. */
static int answer_question(int fd, const struct nlmsghdr *question)
{
	const int command = RDMA_NL_GET_OP(question->nlmsg_type);
	struct answer answer = { .fd = fd, .question = question };

	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ QUEUE_SIZE }, sizeof(int));
	if (command == RDMA_NLDEV_CMD_GET && question->nlmsg_flags & NLM_F_DUMP) {
		list_devices(&answer, sim_devices());
	} else if (command == RDMA_NLDEV_CMD_GET_CHARDEV) {
		describe_file(&answer, sim_devices());
	} else if (command == RDMA_NLDEV_CMD_SYS_GET) {
		begin_message(&answer, question->nlmsg_type, 0);
		ADD(&answer, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, uint8_t,
		    sim_kernel_copies_on_fork());
	} else {
		netlink_refuse(&answer, EOPNOTSUPP);
	}
	netlink_flush(&answer);
	return answer.error;
}

SIM_EXPORT int socket(int domain, int type, int protocol)
{
	return NEXT(socket)(domain, type,
			    domain == AF_NETLINK && protocol == NETLINK_RDMA ? NETLINK_USERSOCK :
									       protocol);
}

static bool is_for_rdma(int fd, const struct msghdr *message)
{
	const struct sockaddr_nl *to = message ? message->msg_name : NULL;
	const struct nlmsghdr *question;
	int protocol = 0;

	if (!to || message->msg_namelen != sizeof(*to) || to->nl_family != AF_NETLINK ||
	    to->nl_pid || message->msg_iovlen != 1 || message->msg_iov->iov_len < sizeof(*question))
		return false;
	question = message->msg_iov->iov_base;
	getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){ sizeof(protocol) });
	return protocol == NETLINK_USERSOCK && question->nlmsg_len <= message->msg_iov->iov_len &&
	       RDMA_NL_GET_CLIENT(question->nlmsg_type) == RDMA_NL_NLDEV;
}

SIM_EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	int error;

	if (!is_for_rdma(fd, message))
		return NEXT(sendmsg)(fd, message, flags);
	error = answer_question(fd, message->msg_iov->iov_base);
	if (error)
		errno = error;
	return error ? -1 : (ssize_t)message->msg_iov->iov_len;
}
