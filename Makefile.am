ACLOCAL_AMFLAGS = -I build-aux/m4
SUBDIRS = . tests

# Neither is a folder that the loader or libfabric searches, so installing replaces nothing.
simdir = $(pkglibdir)/sim
providerdir = $(pkglibdir)/provider
profiledir = $(pkgdatadir)/profiles

AM_CPPFLAGS = -D_GNU_SOURCE
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS)

bin_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE quickstart docs
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/cuda_send.cu
noinst_DATA =

include sim/Makefile.inc
include src/Makefile.inc

bin_PROGRAMS += examples/efakit-demo
examples_efakit_demo_CPPFLAGS = $(PROVIDER_CPPFLAGS)
examples_efakit_demo_LDADD = $(FABRIC_LIBS)
examples_efakit_demo_SOURCES = examples/demo.c

bench install-tests: all
	cd tests && $(MAKE) $(AM_MAKEFLAGS) $@

.PHONY: bench install-tests
