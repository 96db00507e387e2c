# The tests. They run against an installation and need nothing else: `make check` stages one, and
# `make install-tests` puts them into the real one.

testsdir = $(pkglibdir)/tests
stage = $(abs_builddir)/stage
EXTRA_DIST = run releases.sh fabtests apps/exercise.c apps/net_plugin.c checks/aborts checks/documented \
	checks/layering.py checks/manual checks/spin checks/test_layering.py fuzz/run \
	interop/fabtests.txt $(corpora) $(node_samples)
corpora = $(srcdir)/fuzz/receive.txt $(srcdir)/fuzz/parsers.txt
node_samples = $(srcdir)/sim/list_nics.cpp $(srcdir)/sim/profiles/format-1.ini \
	$(srcdir)/sim/profiles/format-2.ini $(srcdir)/sim/shapes.py $(srcdir)/sim/sysfs_threads.c

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(top_srcdir)/src -I$(top_srcdir)/sim $(FABRIC_CFLAGS) \
	$(CMOCKA_CFLAGS) $(JANSSON_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS)
AM_LDFLAGS = -Wl,--wrap=fi_getinfo \
	-Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../sim:$$ORIGIN/../..' -Wl,-rpath-link,../sim/lib
LDADD = libsupport.a -L../sim/lib -l:libefa.so.1 -l:libibverbs.so.1 $(FABRIC_LIBS) $(CMOCKA_LIBS) \
	-l:libcuda.so.1 -l:libgdrapi.so.2 -L../sim/.libs -l:libefasim.so

if HAVE_CMOCKA
check_LIBRARIES = libsupport.a
libsupport_a_SOURCES = support/filter.c support/filter.h \
	support/gpu.c support/gpu.h support/harness.c support/harness.h support/leaks.c \
	support/nic.c support/nic.h support/node.c support/node.h support/ring.c support/ring.h \
	support/raw_peer.c support/raw_peer.h support/scenario.c support/traffic.c support/traffic.h \
	conformance/link.c conformance/link.h conformance/messages.c conformance/messages.h \
	conformance/sleeper.c conformance/sleeper.h \
	conformance/control.h conformance/newer.h conformance/page.c conformance/page.h

suites = \
	conformance/test_differences conformance/test_fi_domain conformance/test_fi_efa \
	conformance/test_fi_endpoint conformance/test_fi_getinfo conformance/test_fi_mr \
	provider/test_inspect provider/test_inspect_counts provider/test_inspect_file \
	conformance/test_fi_av \
	conformance/test_fi_atomic conformance/test_fi_cntr conformance/test_fi_cq conformance/test_fi_eq \
	conformance/test_fi_msg conformance/test_fi_rma conformance/test_fi_tagged \
	conformance/test_stock_fixes \
	apps/test_clients apps/test_examples interop/test_interop \
	provider/test_addresses provider/test_completions provider/test_data_path \
	provider/test_delivery_arrivals provider/test_delivery_buffers provider/test_delivery_reports \
	provider/test_delivery_progress \
	provider/test_control_threads provider/test_leftovers provider/test_process provider/test_upgrade \
	provider/test_dmabufs provider/test_foreign provider/test_gpu_contexts \
	provider/test_gpu_regions provider/test_newer_wire \
	provider/test_gda provider/test_gda_counters provider/test_gda_refusals \
	provider/test_gpu_copies provider/test_gpu_paths provider/test_killing provider/test_memory \
	provider/test_messages provider/test_model provider/test_options provider/test_outages \
	provider/test_p2p provider/test_packets provider/test_receives provider/test_rma \
	provider/test_same_node provider/test_sweeps provider/test_threads \
	provider/test_growth provider/test_huge_pages provider/test_idle_endpoints provider/test_wide_wqes \
	sim/test_capture sim/test_checker sim/test_cli sim/test_counters sim/test_cuda sim/test_device sim/test_faults \
	sim/test_hardware sim/test_hosts \
	sim/test_reports sim/test_rings sim/test_rough sim/test_scripting sim/test_stalls sim/test_strictness \
	sim/test_shapes sim/test_sysfs sim/test_traces \
	unit/test_abi unit/test_harness unit/test_parsers unit/test_units
installed_programs = $(suites) apps/applications provider/sweep/workload
check_PROGRAMS = $(installed_programs) $(recorders) libforeign.so libnewer.so

# The parts of the provider that are pure functions are tested by themselves.
unit_test_units_CFLAGS = $(AM_CFLAGS) -fno-strict-aliasing
unit_test_units_SOURCES = unit/test_units.c ../src/base/index.c ../src/rdm/xfer/choose.c \
	../src/base/arena.c ../src/base/intervals.c ../src/rdm/match/match.c \
	../src/rdm/match/messages.c ../src/rdm/match/tag_tree.c

