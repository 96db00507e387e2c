// SPDX-License-Identifier: BSD-2-Clause
/* The node's part of /sys, through each of the C library's ways to reach a file. */
#include "support/harness.h"
#include "support/nic.h"

#include <dirent.h>
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#define NICS "/sys/class/infiniband"
#define NIC NICS "/rdmap18s0"
#define NIC_LINK "../../devices/pci0000:12/0000:12:00.0/infiniband/rdmap18s0"
#define FUNCTION "/sys/devices/pci0000:12/0000:12:00.0"
#define PRODUCT "/sys/devices/virtual/dmi/id/product_name"

/* Calls the function that a program of another build would be bound to. */
#define CALL(type, name, parameters, ...) \
	((type(*) parameters)dlsym(RTLD_DEFAULT, name))(__VA_ARGS__)

/* Returns the first line of the file, and closes it. */
static const char *line_of(int fd)
{
	static char text[128];
	const ssize_t length = read(fd, text, sizeof(text) - 1);

	assert_true(length > 0);
	text[length] = '\0';
	text[strcspn(text, "\n")] = '\0';
	close(fd);
	return text;
}

static const char *line_at(const char *folder, const char *name)
{
	char path[PATH_MAX];

	assert_in_range(snprintf(path, sizeof(path), "%s/%s", folder, name), 1, sizeof(path) - 1);
	return line_of(open(path, O_RDONLY));
}

static void assert_is_product(int fd)
{
	assert_string_equal(line_of(fd), "p4d.24xlarge");
}

static void assert_streams_product(FILE *file)
{
	assert_non_null(file);
	assert_is_product(dup(fileno(file)));
	fclose(file);
}

static void each_way_to_open_a_file_finds_the_nodes(void)
{
	const int root = open("/", O_RDONLY), class = open("/sys/class", O_PATH);

	assert_is_product(open(PRODUCT, O_RDONLY));
	assert_is_product(open64("//sys/./class/dmi/id//product_name", O_RDONLY));
	assert_is_product(openat(root, PRODUCT + 1, O_RDONLY));
	assert_is_product(openat64(class, "dmi/id/product_name", O_RDONLY));
	assert_is_product(CALL(int, "__open_2", (const char *, int), PRODUCT, O_RDONLY));
	assert_is_product(CALL(int, "__open64_2", (const char *, int), PRODUCT, O_RDONLY));
	assert_is_product(CALL(int, "__openat_2", (int, const char *, int), root, PRODUCT, 0));
	assert_is_product(CALL(int, "__openat64_2", (int, const char *, int), root, PRODUCT, 0));
	assert_streams_product(fopen(PRODUCT, "r"));
	assert_streams_product(fopen64(PRODUCT, "r"));
	assert_streams_product(freopen(PRODUCT, "r", fopen("/dev/null", "r")));
	assert_int_equal(chdir("/proc"), 0);
	assert_is_product(open(".." PRODUCT, O_RDONLY));
}

static void each_way_to_ask_about_a_file_finds_the_nodes(void)
{
	const int nics = open(NICS, O_RDONLY);
	char text[PATH_MAX] = "";
	struct statfs system;
	struct statx extended;
	struct stat64 large;
	struct stat status;

	assert_true(!stat(NIC, &status) && S_ISDIR(status.st_mode));
	assert_true(!lstat(NIC, &status) && S_ISLNK(status.st_mode));
	assert_true(!lstat(NIC "/", &status) && S_ISDIR(status.st_mode));
	assert_true(!stat64(PRODUCT, &large) && S_ISREG(large.st_mode));
	assert_true(!lstat64(NIC, &large) && S_ISLNK(large.st_mode));
	assert_true(!fstatat(nics, "rdmap18s0/device", &status, 0) && S_ISDIR(status.st_mode));
	assert_true(!statx(nics, "rdmap18s0", AT_SYMLINK_NOFOLLOW, STATX_TYPE, &extended) &&
		    S_ISLNK(extended.stx_mode));
	assert_int_equal(access(PRODUCT, R_OK) | eaccess(NIC, X_OK), 0);
	assert_int_equal(faccessat(nics, "rdmap18s0/node_guid", R_OK, 0), 0);
	assert_true(!statfs(NIC, &system) && system.f_type == SYSFS_MAGIC);
	assert_true(!fstatfs(nics, &system) && system.f_type == SYSFS_MAGIC);
	assert_int_equal(readlink(NIC, text, sizeof(text)), strlen(NIC_LINK));
	assert_string_equal(text, NIC_LINK);
	assert_int_equal(CALL(ssize_t, "__readlinkat_chk",
			      (int, const char *, char *, size_t, size_t), nics, "rdmap18s0", text,
			      sizeof(text), sizeof(text)),
			 strlen(NIC_LINK));
}

