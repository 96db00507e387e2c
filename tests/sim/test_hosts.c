// SPDX-License-Identifier: BSD-2-Clause
/* A node's host name and address, the remote shell, and the path to libfabric's providers. */
#include "support/harness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#define NODE "258"
#define NAME "efasim-" NODE
#define ADDRESS "127.64.1.3"

/* Keeps the launcher's own messages out of what a test compares. */
#define RUN "efasim run --cluster cluster "
#define QUIETLY " 2>&1 | grep -v '^efasim: no process'"

static const char *text_of(const void *address)
{
	return inet_ntoa(((const struct sockaddr_in *)address)->sin_addr);
}

static void check_own_name(void **state)
{
	struct utsname system;
	char name[64];

	assert_int_equal(gethostname(name, sizeof(name)), 0);
	assert_string_equal(name, NAME);
	assert_int_equal(gethostname(name, strlen(NAME)), -1);
	assert_int_equal(errno, ENAMETOOLONG);
	assert_int_equal(uname(&system), 0);
	assert_string_equal(system.nodename, NAME);
	assert_string_equal(system.sysname, "Linux");
}

static void check_resolver(void **state)
{
	struct addrinfo hints = { .ai_flags = AI_ADDRCONFIG | AI_CANONNAME, .ai_family = AF_INET };
	char name[64], service[16], room[256];
	struct hostent entry, *host;
	struct addrinfo *found;
	int error;

	assert_int_equal(getaddrinfo(NAME, "77", &hints, &found), 0);
	assert_string_equal(text_of(found->ai_addr), ADDRESS);
	assert_string_equal(found->ai_canonname, NAME);
	assert_int_equal(getnameinfo(found->ai_addr, found->ai_addrlen, name, sizeof(name), service,
				     sizeof(service), NI_NAMEREQD | NI_NUMERICSERV),
			 0);
	assert_string_equal(name, NAME);
	assert_string_equal(service, "77");
	freeaddrinfo(found);
	hints.ai_flags = AI_NUMERICHOST;
	assert_int_equal(getaddrinfo(NAME, NULL, &hints, &found), EAI_NONAME);

	assert_non_null(host = gethostbyname("EFASIM-0"));
	assert_string_equal(inet_ntoa(*(struct in_addr *)host->h_addr), "127.64.0.1");
	assert_null(gethostbyname2(NAME, AF_INET6));
	assert_int_equal(gethostbyname_r(NAME, &entry, room, 8, &host, &error), ERANGE);
	assert_int_equal(gethostbyaddr_r(&(in_addr_t){ inet_addr(ADDRESS) }, 4, AF_INET, &entry,
					 room + 1, sizeof(room) - 1, &host, &error),
			 0);
	assert_string_equal(host->h_name, NAME);
}

static void check_interfaces(void **state)
{
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq listed[4] = { 0 }, request = { .ifr_name = "eth0" };
	struct ifconf all = { .ifc_len = sizeof(listed), .ifc_req = listed };
	char seen[256] = "", name[IF_NAMESIZE];
	struct ifaddrs *list;

	assert_int_equal(getifaddrs(&list), 0);
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		if (entry->ifa_addr->sa_family == AF_INET && !(entry->ifa_flags & IFF_LOOPBACK))
			snprintf(seen + strlen(seen), sizeof(seen) - strlen(seen), "%s %s %s;",
				 entry->ifa_name, text_of(entry->ifa_addr),
				 entry->ifa_flags & IFF_RUNNING ? "running" : "down");
	freeifaddrs(list);
	assert_string_equal(seen, "eth0 " ADDRESS " running;");

	assert_int_equal(ioctl(fd, SIOCGIFCONF, &all), 0);
	assert_int_equal(all.ifc_len, 2 * sizeof(*listed));
	assert_string_equal(text_of(&listed[1].ifr_addr), ADDRESS);
	assert_int_equal(ioctl(fd, SIOCGIFADDR, &request), 0);
	assert_string_equal(text_of(&request.ifr_addr), ADDRESS);
	assert_int_equal(ioctl(fd, SIOCGIFINDEX, &request), 0);
	assert_int_equal(request.ifr_ifindex, if_nametoindex("eth0"));
	assert_string_equal(if_indextoname((unsigned int)request.ifr_ifindex, name), "eth0");
	close(fd);
	assert_int_equal(ioctl(fd, SIOCGIFADDR, &request), -1);
}