conformance_test_differences_SOURCES = conformance/test_differences.c \
	conformance/compare/addresses.c conformance/compare/differences.h \
	conformance/compare/endpoints.c conformance/compare/infos.c conformance/compare/infos.h \
	conformance/compare/judge.c conformance/compare/judge.h conformance/compare/options.c \
	conformance/compare/queues.c conformance/compare/regions.c conformance/compare/requests.c \
	conformance/compare/session.c conformance/compare/session.h

provider_test_model_SOURCES = provider/test_model.c provider/model/model.h \
	provider/model/audit.c provider/model/audit.h provider/model/buffers.c provider/model/buffers.h \
	provider/model/ends.c provider/model/ends.h provider/model/faults.c provider/model/faults.h \
	provider/model/hosts.c provider/model/hosts.h provider/model/operations.c provider/model/operations.h \
	provider/model/oracle.c provider/model/oracle.h provider/model/run.c provider/model/run.h \
	provider/model/traffic.c provider/model/traffic.h provider/model/trials.c provider/model/trials.h
gda = provider/gda/kernel.c provider/gda/kernel.h provider/gda/setup.c provider/gda/setup.h
provider_test_gda_SOURCES = provider/test_gda.c $(gda)
provider_test_gda_counters_SOURCES = provider/test_gda_counters.c $(gda)
provider_test_gda_refusals_SOURCES = provider/test_gda_refusals.c $(gda)

subject = provider/inspect/subject.c provider/inspect/subject.h
provider_test_inspect_SOURCES = provider/test_inspect.c $(subject)
provider_test_inspect_LDADD = $(LDADD) $(JANSSON_LIBS)
provider_test_inspect_counts_SOURCES = provider/test_inspect_counts.c $(subject)
provider_test_inspect_counts_LDADD = $(LDADD) $(JANSSON_LIBS)
provider_test_inspect_file_SOURCES = provider/test_inspect_file.c $(subject)
provider_test_inspect_file_LDADD = $(LDADD) $(JANSSON_LIBS)
sim_test_hardware_LDADD = $(LDADD) $(JANSSON_LIBS)
sim_test_scripting_LDADD = $(LDADD) $(JANSSON_LIBS)
sim_test_traces_LDADD = $(LDADD) $(JANSSON_LIBS)
loop = provider/loop/loop.c provider/loop/loop.h
provider_test_data_path_SOURCES = provider/test_data_path.c $(loop)
provider_test_huge_pages_SOURCES = provider/test_huge_pages.c $(loop)
provider_test_idle_endpoints_SOURCES = provider/test_idle_endpoints.c $(loop)
provider_test_wide_wqes_SOURCES = provider/test_wide_wqes.c $(loop)
delivery = provider/delivery/batch.c provider/delivery/batch.h provider/delivery/pair.c \
	provider/delivery/pair.h
provider_test_delivery_arrivals_SOURCES = provider/test_delivery_arrivals.c $(delivery) \
	provider/sweep/alloc_faults.c
provider_test_delivery_buffers_SOURCES = provider/test_delivery_buffers.c $(delivery)
provider_test_delivery_reports_SOURCES = provider/test_delivery_reports.c $(delivery)
provider_test_delivery_progress_SOURCES = provider/test_delivery_progress.c $(delivery)
provider_test_growth_SOURCES = provider/test_growth.c provider/sweep/alloc_faults.c
provider_sweep_workload_SOURCES = provider/sweep/workload.c provider/sweep/alloc_faults.c \
	provider/sweep/alloc_faults.h

parsers = fuzz/parsers.c fuzz/parsers.h ../sim/cli/diagram.c ../sim/cli/timeline.c \
	../sim/base/common.c ../sim/config/call.c ../sim/config/fault_spec.c ../sim/config/ini_file.c \
	../sim/config/packet.c ../sim/base/paths.c ../sim/config/profile.c ../sim/config/scenario.c \
	../sim/config/pci.c ../sim/config/settings.c ../sim/config/shape.c ../sim/base/text.c
PARSERS_CPPFLAGS = $(AM_CPPFLAGS) $(INIH_CFLAGS) -I../sim -DBINDIR='"$(testsdir)"' \
	-DLIBDIR='"$(libdir)"' -DPROFILEDIR='"$(pkgdatadir)/profiles"'
unit_test_parsers_SOURCES = unit/test_parsers.c $(parsers)
unit_test_parsers_CPPFLAGS = $(PARSERS_CPPFLAGS)
unit_test_parsers_LDADD = libsupport.a $(CMOCKA_LIBS) $(INIH_LIBS) $(JANSSON_LIBS)

