# The provider. It exports fi_prov_ini and nothing else.

include_HEADERS += src/include/efakit.h
EXTRA_DIST += src/layers src/rdm/proto/long_transfer.pml

PROVIDER_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src $(FABRIC_CFLAGS)

provider_LTLIBRARIES = src/libefa-fi.la
src_libefa_fi_la_CPPFLAGS = $(PROVIDER_CPPFLAGS)
# Packets are read through several header types, and lists through the structs that hold them.
# Gathering neighbouring fields in vector registers costs the data path more than it saves.
src_libefa_fi_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-strict-aliasing \
	-fno-tree-slp-vectorize $(PROVIDER_CFLAGS)
# It is never unloaded, as its fork handlers and an application's fi_info may outlive libfabric's use.
src_libefa_fi_la_LDFLAGS = -module -avoid-version -Wl,-z,nodelete
src_libefa_fi_la_LIBADD = $(FABRIC_LIBS)
src_libefa_fi_la_SOURCES = \
	src/provider.c \
	src/base/base.c src/base/base.h src/base/index.c src/base/index.h src/base/list.h \
	src/base/lock.c src/base/lock.h src/base/params.c src/base/params.h src/base/pool.h \
	src/base/newer.c src/base/newer.h src/base/signals.c src/base/signals.h src/compat/trial.h \
	src/base/process.c src/base/process.h src/base/table.h \
	src/base/arena.c src/base/arena.h src/base/intervals.c src/base/intervals.h \
	src/compat/counted.h src/compat/efadv.h src/compat/efadv_calls.h src/compat/fabric.h \
	src/compat/gda.h src/compat/peer.h \
	src/direct/direct.h src/direct/endpoint.c src/direct/endpoint.h src/direct/post.c \
	src/fabric/address.c src/fabric/address.h src/fabric/attributes.c src/fabric/av.c \
	src/fabric/av.h src/fabric/counter.c src/fabric/counter.h src/fabric/cq.c src/fabric/cq.h \
	src/fabric/domain.c src/fabric/domain.h src/fabric/endpoint.c src/fabric/endpoint.h \
	src/fabric/eq.c src/fabric/eq.h src/fabric/errors.c src/fabric/gda.c src/fabric/gda.h \
	src/fabric/fabric.c src/fabric/hints.c src/fabric/info.c src/fabric/info.h \
	src/fabric/instances.c src/fabric/instances.h \
	src/fabric/mr.c src/fabric/nic_info.c src/fabric/ops.c src/fabric/ops.h \
	src/fabric/error_text.h src/fabric/poll_set.c src/fabric/poll_set.h \
	src/fabric/wait_object.c src/fabric/wait_object.h src/fabric/wait_set.c src/fabric/wait_set.h \
	src/fabric/options.c src/fabric/transfer_ops.h src/fabric/waiter.c src/fabric/waiter.h \
	src/mem/accelerator.c src/mem/accelerator.h src/mem/cache.c src/mem/cache.h \
	src/mem/copier.c src/mem/copier.h src/mem/cuda.c src/mem/cuda_api.c src/mem/cuda_api.h \
	src/mem/gdrcopy.c src/mem/gdrcopy.h src/mem/monitor.c src/mem/monitor.h src/mem/p2p.c \
	src/mem/cuda_stream.c src/mem/cuda_stream.h src/mem/foreign.c src/mem/foreign.h \
	src/mem/loopback.c src/mem/loopback.h \
	src/mem/p2p.h src/mem/region.c src/mem/region.h src/mem/vector.h \
	src/nic/backend.h src/nic/barrier.h src/nic/nic.c src/nic/nic.h src/nic/pd.c src/nic/pd.h \
	src/nic/qp.c src/nic/qp.h src/nic/rings.c src/nic/status.c src/nic/status.h \
	src/nic/hw_counter.c src/nic/hw_counter.h src/nic/inbox.c src/nic/objects.c \
	src/nic/hide.c src/nic/hide.h \
	src/nic/shared_cq.c src/nic/shared_cq.h src/nic/verbs.c src/nic/work.h

# What the provider shows to the inspector.
src_libefa_fi_la_SOURCES += \
	src/include/inspect_layout.h src/base/inspect.c src/base/inspect.h src/base/inspect_file.c \
	src/base/inspect_file.h src/fabric/counts.c src/fabric/counts.h src/rdm/match/show.c \
	src/rdm/match/show.h src/rdm/peer/show.c src/rdm/peer/show.h src/rdm/xfer/show.c \
	src/rdm/xfer/show.h

