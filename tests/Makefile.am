# The tests. They run against an installation and need nothing else: `make check` stages one, and
# `make install-tests` puts them into the real one.

testsdir = $(pkglibdir)/tests
stage = $(abs_builddir)/stage
EXTRA_DIST = run layering documented manual fabtests fabtests.txt fuzz/run mpi/exercise.c $(corpora)
corpora = $(srcdir)/fuzz/receive.txt $(srcdir)/fuzz/parsers.txt

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -I$(top_srcdir)/sim $(FABRIC_CFLAGS) $(CMOCKA_CFLAGS) \
	$(JANSSON_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS)
AM_LDFLAGS = -Wl,--export-dynamic-symbol=__lsan_default_suppressions \
	-Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../sim:$$ORIGIN/../..' -Wl,-rpath-link,../sim/lib
LDADD = libsupport.a -L../sim/lib -l:libefa.so.1 -l:libibverbs.so.1 $(FABRIC_LIBS) $(CMOCKA_LIBS) \
	-l:libcuda.so.1 -l:libgdrapi.so.2 -L../sim/.libs -l:libefasim.so

if HAVE_CMOCKA
check_LIBRARIES = libsupport.a
libsupport_a_SOURCES = support/gpu.c support/gpu.h support/harness.c support/harness.h \
	support/nic.c support/nic.h support/node.c support/node.h support/ring.c support/ring.h \
	support/rogue.c support/rogue.h support/traffic.c support/traffic.h

suites = \
	test_addresses test_checker test_cli test_clients test_completions test_cuda test_data_path \
	test_device \
	test_examples test_faults test_gpu_copies test_gpu_paths test_hardware test_interop \
	test_killing test_memory test_messages test_model test_options test_outages test_p2p \
	test_packets test_parsers test_receives test_rings test_rma test_same_node test_scripting \
	test_stalls test_strictness test_sweeps test_threads test_traces test_units
check_PROGRAMS = $(suites) applications workload $(recorders)

# The parts of the provider that are pure functions are tested by themselves.
test_units_CFLAGS = $(AM_CFLAGS) -fno-strict-aliasing
test_units_SOURCES = test_units.c ../src/base/index.c ../src/rdm/xfer/choose.c ../src/rdm/match/match.c

test_scripting_LDADD = $(LDADD) $(JANSSON_LIBS)
test_traces_LDADD = $(LDADD) $(JANSSON_LIBS)
workload_SOURCES = sweep/workload.c sweep/scarcity.c sweep/scarcity.h
workload_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)

parsers = fuzz/parsers.c fuzz/parsers.h ../sim/cli/diagram.c ../sim/cli/timeline.c \
	../sim/base/base.c ../sim/config/call.c ../sim/config/fault_spec.c ../sim/config/ini_file.c \
	../sim/config/packet.c ../sim/base/paths.c ../sim/config/profile.c ../sim/config/scenario.c \
	../sim/config/settings.c ../sim/base/text.c
PARSERS_CPPFLAGS = $(AM_CPPFLAGS) $(INIH_CFLAGS) -I$(srcdir) -I../sim -DBINDIR='"$(testsdir)"' \
	-DLIBDIR='"$(libdir)"' -DPROFILEDIR='"$(pkgdatadir)/profiles"'
test_parsers_SOURCES = test_parsers.c $(parsers)
test_parsers_CPPFLAGS = $(PARSERS_CPPFLAGS)
test_parsers_LDADD = libsupport.a $(CMOCKA_LIBS) $(INIH_LIBS) $(JANSSON_LIBS)

EXTRA_PROGRAMS = fuzz/receive fuzz/parsers
fuzz_parsers_SOURCES = $(parsers)
fuzz_parsers_CPPFLAGS = $(PARSERS_CPPFLAGS)
fuzz_parsers_CFLAGS = $(AM_CFLAGS) -fsanitize=fuzzer-no-link
fuzz_parsers_LDFLAGS = -fsanitize=fuzzer
fuzz_parsers_LDADD = $(INIH_LIBS) $(JANSSON_LIBS)
fuzz_receive_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)
fuzz_receive_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer

# Providers that take shm's place. Like the simulator's libraries, they are linked as programs.
recorders = with-gdrcopy/libshm-fi.so without-gdrcopy/libshm-fi.so
RECORDER_LINK = $(CCLD) $(CFLAGS) $(LDFLAGS) -shared -o $@
with_gdrcopy_libshm_fi_so_SOURCES = shm/recorder.c
with_gdrcopy_libshm_fi_so_CFLAGS = $(AM_CFLAGS) -fPIC -DHAS_GDRCOPY
with_gdrcopy_libshm_fi_so_LINK = $(RECORDER_LINK)
with_gdrcopy_libshm_fi_so_LDADD = $(FABRIC_LIBS)
without_gdrcopy_libshm_fi_so_SOURCES = shm/recorder.c
without_gdrcopy_libshm_fi_so_CFLAGS = $(AM_CFLAGS) -fPIC
without_gdrcopy_libshm_fi_so_LINK = $(RECORDER_LINK)
without_gdrcopy_libshm_fi_so_LDADD = $(FABRIC_LIBS)

install-tests: $(check_PROGRAMS)
	$(MKDIR_P) "$(DESTDIR)$(testsdir)"
	$(INSTALL_PROGRAM) $(suites) applications workload $(srcdir)/run "$(DESTDIR)$(testsdir)"
	$(INSTALL_DATA) $(corpora) $(srcdir)/mpi/exercise.c $(top_srcdir)/examples/cuda_send.cu \
		$(top_srcdir)/examples/fault_test.c $(top_srcdir)/examples/kv_cache.c "$(DESTDIR)$(testsdir)"
	for recorder in $(recorders); do \
		$(MKDIR_P) "$(DESTDIR)$(testsdir)/$${recorder%/*}" && \
		$(INSTALL_PROGRAM) $$recorder "$(DESTDIR)$(testsdir)/$$recorder" || exit; \
	done

staged: $(check_PROGRAMS)
	rm -rf "$(stage)"
	(cd .. && $(MAKE) $(AM_MAKEFLAGS) install install-tests DESTDIR="$(stage)") >stage.log 2>&1 || \
		{ cat stage.log; exit 1; }

check-local: staged
	$(srcdir)/layering $(top_srcdir)
	PATH="$(stage)$(bindir):$$PATH" $(srcdir)/documented $(top_srcdir)
	PATH="$(stage)$(bindir):$$PATH" $(srcdir)/manual $(top_srcdir)
	PATH="$(stage)$(bindir):$$PATH" "$(stage)$(testsdir)/run" $(TESTS_TO_RUN)

else
check-local install-tests:
	@echo "The tests need cmocka: install it, and run configure again." >&2; exit 1
endif

clean-local:
	rm -rf "$(stage)" stage.log

.PHONY: install-tests staged
