# The simulator: libefasim, the libraries that stand in for others, and the efasim command.

SIM_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/sim -Isim $(INIH_CFLAGS) \
	-DBINDIR='"$(bindir)"' -DLIBDIR='"$(libdir)"' -DSIMDIR='"$(simdir)"' \
	-DPROVIDERDIR='"$(providerdir)"' -DPROFILEDIR='"$(profiledir)"' -DTOOLDIR='"$(tooldir)"'

include_HEADERS = sim/efasim.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = sim/efasim.pc
dist_profile_DATA = \
	sim/profiles/c5n.ini sim/profiles/g4dn.ini sim/profiles/g5.ini sim/profiles/g6.ini \
	sim/profiles/hpc6a.ini sim/profiles/p3dn.ini sim/profiles/p4d.ini \
	sim/profiles/p5.ini sim/profiles/p5en.ini sim/profiles/p6-b200.ini

# Lists of function names, as lines for the preprocessor and as linker scripts.
name_lists = \
	sim/config/calls/cuda_driver.txt sim/config/calls/cuda_runtime.txt \
	sim/config/calls/gdrcopy.txt sim/config/calls/nvml.txt sim/config/calls/verbs.txt \
	sim/fake_ibv/private.txt
cuda_aliases = sim/config/calls/cuda_driver.ld sim/config/calls/cuda_runtime.ld
list_awk = $(srcdir)/sim/config/calls/list.awk
BUILT_SOURCES += $(name_lists:.txt=.inc) $(cuda_aliases)
CLEANFILES += $(name_lists:.txt=.inc) $(cuda_aliases)
EXTRA_DIST += $(name_lists) sim/config/calls/list.awk sim/libefasim.map \
	sim/fake_ibv/libibverbs.map sim/fake_ibv/libefa.map \
	sim/fake_cuda/libcudart-12.map sim/fake_cuda/libcudart-13.map

.txt.inc:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -f $(list_awk) $< >$@
.txt.ld:
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -v aliases=1 -f $(list_awk) $< >$@

# What both the library and the command need: reading settings, and the cluster's folder.
noinst_LTLIBRARIES = sim/libcommon.la
sim_libcommon_la_CPPFLAGS = $(SIM_CPPFLAGS)
sim_libcommon_la_LIBADD = $(INIH_LIBS)
sim_libcommon_la_SOURCES = \
	sim/base/common.c sim/base/common.h sim/base/paths.c sim/base/paths.h sim/base/text.c \
	sim/base/text.h sim/config/call.c sim/config/call.h sim/config/fault_spec.c \
	sim/config/fault_spec.h sim/config/ini_file.c sim/config/ini_file.h sim/config/packet.c \
	sim/config/packet.h sim/config/pci.h sim/config/profile.c sim/config/profile.h \
	sim/config/profile_limits.h sim/config/numa.c sim/config/numa.h sim/config/pci.c \
	sim/config/shape.c sim/config/shape.h \
	sim/config/provider_path.c sim/config/provider_path.h \
	sim/config/scenario.c sim/config/scenario.h sim/config/settings.c sim/config/settings.h \
	sim/cluster/cluster.c sim/cluster/cluster.h sim/cluster/counter.h sim/cluster/record.c \
	sim/cluster/record.h sim/observe/trace_file.c sim/observe/trace_file.h sim/fault/table.c \
	sim/fault/table.h

lib_LTLIBRARIES = sim/libefasim.la
sim_libefasim_la_CPPFLAGS = $(SIM_CPPFLAGS)
sim_libefasim_la_LIBADD = sim/libcommon.la
sim_libefasim_la_LDFLAGS = -version-info 1:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/sim/libefasim.map
sim_libefasim_la_SOURCES = \
	sim/base/clock.c sim/base/clock.h sim/base/event.c sim/base/event.h \
	sim/base/stack_room.c sim/base/stack_room.h sim/base/thread.c \
	sim/base/thread.h sim/cluster/process.c sim/cluster/process.h sim/observe/check.c \
	sim/observe/check.h sim/observe/counter.c sim/observe/stack.c sim/observe/stack.h \
	sim/observe/trace.c sim/observe/trace.h sim/fault/fault.c sim/fault/fault.h \
	sim/node/gpu_memory.c sim/node/gpu_memory.h sim/node/node.c sim/node/node.h