static void check_that_the_address_can_be_reached(void **state)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { inet_addr(ADDRESS) } };
	const int server = socket(AF_INET, SOCK_STREAM, 0),
		  client = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	assert_int_equal(bind(server, (struct sockaddr *)&address, size), 0);
	assert_int_equal(listen(server, 1), 0);
	assert_int_equal(getsockname(server, (struct sockaddr *)&address, &size), 0);
	assert_int_equal(connect(client, (struct sockaddr *)&address, size), 0);
	close(client);
	close(server);
}

/* This program runs itself on a node, with the argument "on-node", for the checks above. */
static int check_node(void)
{
	const struct CMUnitTest checks[] = {
		cmocka_unit_test(check_own_name),
		cmocka_unit_test(check_resolver),
		cmocka_unit_test(check_interfaces),
		cmocka_unit_test(check_that_the_address_can_be_reached),
	};

	return cmocka_run_group_tests(checks, NULL, NULL);
}

static void a_node_has_a_name_and_an_address(void **state)
{
	assert_runs(RUN "--node " NODE " -- '%s/test_hosts' on-node", tests_folder());
	assert_runs(RUN "--nodes 2 -- uname -n" QUIETLY " | sort");
	assert_string_equal(command_output, "efasim-0\nefasim-1\n");
}

static void a_node_has_them_on_a_machine_with_only_loopback(void **state)
{
	need_program("ip", "iproute2");
	if (shell("unshare --map-root-user --net true"))
		skip_always_without("user namespaces");
	assert_runs("unshare --map-root-user --net sh -c 'ip link set lo up && exec \"$@\"' sh " RUN
		    "--node " NODE " -- '%s/test_hosts' on-node",
		    tests_folder());
}

/* Runs a script on node 0. The only other ssh that it can reach prints its arguments. */
static int run_with_mock_ssh(const char *script)
{
	FILE *file = fopen("script", "w");

	assert_true(file && fputs(script, file) >= 0 && !fclose(file));
	assert_runs(
		"mkdir -p mock && printf '#!/bin/sh\\nprintf \"<%%%%s>\" \"$@\"; echo; exit 7\\n' "
		">mock/ssh && chmod +x mock/ssh");
	return shell("SHELL=/bin/sh PATH=$PWD/mock:$PATH " RUN "-- sh script" QUIETLY);
}

static void the_remote_shell_runs_a_command_on_a_node(void **state)
{
	run_with_mock_ssh("ssh efasim-1 uname -n\n"
			  "ssh -xn -o BatchMode=yes -p22 -l me me@127.64.0.3 -T uname -n\n"
			  "ssh -- ssh://me@efasim-3:22 'ssh efasim-4 uname -n; uname' -n\n"
			  "echo input | ssh efasim-1 cat\n"
			  "echo input | ssh -n efasim-1 cat\n"
			  "echo 'echo $EFASIM_NODE' | ssh efasim-5\n"
			  "SHELL=/usr/sbin/nologin ssh efasim-1 exit 9; echo $?\n"
			  "ssh -N -L 1:localhost:2 efasim-1; echo $?\n");
	assert_string_equal(
		command_output,
		"efasim-1\nefasim-2\nefasim-4\nefasim-3\ninput\n5\n9\n"
		"efasim: ssh: efasim-1 is a simulated node, which runs commands but does not take -L\n255\n");
}

static void the_remote_shell_leaves_other_hosts_to_the_real_ssh(void **state)
{
	run_with_mock_ssh("ssh -l efasim-1 host.invalid 'a  b' '' efasim-1; echo $?\n"
			  "ssh efasim-1.invalid; ssh efasim-01; ssh efasim-65536; ssh 127.0.0.1\n"
			  "ssh efasim-1@host.invalid; ssh -V\n"
			  "PATH=${PATH%%:*} ssh host.invalid; echo $?\n");
	assert_string_equal(
		command_output,
		"<-l><efasim-1><host.invalid><a  b><><efasim-1>\n7\n"
		"<efasim-1.invalid>\n<efasim-01>\n<efasim-65536>\n<127.0.0.1>\n<efasim-1@host.invalid>\n<-V>\n"
		"efasim: ssh: 'host.invalid' is not a simulated node, such as efasim-1, and PATH has no other ssh\n255\n");
}

/* Under the name of Hydra's launcher, this program prints what that launcher would be given. */
static int show_launch(void)
{
	char name[256] = "";

	gethostname(name, sizeof(name) - 1);
	if (strncmp(name, "efasim-", 7) != 0)
		printf("on the machine");
	return shell("echo $(cat ${HYDRA_HOST_FILE-/dev/null}) $HYDRA_LAUNCHER_EXEC") ||
	       fputs(command_output, stdout) < 0;
}

