# The commands for real devices, and the two helper programs that they run; see tools/helper.h.

tool_PROGRAMS = tools/capture tools/doctor tools/inspect tools/selftest \
	tools/examine-fabric tools/examine-verbs
TOOL_CPPFLAGS = $(BENCH_CPPFLAGS) $(JANSSON_CFLAGS) $(INIH_CFLAGS)

noinst_LIBRARIES += tools/libtools.a
tools_libtools_a_CPPFLAGS = $(TOOL_CPPFLAGS)
tools_libtools_a_SOURCES = \
	tools/check.c tools/check.h tools/data_path.h tools/helper.c tools/helper.h tools/record.c \
	tools/record.h tools/survey.c tools/survey.h

tools_capture_CPPFLAGS = $(TOOL_CPPFLAGS)
tools_capture_LDADD = tools/libtools.a $(JANSSON_LIBS)
tools_capture_SOURCES = tools/capture.c

tools_doctor_CPPFLAGS = $(TOOL_CPPFLAGS)
tools_doctor_LDADD = tools/libtools.a $(JANSSON_LIBS)
tools_doctor_SOURCES = tools/doctor.c tools/doctor_checks.c tools/doctor_checks.h

tools_inspect_CPPFLAGS = $(TOOL_CPPFLAGS)
tools_inspect_LDADD = $(JANSSON_LIBS)
tools_inspect_SOURCES = \
	tools/inspector/analysis.c tools/inspector/analysis.h \
	tools/inspector/deadlock.c tools/inspector/deadlock.h \
	tools/inspector/conclude.c tools/inspector/conclude.h tools/inspector/describe.c \
	tools/inspector/describe.h tools/inspector/job.c tools/inspector/job.h tools/inspector/main.c \
	tools/inspector/mpi.c tools/inspector/mpi.h tools/inspector/print.c tools/inspector/print.h \
	tools/inspector/process.c tools/inspector/process.h tools/inspector/words.c \
	tools/inspector/words.h

tools_selftest_CPPFLAGS = $(TOOL_CPPFLAGS)
tools_selftest_LDADD = tools/libtools.a $(JANSSON_LIBS) $(INIH_LIBS)
tools_selftest_SOURCES = \
	tools/instance.c tools/instance.h tools/selftest.c tools/selftest_checks.c \
	tools/selftest_checks.h tools/selftest_report.c tools/selftest_report.h

tools_examine_fabric_CPPFLAGS = $(TOOL_CPPFLAGS)
tools_examine_fabric_LDADD = tools/libtools.a bench/libbench.a $(JANSSON_LIBS) $(FABRIC_LIBS)
tools_examine_fabric_SOURCES = tools/fabric/main.c tools/fabric/verify.c tools/fabric/verify.h

# The stand-ins only supply sonames, so that a build needs no more of rdma-core than its headers.
# At run time this helper gets whichever libibverbs and libefa the loader finds.
tools_examine_verbs_CPPFLAGS = $(TOOL_CPPFLAGS) -I$(srcdir)/sim
tools_examine_verbs_LINK = $(CCLD) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ \
	-Wl,-rpath-link,sim/.libs
tools_examine_verbs_LDADD = tools/libtools.a sim/lib/libefa.so.1 sim/lib/libibverbs.so.1 \
	$(JANSSON_LIBS)
tools_examine_verbs_SOURCES = \
	tools/verbs/behaviour.c tools/verbs/behaviour.h tools/verbs/device.c tools/verbs/device.h \
	tools/verbs/gpu.c tools/verbs/gpu.h tools/verbs/main.c tools/verbs/profile.c \
	tools/verbs/profile.h tools/verbs/shape.c tools/verbs/shape.h
EXTRA_DIST += tools/layers
