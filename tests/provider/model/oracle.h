/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Judges each event by the rules of docs/delivery.md as it happens, and overwrites a buffer as soon
 * as its operation has ended. audit.h judges what has failed to happen.
 */
#ifndef TESTS_MODEL_ORACLE_H
#define TESTS_MODEL_ORACLE_H

#include "model.h"

/* The mark of a buffer whose operation has ended. */
#define OVERWRITTEN UINT32_MAX

/* Lets the unfinished operations between two ends fail, and later ones while @trouble lasts. */
void oracle_disturb(struct end *a, struct end *b, enum trouble trouble);

/* Says that the faults are gone, and that every end has seen their effects. */
void oracle_calm(void);

void oracle_end_opened(struct end *end);
void oracle_end_closing(struct end *end);
void oracle_end_closed(struct end *end);
void oracle_address_removed(struct end *end, struct end *peer);
void oracle_ahs_may_be_refused(void);

void oracle_posted(struct operation *operation, int error);
void oracle_completion(struct end *end, const struct fi_cq_tagged_entry *entry);
void oracle_error(struct end *end, const struct fi_cq_err_entry *entry, const char *text);
void oracle_endpoint_error(struct end *end, int error, const char *text);

bool may_lack_ah(const struct end *end, const struct end *peer);
enum trouble trouble_between(const struct end *a, const struct end *b);
bool receive_matches(const struct operation *receive, const struct operation *send);

/* Whether the operation has been accepted, and may still have an effect to come. */
bool operation_is_unfinished(const struct operation *operation);

#endif