static void an_mpi_launcher_is_given_the_nodes_that_its_job_needs(void **state)
{
	static const char *const jobs[][3] = {
		{ "", "-n 2 true", "efasim-0:1 efasim-1:1 efasim-ssh\n" },
		{ "--ranks-per-node 2",
		  "-l -genv A true -np 1 true -n 9 -f x : -prepend-rank --n=2 true",
		  "efasim-0:2 efasim-1:2 efasim-ssh\n" },
		{ "", "--mca a b --map-by node -n 1 -- true", "efasim-0:1 efasim-ssh\n" },
		{ "", "-hosts efasim-3,efasim-4 -n 2 true", "efasim-ssh\n" },
		{ "", "-f hosts true", "efasim-ssh\n" },
		{ "", "-l true -n 9", "\n" },
		{ "", "-hosts localhost -n 2 true", "\n" },
		{ "", "-hosts localhost:1,host.invalid -n 2 true", "on the machine\n" },
		{ "", "-launcher fork -n 2 true", "\n" },
		{ "--node 1", "-n 2 true", "\n" },
	};

	assert_runs(
		"cp '%s/test_hosts' mpiexec.hydra && printf '# ours\\r\\nefasim-7:2\\r\\n' >hosts",
		tests_folder());
	for (size_t i = 0; i < COUNT_OF(jobs); i++) {
		/* The copy's run path does not lead to libefasim. */
		assert_runs("LD_LIBRARY_PATH='%s/../..' " RUN "%s -- ./mpiexec.hydra %s" QUIETLY,
			    tests_folder(), jobs[i][0], jobs[i][1]);
		assert_string_equal(command_output, jobs[i][2]);
	}
}

static void stock_is_chosen_wherever_the_path_has_efakit(void **state)
{
	static const char *const settings[] = {
		"FI_PROVIDER_PATH=$ours/",   "FI_PROVIDER_PATH=/nowhere:$PWD/copy",
		"FI_PROVIDER_PATH=@$ours",   "FI_PROVIDER_PATH=+$ours/libefa-fi.so",
		"LD_LIBRARY_PATH=$PWD/copy",
	};

	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		assert_runs(
			"ours='%s/../provider'; mkdir -p copy && cp \"$ours/libefa-fi.so\" copy && "
			"%s FI_LOG_LEVEL=info " RUN "--profile c5n --provider stock -- "
			"fi_info -p efa >log 2>&1 && grep 'registering provider: efa' log",
			tests_folder(), settings[i]);
		assert_null(strstr(command_output, "efa (1000."));
	}
}

/* Prints the files that libfabric would find in the first folder of the path. */
#define LIST_FIRST_FOLDER                                                \
	"-- sh -c 'readlink -f \"${FI_PROVIDER_PATH%%%%:*}\"/*'" QUIETLY \
	" | sed -E 's,.*/(.*/),\\1,' | sort"

static void other_providers_in_the_path_are_kept(void **state)
{
	assert_runs("mkdir mixed intel && cp '%s/../provider/libefa-fi.so' mixed && "
		    "touch mixed/libtcp-fi.so intel/libmlx-fi.so intel/libefa-fi.so",
		    tests_folder());
	assert_runs("FI_PROVIDER_PATH=mixed " RUN "--provider stock " LIST_FIRST_FOLDER);
	assert_string_equal(command_output, "mixed/libtcp-fi.so\n");
	assert_runs("FI_PROVIDER_PATH=intel " RUN LIST_FIRST_FOLDER);
	assert_string_equal(command_output,
			    "intel/libefa-fi.so\nintel/libmlx-fi.so\nprovider/libefa-fi.so\n");
	assert_runs("FI_PROVIDER_PATH=intel " RUN "-- " RUN "--provider stock " LIST_FIRST_FOLDER);
	assert_string_equal(command_output, "intel/libefa-fi.so\nintel/libmlx-fi.so\n");
	assert_runs("FI_PROVIDER_PATH=@/mine " RUN "-- printenv FI_PROVIDER_PATH" QUIETLY
		    " | grep '^@/.*/provider:/mine$'");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_node_has_a_name_and_an_address),
		cmocka_unit_test(a_node_has_them_on_a_machine_with_only_loopback),
		cmocka_unit_test(the_remote_shell_runs_a_command_on_a_node),
		cmocka_unit_test(the_remote_shell_leaves_other_hosts_to_the_real_ssh),
		cmocka_unit_test(an_mpi_launcher_is_given_the_nodes_that_its_job_needs),
		cmocka_unit_test(stock_is_chosen_wherever_the_path_has_efakit),
		cmocka_unit_test(other_providers_in_the_path_are_kept),
	};

	if (strstr(argv[0], "mpiexec.hydra"))
		return show_launch();
	if (argc == 2 && !strcmp(argv[1], "on-node"))
		return check_node();
	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
