# The benchmark. It is always installed, because it runs on real devices too.

benchdir = $(pkglibdir)/bench
bench_PROGRAMS = bench/measure
dist_bench_SCRIPTS = bench/run
dist_bench_DATA = \
	bench/callgrind.py bench/limits.py bench/plot.py bench/report.py bench/runner.py \
	bench/samples.py bench/suite.py
BENCH_CPPFLAGS = $(PROVIDER_CPPFLAGS) -I$(srcdir)

# What the benchmark's program shares with the helper of `efasim selftest`.
noinst_LIBRARIES += bench/libbench.a
bench_libbench_a_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_libbench_a_SOURCES = \
	bench/buffer.c bench/buffer.h bench/cuda_driver.h bench/endpoint.c bench/endpoint.h \
	bench/failure.c bench/failure.h bench/pair.c bench/pair.h bench/settings.c bench/settings.h \
	bench/times.c bench/times.h

bench_measure_CPPFLAGS = $(BENCH_CPPFLAGS)
bench_measure_LDADD = bench/libbench.a $(FABRIC_LIBS)
bench_measure_SOURCES = bench/costs.c bench/costs.h bench/flood.c bench/growth.c \
	bench/measure.c bench/measure.h

bench: all
	rm -rf bench-stage
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR="$(abs_builddir)/bench-stage" >/dev/null
	PATH="$(abs_builddir)/bench-stage$(bindir):$$PATH" "bench-stage$(benchdir)/run" all bench-results

EXTRA_DIST += tests/unit/test_bench.py
check-local: check-bench
check-bench:
	PYTHONPATH="$(srcdir)/bench" /usr/bin/python3 -B "$(srcdir)/tests/unit/test_bench.py"

clean-local:
	rm -rf bench-stage

.PHONY: bench check-bench
