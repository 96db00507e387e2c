/* SPDX-License-Identifier: BSD-2-Clause */
/* The modes that only the benchmark's program has. The table in measure.c describes each. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

/* flood.c */
void measure_flood(void);

/* costs.c */
void measure_work(void);
void measure_empty_reads(void);
void measure_memory_in_use(void);
void measure_idle_memory(void);
void measure_address_memory(void);
void measure_idle_cpu(void);

/* growth.c */
void measure_unexpected(void);
void measure_posted(void);
void measure_cancel(void);
void measure_claim(void);
void measure_removal(void);
void measure_batch(void);
void measure_stalled(void);
void measure_held_memory(void);
void measure_memory_after_burst(void);
void measure_churn_memory(void);
void measure_cached_buffers(void);

#endif