static void a_path_that_comes_back_is_in_sys(void)
{
	char path[PATH_MAX] = "", link[32], *allocated = realpath(NIC "/device", NULL);

	assert_string_equal(allocated, FUNCTION);
	free(allocated);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", open(NIC "/device", O_RDONLY));
	assert_int_equal(readlink(link, path, sizeof(path)), strlen(FUNCTION));
	assert_string_equal(path, FUNCTION);
	assert_string_equal(realpath("/sys/class/pci_bus/0000:12/../../0000:12:00.0", path),
			    FUNCTION);
	assert_string_equal(CALL(char *, "__realpath_chk", (const char *, char *, size_t),
				 NIC "/device", path, sizeof(path)),
			    FUNCTION);
	assert_int_equal(chdir(NIC "/device"), 0);
	assert_string_equal(getcwd(path, sizeof(path)), FUNCTION);
	assert_string_equal(realpath("../0000:12:01.0/driver", path),
			    "/sys/bus/pci/drivers/nvidia");
	assert_int_equal(chdir("../../../.."), 0);
	assert_string_equal(getcwd(path, sizeof(path)), "/");
}

static void links_and_parents_lead_between_the_node_and_the_host(void)
{
	const int loopback = open("/sys/class/net/lo", O_RDONLY);

	assert_is_product(openat(loopback, "../../dmi/id/product_name", O_RDONLY));
	assert_is_product(open("/sys/class/net/lo/subsystem/../dmi/id/product_name", O_RDONLY));
	assert_string_equal(line_at(NIC, "subsystem/../net/lo/ifindex"), "1");
	assert_string_equal(line_of(openat(open("/sys", O_RDONLY), "class/net/lo/ifindex", 0)),
			    "1");
	assert_int_equal(access(NICS "/../../../dev/null", W_OK), 0);
}

#define assert_fails(call, error) assert_true((call) == -1 && errno == (error))

static void a_wrong_path_fails_as_in_the_kernel(void)
{
	const char *volatile nothing = NULL;

	assert_fails(open(NICS "/rdmap17s0/node_guid", O_RDONLY), ENOENT);
	assert_fails(open("/sys/class/absent/../infiniband", O_RDONLY), ENOENT);
	assert_fails(open(PRODUCT "/", O_RDONLY), ENOTDIR);
	assert_fails(open(NIC, O_RDONLY | O_NOFOLLOW), ELOOP);
	assert_fails(open(PRODUCT, O_WRONLY), EACCES);
	assert_fails(access(FUNCTION "/numa_node", W_OK), EACCES);
	assert_fails(CALL(int, "open", (const char *, int), nothing, O_RDONLY), EFAULT);
	assert_null(CALL(FILE *, "fopen", (const char *, const char *), nothing, "r"));
	assert_int_equal(errno, EFAULT);
}

static int guid_files, link_files, host_files;

static int count_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
	guid_files += type == FTW_F && !strcmp(path + place->base, "node_guid");
	link_files += type == FTW_SL;
	host_files += !strcmp(path, "/sys/class/net/lo");
	return FTW_CONTINUE;
}

