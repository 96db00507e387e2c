# The commands for real devices. Their program binds to whichever verbs library the loader finds.
dist_tool_SCRIPTS = tools/capture tools/doctor tools/selftest
tool_PROGRAMS = tools/examine
tools_examine_CPPFLAGS = $(SIM_CPPFLAGS) -I$(srcdir)
tools_examine_LINK = $(CCLD) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ -Wl,-rpath-link,sim/core/.libs
tools_examine_LDADD = sim/lib/libefa.so.1 sim/lib/libibverbs.so.1
tools_examine_SOURCES = tools/verbs/behaviour.c tools/verbs/main.c tools/examine.h