bin_PROGRAMS += sim/cli/efasim
sim_cli_efasim_CPPFLAGS = $(SIM_CPPFLAGS) $(JANSSON_CFLAGS)
sim_cli_efasim_LDADD = sim/libcommon.la $(JANSSON_LIBS)
sim_cli_efasim_SOURCES = \
	sim/cli/cli.h sim/cli/clusters.c sim/cli/clusters.h sim/cli/diagram.c \
	sim/cli/environment.c sim/cli/fault.c sim/cli/hardware.c sim/cli/inspection.c \
	sim/cli/inspection.h sim/cli/launch.c \
	sim/cli/listings.c sim/cli/main.c sim/cli/options.c sim/cli/options.h sim/cli/report.c \
	sim/cli/run.c sim/cli/run.h sim/cli/status.c sim/cli/sweep.c sim/cli/tally.c \
	sim/cli/timeline.c sim/cli/timeline.h sim/cli/timeout.c sim/cli/topology.c \
	sim/cli/trace.c sim/cli/traffic.c sim/cli/traffic.h

# A stand-in must have exactly the soname that it stands in for, two of them share a base name, and
# they find each other by $ORIGIN. Libtool allows none of that, so automake links them as programs.
# Opened through the folder "gpu", one has its $ORIGIN a level deeper.
sim_PROGRAMS = sim/lib/libibverbs.so.1 sim/lib/libefa.so.1 sim/lib/libcuda.so.1 \
	sim/lib/libcudart.so.12 sim/lib/libcudart.so.13 sim/lib/libnvidia-ml.so.1 \
	sim/lib/libgdrapi.so.2 sim/lib/libefasim-clock.so sim/lib/libefasim-kernel.so \
	sim/lib/libefasim-host.so sim/lib/libefasim-sysfs.so
STAND_IN_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden
STAND_IN_LINK = $(CCLD) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -o $@ \
	-Wl,-soname,$(@F),-z,nodelete,--no-as-needed \
	-Wl,--enable-new-dtags,-rpath,'$$ORIGIN:$$ORIGIN/../..:$$ORIGIN/../../..'
with_core = -Lsim/.libs -lefasim
core = sim/libefasim.la

# The NIC. Each of its two fronts has a copy of it, so that a post is not a call between libraries.
noinst_LIBRARIES = sim/device/libdevice.a
sim_device_libdevice_a_CPPFLAGS = $(SIM_CPPFLAGS) $(FABRIC_CFLAGS)
sim_device_libdevice_a_CFLAGS = $(STAND_IN_CFLAGS)
sim_device_libdevice_a_SOURCES = \
	sim/device/bar.c sim/device/bar.h sim/device/channel.c sim/device/channel.h \
	sim/device/comp_counter.c sim/device/comp_counter.h sim/device/counting.h \
	sim/device/cq.c sim/device/cq.h sim/device/cq_ring.c sim/device/cq_ring.h \
	sim/device/device.c sim/device/device.h sim/device/doorbells.c sim/device/doorbells.h \
	sim/device/engine.c sim/device/engine.h sim/device/execute.c sim/device/fork.c \
	sim/device/fork.h sim/device/format.h sim/device/hw_counters.c sim/device/hw_counters.h \
	sim/device/hw_counter_table.h \
	sim/device/inbox.c sim/device/inbox.h sim/device/inflight.c sim/device/inflight.h \
	sim/device/landing.c sim/device/landing.h sim/device/link.c sim/device/link.h \
	sim/device/lock.c sim/device/lock.h sim/device/mistake.c sim/device/mistake.h \
	sim/device/mr.c sim/device/mr.h sim/device/nic.c sim/device/nic.h sim/device/pages.c \
	sim/device/pages.h sim/device/pd.c sim/device/pd.h sim/device/qp.c sim/device/qp.h \
	sim/device/queue_state.h sim/device/rdma.c sim/device/rdma.h sim/device/receive.c \
	sim/device/receive.h sim/device/region.c sim/device/region.h sim/device/reuse.c \
	sim/device/rings.c sim/device/rings.h sim/device/schedule.c sim/device/sysfs.c \
	sim/device/sysfs.h sim/device/wakeup.c sim/device/wakeup.h sim/device/watcher.c \
	sim/device/watcher.h sim/device/work.h sim/device/work_faults.c sim/device/wqe.c \
	sim/device/wqe.h sim/intercept/av.c sim/intercept/completions.c sim/intercept/device_files.c \
	sim/intercept/device_files.h sim/intercept/endpoint.c sim/intercept/fabric.c \
	sim/intercept/fabric.h sim/intercept/gda.c sim/intercept/kallsyms.c sim/intercept/next.h \
	sim/intercept/posts.h sim/intercept/shm_files.c sim/intercept/waits.c \
	sim/intercept/waits.h sim/intercept/wrapped.c sim/intercept/wrapped.h