# The efa fabric.
src_libefa_fi_la_SOURCES += \
	src/rdm/deferred.c src/rdm/deferred.h src/rdm/dispatch.c src/rdm/dispatch.h \
	src/rdm/eager.c src/rdm/eager.h src/rdm/endpoint.h src/rdm/recv.c src/rdm/recv.h \
	src/rdm/linger.c src/rdm/linger.h src/rdm/submit.c src/rdm/submit.h \
	src/rdm/api/atomic.c src/rdm/api/endpoint.c src/rdm/api/rdm.h src/rdm/api/rma.c \
	src/rdm/io/io.c src/rdm/io/io.h src/rdm/io/packet.c src/rdm/io/packet.h \
	src/rdm/io/packet_copy.h src/rdm/io/rxq.c src/rdm/io/rxq.h \
	src/rdm/io/slab.c src/rdm/io/slab.h src/rdm/io/txq.c src/rdm/io/txq.h src/rdm/io/wire.c \
	src/rdm/io/wire.h \
	src/rdm/match/match.c src/rdm/match/match.h src/rdm/match/receive.c \
	src/rdm/match/messages.c src/rdm/match/receive.h src/rdm/match/tag_tree.c \
	src/rdm/match/tag_tree.h src/rdm/peer/pushback.c src/rdm/peer/pushback.h \
	src/rdm/peer/ah.c src/rdm/peer/ah.h src/rdm/peer/resync.c src/rdm/peer/resync.h \
	src/rdm/peer/control.c src/rdm/peer/control.h src/rdm/peer/features.h \
	src/rdm/peer/handshake.c src/rdm/peer/handshake.h src/rdm/peer/liveness.c \
	src/rdm/peer/liveness.h src/rdm/peer/order.c src/rdm/peer/order.h src/rdm/peer/peer.c \
	src/rdm/peer/peer.h src/rdm/peer/reorder.c src/rdm/peer/reorder.h src/rdm/peer/rnr.c \
	src/rdm/peer/rnr.h src/rdm/peer/table.c src/rdm/peer/table.h \
	src/rdm/proto/arithmetic.c src/rdm/proto/arithmetic.h src/rdm/proto/atomic.c \
	src/rdm/proto/device_rma.c src/rdm/proto/eager.c src/rdm/proto/emulated_read.c \
	src/rdm/proto/flow.c src/rdm/proto/flow.h src/rdm/proto/fragments.c \
	src/rdm/proto/fragments.h src/rdm/proto/inbound.c src/rdm/proto/inbound.h \
	src/rdm/proto/long_cts.c src/rdm/proto/long_read.c src/rdm/proto/medium.c \
	src/rdm/proto/protocols.h src/rdm/proto/request.c src/rdm/proto/request.h \
	src/rdm/proto/response.c src/rdm/proto/response.h src/rdm/proto/select.c \
	src/rdm/proto/select.h src/rdm/proto/zero_copy.c \
	src/rdm/shm/files.c src/rdm/shm/files.h \
	src/rdm/shm/check.c src/rdm/shm/check.h \
	src/rdm/shm/domain.c src/rdm/shm/domain.h src/rdm/shm/endpoint.c src/rdm/shm/endpoint.h \
	src/rdm/shm/path.c src/rdm/shm/path.h src/rdm/shm/receive.c src/rdm/shm/receive.h \
	src/rdm/shm/copy.c src/rdm/shm/copy.h src/rdm/shm/departure.c src/rdm/shm/departure.h \
	src/rdm/shm/internals.c src/rdm/shm/internals.h src/rdm/shm/poll.c src/rdm/shm/poll.h \
	src/rdm/shm/send.c src/rdm/shm/send.h \
	src/rdm/xfer/guard.c src/rdm/xfer/guard.h src/rdm/xfer/ids.c src/rdm/xfer/ids.h \
	src/rdm/xfer/choose.c src/rdm/xfer/choose.h src/rdm/xfer/rdma.c src/rdm/xfer/rdma.h \
	src/rdm/xfer/reply.c src/rdm/xfer/reply.h src/rdm/xfer/report.h src/rdm/xfer/run.c \
	src/rdm/xfer/run.h src/rdm/xfer/staging.c src/rdm/xfer/staging.h src/rdm/xfer/transfer.c \
	src/rdm/xfer/transfer.h

# The provider runs this program to try a libfabric that is newer than any it was tested with.
provider_PROGRAMS = src/try-libfabric
src_try_libfabric_CPPFLAGS = $(PROVIDER_CPPFLAGS)
src_try_libfabric_LDADD = $(FABRIC_LIBS)
src_try_libfabric_SOURCES = src/compat/try_libfabric.c

if SIMULATED_DEVICE
src_libefa_fi_la_LDFLAGS += -Wl,sim/lib/libefa.so.1,sim/lib/libibverbs.so.1 \
	-Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../sim'
EXTRA_src_libefa_fi_la_DEPENDENCIES = sim/lib/libefa.so.1
else
src_libefa_fi_la_LIBADD += -lefa -libverbs
endif

# The stamp says what was compared with what.
declaration_checks = src/compat/check_efadv.c src/compat/check_fabric.c tests/sim/check_stand_ins.c
EXTRA_DIST += src/compat/check src/compat/check.h $(declaration_checks)
noinst_DATA += src/compat/declarations.checked
CLEANFILES += src/compat/declarations.checked
src/compat/declarations.checked: src/compat/check src/compat/check.h $(declaration_checks) \
		src/compat/efadv.h src/compat/efadv_calls.h src/compat/fabric.h src/compat/peer.h \
		src/compat/counted.h src/compat/gda.h sim/fake_ibv/abi.h Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && for source in $(declaration_checks); do \
		$(SHELL) $(srcdir)/src/compat/check \
			"$(CC) -std=gnu11 $(AM_CPPFLAGS) -I$(srcdir)/src -I$(srcdir)/sim $(CPPFLAGS)" \
			$(srcdir)/$$source $(CHECKED_HEADERS) || exit; \
	done >$@.new && mv $@.new $@

if HAVE_CUDA
noinst_DATA += src/mem/declarations.checked
CLEANFILES += src/mem/declarations.checked
src/mem/declarations.checked: src/mem/cuda_api.c src/mem/cuda_api.h
	$(AM_V_GEN)$(CC) $(PROVIDER_CPPFLAGS) -isystem "$(CUDA_HOME)/include" -DCHECK_CUDA \
		-fsyntax-only $(srcdir)/src/mem/cuda_api.c && $(MKDIR_P) $(@D) && touch $@
endif