static void each_way_to_list_a_folder_shows_both(void)
{
	DIR *folder = opendir("/sys/class");
	struct dirent **names;
	int seen = 0;
	glob_t paths;

	for (const struct dirent *entry; (entry = readdir(folder));)
		seen += entry->d_type == DT_DIR &&
			(!strcmp(entry->d_name, "net") || !strcmp(entry->d_name, "infiniband"));
	closedir(folder);
	assert_int_equal(seen, 2);
	assert_int_equal(scandir(NICS, &names, NULL, alphasort), 2 + 4);
	assert_string_equal(names[5]->d_name, "rdmap22s0");
	for (int i = 0; i < 2 + 4; i++)
		free(names[i]);
	free(names);
	assert_int_equal(glob("/sys/class/infini*/*/ports/*/hw_counters/send_wrs", 0, NULL, &paths),
			 0);
	assert_int_equal(paths.gl_pathc, 4);
	assert_string_equal(paths.gl_pathv[1], NIC "/ports/1/hw_counters/send_wrs");
	globfree(&paths);
	assert_int_equal(nftw(FUNCTION, count_file, 4, FTW_PHYS | FTW_DEPTH | FTW_CHDIR), 0);
	assert_true(guid_files == 1 && link_files == 6);
	assert_int_equal(nftw("/sys/class/", count_file, 4, FTW_PHYS), 0);
	assert_int_equal(host_files, 1);
}