device = sim/device/libdevice.a
with_device = -Wl,--whole-archive,$(device),--no-whole-archive

sim_lib_libibverbs_so_1_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libibverbs_so_1_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libibverbs_so_1_LINK = $(STAND_IN_LINK) $(with_device) \
	-Wl,--version-script=$(srcdir)/sim/fake_ibv/libibverbs.map
sim_lib_libibverbs_so_1_LDADD = $(with_core)
sim_lib_libibverbs_so_1_DEPENDENCIES = $(core) $(device) sim/fake_ibv/libibverbs.map
sim_lib_libibverbs_so_1_SOURCES = \
	sim/fake_ibv/abi.h sim/fake_ibv/channel.c sim/fake_ibv/cq.c sim/fake_ibv/cq.h \
	sim/fake_ibv/counter.c sim/fake_ibv/counter.h \
	sim/fake_ibv/device.c sim/fake_ibv/device.h sim/fake_ibv/faults.c sim/fake_ibv/fork.c \
	sim/fake_ibv/mr.c sim/fake_ibv/names.c sim/fake_ibv/pd.c sim/fake_ibv/pd.h \
	sim/fake_ibv/poll.c sim/fake_ibv/post.c sim/fake_ibv/qp.c sim/fake_ibv/qp.h \
	sim/fake_ibv/query.c sim/fake_ibv/unsupported.c

sim_lib_libefasim_kernel_so_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libefasim_kernel_so_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libefasim_kernel_so_LINK = $(STAND_IN_LINK) $(with_device)
sim_lib_libefasim_kernel_so_LDADD = $(with_core)
sim_lib_libefasim_kernel_so_DEPENDENCIES = $(core) $(device)
sim_lib_libefasim_kernel_so_SOURCES = \
	sim/fake_kernel/abi.h sim/fake_kernel/calls.c sim/fake_kernel/commands.c \
	sim/fake_kernel/commands.h sim/fake_kernel/data_path.c sim/fake_kernel/data_path.h \
	sim/fake_kernel/counters.c sim/fake_kernel/method.c sim/fake_kernel/method.h \
	sim/fake_kernel/ioctl.c sim/fake_kernel/netlink.c sim/fake_kernel/objects.c \
	sim/fake_kernel/objects.h sim/fake_kernel/queues.c

sim_lib_libefa_so_1_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libefa_so_1_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libefa_so_1_LINK = $(STAND_IN_LINK) -Wl,--version-script=$(srcdir)/sim/fake_ibv/libefa.map
sim_lib_libefa_so_1_LDADD = sim/lib/libibverbs.so.1 $(with_core)
sim_lib_libefa_so_1_DEPENDENCIES = sim/lib/libibverbs.so.1 sim/fake_ibv/libefa.map
sim_lib_libefa_so_1_SOURCES = sim/fake_ibv/efadv.c

cuda_driver_sources = \
	sim/fake_cuda/abi.h sim/fake_cuda/block.c sim/fake_cuda/buffer.c sim/fake_cuda/call.h \
	sim/fake_cuda/capture.c sim/fake_cuda/capture.h sim/fake_cuda/graph.c sim/fake_cuda/task.h \
	sim/fake_cuda/context.c sim/fake_cuda/copy.c sim/fake_cuda/cost.h sim/fake_cuda/device.c \
	sim/fake_cuda/driver.c sim/fake_cuda/driver.h sim/fake_cuda/event.c sim/fake_cuda/memory.c \
	sim/fake_cuda/pointer.c sim/fake_cuda/share.c sim/fake_cuda/stream.c \
	sim/fake_cuda/identity.h sim/fake_cuda/stream.h sim/fake_cuda/vmm.c
