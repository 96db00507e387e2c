// SPDX-License-Identifier: BSD-2-Clause
#include "provider/inspect/subject.h"

#include "include/inspect_layout.h"

#include <glob.h>

pid_t pids[2];

const struct efakit_domain_ops *efakit_ops(void)
{
	struct efakit_domain_ops *ops;

	OK(fi_open_ops(&node.domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&ops, NULL));
	return ops;
}

int64_t provider_count(const char *name)
{
	return efakit_ops()->count(node.ep, name);
}

void await_count(const char *name, int64_t count)
{
	while (provider_count(name) < count)
		progress();
}

void progress_and_nap(void)
{
	progress();
	usleep(1000);
}

void learn_pids(void)
{
	while_waiting = progress_and_nap;
	pids[rank] = pids[!rank] = getpid();
	exchange_with_peer(&pids[!rank], sizeof(pid_t));
}

void open_alone(void)
{
	node_open(&node);
	node.peer = node_insert(&node, node.name);
	pids[0] = pids[1] = getpid();
}

void post_receive(uint64_t tag, uint64_t ignore, fi_addr_t from, size_t context)
{
	static char room[100];

	POST(fi_trecv(node.ep, room, sizeof(room), NULL, from, tag, ignore, context_for(context)));
}

const char *file_path(void)
{
	static char path[64];
	char target[128];
	glob_t found;

	*path = '\0';
	OK(glob("/proc/self/fd/*", 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		memset(target, 0, sizeof(target));
		if (readlink(found.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    strstr(target, INSPECT_FILE_NAME))
			snprintf(path, sizeof(path), "/proc/%d/fd%s", getpid(),
				 strrchr(found.gl_pathv[i], '/'));
	}
	globfree(&found);
	return *path ? path : NULL;
}

json_t *printed_json(void)
{
	json_t *report = json_loads(command_output, 0, NULL);

	if (!report)
		fail_msg("this is not JSON:\n%s", command_output);
	return report;
}
