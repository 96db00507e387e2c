ACLOCAL_AMFLAGS = -I build-aux/m4
SUBDIRS = . tests

# Neither is a folder that the loader or libfabric searches, so installing replaces nothing.
simdir = $(pkglibdir)/sim
providerdir = $(pkglibdir)/provider
tooldir = $(pkglibdir)/tools
profiledir = $(pkgdatadir)/profiles

AM_CPPFLAGS = -D_GNU_SOURCE
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS)

bin_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CONTRIBUTING.md dev quickstart
dist_doc_DATA = LICENSE README.md
manualdir = $(docdir)/docs
dist_manual_DATA = \
	docs/applications.md docs/ec2.md docs/fabtests.md docs/faults.md docs/fidelity.md \
	docs/finding-bugs.md docs/gpu-memory.md docs/installing.md docs/internals.md \
	docs/options.md docs/provider.md docs/seeing.md docs/simulator.md docs/speed.md \
	docs/speed.svg docs/trace.svg docs/tutorial.md
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/blocks.c examples/cuda_send.cu examples/fault_test.c examples/kv_cache.c
dist_man_MANS = man/efasim.1 man/efasim_fault.3 man/fi_efakit.7
noinst_DATA =

include sim/Makefile.inc
include src/Makefile.inc

bin_PROGRAMS += examples/efakit-demo
examples_efakit_demo_CPPFLAGS = $(PROVIDER_CPPFLAGS)
examples_efakit_demo_LDADD = $(FABRIC_LIBS)
examples_efakit_demo_SOURCES = examples/demo.c

# The benchmark is always installed, as it is for real devices too.
benchdir = $(pkglibdir)/bench
bench_PROGRAMS = tests/bench/measure
dist_bench_SCRIPTS = tests/bench/run
dist_bench_DATA = tests/bench/plot.awk tests/bench/report.awk
tests_bench_measure_CPPFLAGS = $(PROVIDER_CPPFLAGS)
tests_bench_measure_LDADD = $(FABRIC_LIBS)
tests_bench_measure_SOURCES = \
	tests/bench/costs.c tests/bench/end.c tests/bench/measure.c tests/bench/measure.h \
	tests/bench/times.c tests/bench/verify.c

bench: all
	rm -rf bench-stage
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR="$(abs_builddir)/bench-stage" >/dev/null
	PATH="$(abs_builddir)/bench-stage$(bindir):$$PATH" "bench-stage$(benchdir)/run" all bench-results

install-tests: all
	cd tests && $(MAKE) $(AM_MAKEFLAGS) $@

clean-local:
	rm -rf bench-stage

.PHONY: bench install-tests