sim_lib_libcuda_so_1_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libcuda_so_1_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libcuda_so_1_LINK = $(STAND_IN_LINK) -Wl,-Bsymbolic-functions
sim_lib_libcuda_so_1_LDADD = sim/config/calls/cuda_driver.ld $(with_core)
sim_lib_libcuda_so_1_DEPENDENCIES = $(core) sim/config/calls/cuda_driver.ld
sim_lib_libcuda_so_1_SOURCES = $(cuda_driver_sources) sim/fake_cuda/driver_stubs.c

cuda_runtime_sources = sim/fake_cuda/runtime.c sim/fake_cuda/runtime.h sim/fake_cuda/runtime_calls.c
cuda_runtime_inputs = sim/config/calls/cuda_runtime.ld sim/lib/libcuda.so.1

sim_lib_libcudart_so_12_CPPFLAGS = $(SIM_CPPFLAGS) -DSIM_RUNTIME_MAJOR=12
sim_lib_libcudart_so_12_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libcudart_so_12_LINK = $(STAND_IN_LINK) -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(srcdir)/sim/fake_cuda/libcudart-12.map
sim_lib_libcudart_so_12_LDADD = $(cuda_runtime_inputs) $(with_core)
sim_lib_libcudart_so_12_DEPENDENCIES = $(cuda_runtime_inputs)
sim_lib_libcudart_so_12_SOURCES = $(cuda_runtime_sources) sim/fake_cuda/runtime_stubs.c

sim_lib_libcudart_so_13_CPPFLAGS = $(SIM_CPPFLAGS) -DSIM_RUNTIME_MAJOR=13
sim_lib_libcudart_so_13_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libcudart_so_13_LINK = $(STAND_IN_LINK) -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(srcdir)/sim/fake_cuda/libcudart-13.map
sim_lib_libcudart_so_13_LDADD = $(cuda_runtime_inputs) $(with_core)
sim_lib_libcudart_so_13_DEPENDENCIES = $(cuda_runtime_inputs)
sim_lib_libcudart_so_13_SOURCES = $(cuda_runtime_sources) sim/fake_cuda/runtime_stubs.c

sim_lib_libnvidia_ml_so_1_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libnvidia_ml_so_1_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libnvidia_ml_so_1_LINK = $(STAND_IN_LINK)
sim_lib_libnvidia_ml_so_1_LDADD = $(with_core)
sim_lib_libnvidia_ml_so_1_DEPENDENCIES = $(core)
sim_lib_libnvidia_ml_so_1_SOURCES = sim/fake_cuda/nvml.c sim/fake_cuda/nvml_stubs.c

sim_lib_libgdrapi_so_2_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libgdrapi_so_2_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libgdrapi_so_2_LINK = $(STAND_IN_LINK)
sim_lib_libgdrapi_so_2_LDADD = $(with_core)
sim_lib_libgdrapi_so_2_DEPENDENCIES = $(core)
sim_lib_libgdrapi_so_2_SOURCES = sim/fake_cuda/gdrcopy.c

sim_lib_libefasim_clock_so_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libefasim_clock_so_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libefasim_clock_so_LINK = $(STAND_IN_LINK)
sim_lib_libefasim_clock_so_LDADD = $(with_core)
sim_lib_libefasim_clock_so_DEPENDENCIES = $(core)
sim_lib_libefasim_clock_so_SOURCES = sim/fake_clock/clock.c sim/fake_clock/shm.c

sim_lib_libefasim_host_so_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libefasim_host_so_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libefasim_host_so_LINK = $(STAND_IN_LINK)
sim_lib_libefasim_host_so_LDADD = $(with_core)
sim_lib_libefasim_host_so_DEPENDENCIES = $(core)
sim_lib_libefasim_host_so_SOURCES = \
	sim/fake_host/host.c sim/fake_host/host.h sim/fake_host/interfaces.c sim/fake_host/mpi.c \
	sim/fake_host/mpirun.h sim/fake_host/mpirun_options.c sim/fake_host/names.c

