/* SPDX-License-Identifier: BSD-2-Clause */
/* The promises that fi_msg(3) and fi_tagged(3) make alike. Rank 0 sends, and rank 1 receives. */
#ifndef TESTS_CONFORMANCE_MESSAGES_H
#define TESTS_CONFORMANCE_MESSAGES_H

#include "link.h"

/* FI_MSG or FI_TAGGED: the calls that the checks make. */
extern uint64_t message_kind;

/* A range of the link's memory, and the other arguments of a call that takes flags. */
struct message {
	size_t at, size;
	uint64_t flags, tag, ignore;
	size_t context;
	const fi_addr_t *address; /* the default is the peer for a send, and any for a receive */
};

ssize_t send_message(struct message message);
ssize_t receive_message(struct message message);
#define SEND(...) POST(send_message((struct message){ __VA_ARGS__ }))
#define RECEIVE(...) POST(receive_message((struct message){ __VA_ARGS__ }))

void each_form_of_call_moves_one_whole_message(void);
void a_message_of_no_bytes_needs_no_buffer_and_no_descriptor(void);
void receives_are_taken_in_the_order_of_posting(void);
void a_directed_receive_takes_only_its_sources_message(void);
void the_source_is_ignored_without_fi_directed_recv(void);
void fi_inject_frees_the_buffer_and_keeps_the_completion(void);
void every_completion_level_and_fi_fence_are_accepted(void);
void a_delivery_complete_send_has_been_placed(void);
void a_batch_leaves_with_its_last_call(void);
void an_error_ends_a_batch(void);
void fi_completion_selects_the_entries(void);
void a_full_queue_gives_eagain_and_drains(void);

#define MESSAGE_CHECKS                                                                     \
	CHECK(each_form_of_call_moves_one_whole_message),                                  \
		CHECK(a_message_of_no_bytes_needs_no_buffer_and_no_descriptor),            \
		CHECK(receives_are_taken_in_the_order_of_posting),                         \
		CHECK(a_directed_receive_takes_only_its_sources_message, .fabrics = EFA),  \
		CHECK(fi_inject_frees_the_buffer_and_keeps_the_completion),                \
		CHECK(every_completion_level_and_fi_fence_are_accepted),                   \
		CHECK(a_delivery_complete_send_has_been_placed),                           \
		CHECK(a_batch_leaves_with_its_last_call),                                  \
		CHECK(an_error_ends_a_batch,                                               \
		      .not_on_stock = "it crashes on an address that was never inserted"), \
		CHECK(a_full_queue_gives_eagain_and_drains),                               \
		CHECK(the_source_is_ignored_without_fi_directed_recv),                     \
		CHECK(fi_completion_selects_the_entries)

#endif
