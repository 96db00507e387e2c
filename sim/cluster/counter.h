/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters, declared once for efasim_counter(), `efasim faults` and the reference page. */
#ifndef SIM_COUNTER_H
#define SIM_COUNTER_H

#define SIM_COUNTERS(X)                                                                      \
	X(GPU_ATTEMPTS, "mr.gpu_attempts", "registration calls on GPU memory")               \
	X(GPU_REGISTERED, "mr.gpu_registered", "those that succeeded")                       \
	X(GPU_DMABUF, "mr.gpu_dmabuf", "those that succeeded through a dma-buf")             \
	X(HOST_REGISTERED, "mr.host_registered", "host registrations made")                  \
	X(REGISTERED_BYTES, "mr.bytes", "bytes registered now, host and GPU")                \
	X(SENDS, "nic.sends", "sends that this process's NICs carried out")                  \
	X(READS, "nic.reads", "RDMA reads that they carried out")                            \
	X(WRITES, "nic.writes", "RDMA writes that they carried out")                         \
	X(ERRORS, "nic.errors", "work requests that ended in an error instead")              \
	X(RNR, "nic.rnr", "attempts that found the receiver not ready")                      \
	X(GPU_BYTES, "nic.gpu_bytes",                                                        \
	  "bytes that its work requests moved to or from its GPU memory")                    \
	X(RELAYED, "nic.relayed", "RDMA done without process_vm_readv, which was forbidden") \
	X(CONTEXTS, "cuda.contexts", "CUDA contexts made")                                   \
	X(ALLOCATIONS, "cuda.allocs", "GPU allocations")                                     \
	X(CUDA_COPIES, "cuda.copies", "CUDA copies")                                         \
	X(GDR_PINS, "gdr.pins", "buffers that gdrcopy pinned")                               \
	X(GDR_COPIES, "gdr.copies", "gdrcopy copies")                                        \
	X(LOST_COMPLETIONS, "nic.lost_completions", "completions that a full queue lost")    \
	X(FINDINGS, "check.findings", "mistakes that the checker found")                     \
	X(FAULTS, "faults.fired", "times that any fault fired")                              \
	X(VERBS_POSTS, "verbs.posts", "work requests that came through verbs, not straight by ring")

#define SIM_COUNTER_ID(id, name, help) SIM_COUNT_##id,
enum sim_counter {
	SIM_COUNTERS(SIM_COUNTER_ID) SIM_COUNTER_COUNT
};

extern const char *const efasim_counter_names[SIM_COUNTER_COUNT];

#endif