EXTRA_PROGRAMS = fuzz/receive fuzz/parsers
fuzz_parsers_SOURCES = $(parsers)
fuzz_parsers_CPPFLAGS = $(PARSERS_CPPFLAGS)
fuzz_parsers_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer-no-link
fuzz_parsers_LDFLAGS = -fsanitize=fuzzer
fuzz_parsers_LDADD = $(INIH_LIBS) $(JANSSON_LIBS)
fuzz_receive_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer

# Providers that take shm's place. Like the simulator's libraries, they are linked as programs.
recorders = with-gdrcopy/libshm-fi.so without-gdrcopy/libshm-fi.so
RECORDER_LINK = $(CCLD) $(CFLAGS) $(LDFLAGS) -shared -o $@
with_gdrcopy_libshm_fi_so_SOURCES = provider/shm_recorder.c
with_gdrcopy_libshm_fi_so_CFLAGS = $(AM_CFLAGS) -fPIC -DHAS_GDRCOPY
with_gdrcopy_libshm_fi_so_LINK = $(RECORDER_LINK)
with_gdrcopy_libshm_fi_so_LDADD = $(FABRIC_LIBS)
without_gdrcopy_libshm_fi_so_SOURCES = provider/shm_recorder.c
without_gdrcopy_libshm_fi_so_CFLAGS = $(AM_CFLAGS) -fPIC
without_gdrcopy_libshm_fi_so_LINK = $(RECORDER_LINK)
without_gdrcopy_libshm_fi_so_LDADD = $(FABRIC_LIBS)

# A mock of other accelerators' runtimes.
libforeign_so_SOURCES = provider/foreign_runtime.c
libforeign_so_CFLAGS = $(AM_CFLAGS) -fPIC
libforeign_so_LINK = $(RECORDER_LINK)
libforeign_so_LDADD =

# A mock that makes libfabric report a higher version.
libnewer_so_SOURCES = provider/newer_libfabric.c
libnewer_so_CFLAGS = $(AM_CFLAGS) -fPIC
libnewer_so_LINK = $(RECORDER_LINK)
libnewer_so_LDADD =

install-tests: $(check_PROGRAMS)
	$(MKDIR_P) "$(DESTDIR)$(testsdir)"
	$(INSTALL_PROGRAM) $(installed_programs) libforeign.so libnewer.so $(srcdir)/run "$(DESTDIR)$(testsdir)"
	$(INSTALL_DATA) $(corpora) $(srcdir)/apps/exercise.c $(top_srcdir)/examples/cuda_send.cu \
		$(top_srcdir)/examples/fault_test.c $(top_srcdir)/examples/hang.c \
		$(top_srcdir)/examples/kv_cache.c \
		$(top_srcdir)/examples/nccl_proxy.c $(srcdir)/apps/net_plugin.c "$(DESTDIR)$(testsdir)"
	$(INSTALL_DATA) $(node_samples) $(top_srcdir)/examples/blocks.c "$(DESTDIR)$(testsdir)"
	for recorder in $(recorders); do \
		$(MKDIR_P) "$(DESTDIR)$(testsdir)/$${recorder%/*}" && \
		$(INSTALL_PROGRAM) $$recorder "$(DESTDIR)$(testsdir)/$$recorder" || exit; \
	done

test-programs: $(check_PROGRAMS)

staged: test-programs
	rm -rf "$(stage)"
	(cd .. && $(MAKE) $(AM_MAKEFLAGS) install install-tests DESTDIR="$(stage)") >stage.log 2>&1 || \
		{ cat stage.log; exit 1; }

check-layering: staged
	$(srcdir)/checks/layering.py $(top_builddir)

check-stage: staged
	$(srcdir)/checks/aborts $(BUILD_KIND) "$(stage)$(pkglibdir)/provider/libefa-fi.so"
	PATH="$(stage)$(bindir):$$PATH" $(srcdir)/checks/documented $(top_srcdir)

check-manual: staged
	PATH="$(stage)$(bindir):$$PATH" $(srcdir)/checks/manual $(top_srcdir)

# These two judge the source and the manual, and not the machine.
TREE_CHECKS = check-layering check-manual
check-local: check-suites check-stage $(TREE_CHECKS)

check-suites: staged
	PATH="$(stage)$(bindir):$$PATH" "$(stage)$(testsdir)/run" $(TESTS_TO_RUN)

else
check-local install-tests test-programs:
	@echo "The tests need cmocka: install it, and run configure again." >&2; exit 1
endif

clean-local:
	rm -rf "$(stage)" stage.log

.PHONY: check-layering check-manual check-stage check-suites install-tests staged test-programs
