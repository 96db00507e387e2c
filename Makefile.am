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
	docs/applications.md docs/architecture.md docs/delivery.md docs/ec2.md docs/fabtests.md docs/faults.md docs/fidelity.md \
	docs/finding-bugs.md docs/gda.md docs/gpu-memory.md docs/inspecting.md \
	docs/installing.md docs/internals.md \
	docs/options.md docs/process.md docs/provider.md docs/seeing.md docs/simulator.md docs/speed.md \
	docs/speed.svg docs/topology.md docs/trace.svg docs/tutorial.md
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/blocks.c examples/cuda_send.cu examples/fault_test.c examples/hang.c \
	examples/kv_cache.c examples/nccl_proxy.c
dist_man_MANS = man/efasim.1 man/efasim_fault.3 man/fi_efakit.7
noinst_DATA =

include sim/Makefile.inc
include src/Makefile.inc
include bench/Makefile.inc
include tools/Makefile.inc

bin_PROGRAMS += examples/efakit-demo
examples_efakit_demo_CPPFLAGS = $(PROVIDER_CPPFLAGS) -I$(srcdir)/src/include
examples_efakit_demo_LDADD = $(FABRIC_LIBS)
examples_efakit_demo_SOURCES = examples/demo.c

install-tests: all
	cd tests && $(MAKE) $(AM_MAKEFLAGS) $@

.PHONY: install-tests