sim_lib_libefasim_sysfs_so_CPPFLAGS = $(SIM_CPPFLAGS)
sim_lib_libefasim_sysfs_so_CFLAGS = $(STAND_IN_CFLAGS)
sim_lib_libefasim_sysfs_so_LINK = $(STAND_IN_LINK)
sim_lib_libefasim_sysfs_so_LDADD = $(with_core)
sim_lib_libefasim_sysfs_so_DEPENDENCIES = $(core)
sim_lib_libefasim_sysfs_so_SOURCES = \
	sim/fake_sysfs/calls.c sim/fake_sysfs/copy.c sim/fake_sysfs/copy.h sim/fake_sysfs/describe.h \
	sim/fake_sysfs/machine.c sim/fake_sysfs/memory_policy.c sim/fake_sysfs/pci.c \
	sim/fake_sysfs/rdma.c \
	sim/fake_sysfs/redirect.c sim/fake_sysfs/redirect.h sim/fake_sysfs/tree.c \
	sim/fake_sysfs/tree.h sim/fake_sysfs/view.c sim/fake_sysfs/view.h sim/fake_sysfs/walks.c

# The programs of a simulated node. The launcher puts their folder on PATH.
simbindir = $(simdir)/bin
simbin_PROGRAMS = sim/bin/efasim-ssh sim/bin/nvidia-smi
sim_bin_efasim_ssh_CPPFLAGS = $(SIM_CPPFLAGS)
sim_bin_efasim_ssh_LDADD = sim/libcommon.la
sim_bin_efasim_ssh_SOURCES = sim/fake_host/host.c sim/fake_host/remote_shell.c
sim_bin_nvidia_smi_CPPFLAGS = $(SIM_CPPFLAGS)
sim_bin_nvidia_smi_LINK = $(CCLD) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ \
	-Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../../..'
sim_bin_nvidia_smi_LDADD = $(with_core)
sim_bin_nvidia_smi_DEPENDENCIES = $(core)
sim_bin_nvidia_smi_SOURCES = sim/fake_cuda/nvidia_smi.c

# Programs open these libraries by their bare names too. Under the real verbs the search path has
# the folder "gpu", which leads to the GPU's libraries alone.
gpu_names = libcuda.so.1 libcudart.so.13 libnvidia-ml.so.1 libgdrapi.so.2
bare_names = libibverbs.so.1 libefa.so.1 $(gpu_names)

install-data-hook:
	cd "$(DESTDIR)$(simdir)" && for name in $(bare_names); do \
		rm -f "$${name%.*}" && $(LN_S) "$$name" "$${name%.*}" || exit; \
	done
	cd "$(DESTDIR)$(simdir)" && rm -rf gpu && mkdir gpu && for name in $(gpu_names); do \
		$(LN_S) "../$$name" "../$${name%.*}" gpu || exit; \
	done && $(LN_S) ../libcudart.so.12 ../libefasim-clock.so ../libefasim-kernel.so \
		../libefasim-host.so ../libefasim-sysfs.so gpu
	cd "$(DESTDIR)$(simbindir)" && rm -f ssh && $(LN_S) efasim-ssh ssh

uninstall-hook:
	for name in $(bare_names); do rm -f "$(DESTDIR)$(simdir)/$${name%.*}"; done
	rm -rf "$(DESTDIR)$(simdir)/gpu" "$(DESTDIR)$(simbindir)/ssh"

if HAVE_CUDA
# Compiles the stand-ins against the toolkit's own headers; see sim/fake_cuda/abi.h.
noinst_DATA += sim/fake_cuda/declarations.checked
CLEANFILES += sim/fake_cuda/declarations.checked
sim/fake_cuda/declarations.checked: $(cuda_driver_sources) $(cuda_runtime_sources) sim/fake_cuda/nvml.c
	$(AM_V_GEN)for file in $(cuda_driver_sources) $(cuda_runtime_sources) \
		$$(test ! -e "$(CUDA_HOME)/include/nvml.h" || echo sim/fake_cuda/nvml.c); do \
		case $$file in *.c) $(CC) $(SIM_CPPFLAGS) -isystem "$(CUDA_HOME)/include" -fsyntax-only \
			-DSIM_CHECK_CUDA -DSIM_RUNTIME_MAJOR=$(CUDA_MAJOR) $(srcdir)/$$file || exit;; esac; \
	done && $(MKDIR_P) $(@D) && touch $@
endif
EXTRA_DIST += sim/layers
