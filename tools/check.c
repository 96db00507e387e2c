// SPDX-License-Identifier: BSD-2-Clause
#include "tools/check.h"

#include "tools/record.h"

struct check check_new(const char *name, json_t *facts)
{
	return (struct check){ .name = name, .facts = facts ? facts : json_object() };
}

void check_conclude(struct check *check, enum check_status status, const char *cure,
		    const char *format, ...)
{
	va_list arguments;

	check->status = status;
	check->cure = cure;
	va_start(arguments, format);
	vsnprintf(check->found, sizeof(check->found), format, arguments);
	va_end(arguments);
}

void check_add_fact(struct check *check, const char *key, json_t *value)
{
	json_object_set_new(check->facts, key, value);
}

void check_add_outcome(struct check *check, const char *key, enum helper_outcome outcome)
{
	check_add_fact(check, key, json_string(helper_outcome_name(outcome)));
}

json_t *check_to_json(const struct check *check)
{
	static const char *const status_names[] = {
		[CHECK_OK] = "ok",
		[CHECK_NOTE] = "note",
		[CHECK_PROBLEM] = "problem",
	};

	return json_pack("{ss ss so so so}", "check", check->name, "status",
			 status_names[check->status], "found", text_to_json(check->found), "cure",
			 text_to_json(check->cure), "facts", check->facts);
}

void print_json_report(json_t *report)
{
	json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(report);
}