static void verbs_and_sysfs_describe_the_same_nics(void)
{
	char link[PATH_MAX], by_verbs[PATH_MAX], by_name[PATH_MAX], text[32];
	struct ibv_device **list = ibv_get_device_list(NULL);
	int count = 0;

	for (; list[count]; count++) {
		const struct ibv_device *device = list[count];
		const uint64_t guid = be64toh(ibv_get_device_guid(list[count]));

		snprintf(link, sizeof(link), NICS "/%s", device->name);
		snprintf(text, sizeof(text), "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
			 (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
		assert_string_equal(line_at(link, "node_guid"), text);
		/* aws-ofi-nccl pairs the NICs of a card by the last byte, and tells cards apart. */
		assert_int_equal(guid & 0xffff, count / 2 << 8 | count % 2);
		assert_string_equal(realpath(device->ibdev_path, by_verbs),
				    realpath(link, by_name));
		assert_string_equal(line_at(link, "device/numa_node"), count < 16 ? "0" : "1");
		assert_string_equal(line_at(device->ibdev_path, "device/numa_node"),
				    count < 16 ? "0" : "1");
		assert_string_equal(line_at(device->ibdev_path, "device/p2p"), "NVIDIA");
		assert_string_equal(line_at(link, "device/p2p"), "NVIDIA");
	}
	assert_int_equal(count, 32);
	ibv_free_device_list(list);
}

static void the_counters_in_sys_are_the_devices(void)
{
	static const char counters[] = NICS "/rdmap16s0/ports/1/hw_counters";
	static struct port port;

	assert_string_equal(line_at(counters, "send_bytes"), "0");
	port_open_to_peer(&port);
	if (rank)
		port_receive(&port, 0, 100);
	barrier();
	if (!rank)
		assert_int_equal(port_run(&port, SEND(.length = 100)), 0);
	if (!rank)
		assert_int_equal(port_run(&port, READ(.length = 7)) |
					 port_run(&port, WRITE(.length = 20)),
				 0);
	barrier();
	port_close(&port);
	barrier();
	assert_string_equal(line_at(counters, "send_bytes"), rank ? "0" : "100");
	assert_string_equal(line_at(counters, "recv_bytes"), rank ? "100" : "0");
	assert_string_equal(line_at(counters, "tx_bytes"), rank ? "7" : "120");
	assert_string_equal(line_at(counters, "rx_bytes"), rank ? "120" : "7");
}

/* The node follows the variables until the first use of a device, and anew in a forked child. */
static void a_process_may_pick_its_node_late(void)
{
	int status;

	assert_string_equal(line_at(NIC, "node_guid"), "e000:0001:0000:0100");
	unsetenv("EFASIM_NODE");
	setenv("PMI_RANK", "3", 1);
	assert_string_equal(line_at(NIC, "node_guid"), "e000:0301:0000:0100");
	assert_string_equal(line_of(open(PRODUCT, O_RDONLY)), "p5en.48xlarge");
	ibv_free_device_list(ibv_get_device_list(NULL));
	setenv("EFASIM_NODE", "0", 1);
	assert_string_equal(line_at(NIC, "node_guid"), "e000:0301:0000:0100");
	if (!fork_or_fail()) {
		assert_is_product(open(PRODUCT, O_RDONLY));
		_exit(0);
	}
	assert_true(wait(&status) > 0 && !status);
}

static void each_node_of_one_process_has_a_pci_domain(void)
{
	char path[PATH_MAX];

	assert_string_equal(realpath(NICS "/rdmap18s1/device", path),
			    "/sys/devices/pci0001:12/0001:12:00.0");
	assert_string_equal(line_at(NICS "/rdmap18s1", "node_guid"), "e000:0101:0000:0100");
	assert_string_equal(line_at(NICS "_verbs/uverbs5", "ibdev"), "rdmap18s1");
	assert_fails(access("/sys/bus/pci/devices/0001:12:01.0", F_OK), ENOENT);
}

/* Each call is this process's first of that function. */
static void a_call_leaves_the_loaders_error_alone(void)
{
	struct utsname system;
	glob_t paths;

	assert_null(dlopen("/absent/library.so", RTLD_NOW));
	assert_int_equal(euidaccess("/", F_OK), 0);
	assert_int_equal(glob("/absent/*", 0, NULL, &paths), GLOB_NOMATCH);
	assert_int_equal(uname(&system), 0);
	assert_non_null(dlerror());
}

static void *find_path(void *path)
{
	return access(path, F_OK) ? NULL : path;
}

static void *use_the_node(void *path)
{
	struct ibv_device **devices;
	DIR *folder = opendir(path);

	if (!folder || closedir(folder) || access(PRODUCT, R_OK))
		return NULL;
	devices = ibv_get_device_list(NULL);
	if (!devices)
		return NULL;
	ibv_free_device_list(devices);
	return path;
}

static void run_in_thread(size_t stack, void *(*run)(void *path), char *path)
{
	pthread_attr_t attributes;
	pthread_t thread;
	void *found;

	pthread_attr_init(&attributes);
	assert_int_equal(pthread_attr_setstacksize(&attributes, stack), 0);
	assert_int_equal(pthread_create(&thread, &attributes, run, path), 0);
	assert_int_equal(pthread_join(thread, &found), 0);
	assert_ptr_equal(found, path);
}

static void a_thread_with_the_least_stack_reaches_the_hosts_files(void)
{
	run_in_thread((size_t)PTHREAD_STACK_MIN, find_path,
		      (char[]){ "/sys/devices/system/cpu/online" });
}

/* The thread is the first to ask, so it reads the profile, makes the view and joins the cluster. */
static void a_thread_with_a_small_stack_reaches_the_node(void)
{
	const size_t least = (size_t)PTHREAD_STACK_MIN;

	run_in_thread(least > 32 * KIB ? least : 32 * KIB, use_the_node, (char[]){ NIC });
}

static const struct scenario scenarios[] = {
	ALONE(each_way_to_open_a_file_finds_the_nodes, .profile = "p4d"),
	ALONE(each_way_to_open_a_file_finds_the_nodes, .profile = "p4d", .verbs = SYSTEM_VERBS),
	ALONE(each_way_to_ask_about_a_file_finds_the_nodes, .profile = "p4d"),
	ALONE(a_path_that_comes_back_is_in_sys, .profile = "p4d"),
	ALONE(links_and_parents_lead_between_the_node_and_the_host, .profile = "p4d"),
	ALONE(a_wrong_path_fails_as_in_the_kernel, .profile = "p4d"),
	ALONE(a_call_leaves_the_loaders_error_alone),
	ALONE(a_thread_with_the_least_stack_reaches_the_hosts_files),
	ALONE(a_thread_with_a_small_stack_reaches_the_node, .profile = "p4d\n[limits]\nqps = 9"),
	ALONE(each_way_to_list_a_folder_shows_both, .profile = "p4d"),
	ALONE(verbs_and_sysfs_describe_the_same_nics),
	ALONE(verbs_and_sysfs_describe_the_same_nics, .verbs = SYSTEM_VERBS),
	SCENARIO(the_counters_in_sys_are_the_devices),
	ALONE(a_process_may_pick_its_node_late, .profile = "p4d,p5en"),
	ALONE(each_node_of_one_process_has_a_pci_domain, .profile = "p4d",
	      .environment = "EFASIM_IN_PROCESS=2"),
};

RUN_SCENARIOS(scenarios)
