# The benchmark is always installed, as it is for real devices too.
benchdir = $(pkglibdir)/bench
bench_PROGRAMS = bench/measure
dist_bench_SCRIPTS = bench/run
dist_bench_DATA = bench/plot.awk bench/report.awk
bench_measure_CPPFLAGS = $(PROVIDER_CPPFLAGS) -I$(srcdir)
bench_measure_LDADD = $(FABRIC_LIBS)
bench_measure_SOURCES = \
	bench/costs.c bench/endpoint.c bench/measure.c bench/measure.h \
	bench/times.c tools/fabric/verify.c

bench: all
	rm -rf bench-stage
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR="$(abs_builddir)/bench-stage" >/dev/null
	PATH="$(abs_builddir)/bench-stage$(bindir):$$PATH" "bench-stage$(benchdir)/run" all bench-results

clean-local:
	rm -rf bench-stage

.PHONY: bench
