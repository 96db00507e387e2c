// SPDX-License-Identifier: BSD-2-Clause
#include "page.h"

static const char *running = "";
static unsigned int failures;

bool on_stock(void)
{
	return scenario->stock[rank];
}

const char *fabric_name(void)
{
	return scenario->direct ? "efa-direct" : "efa";
}

bool judge_value(long long found, long long expected, const char *text, const char *file, int line)
{
	if (found == expected)
		return true;
	printf("%s:%d: %s: %s is %lld (%#llx), not %lld (%#llx)\n", basename(file), line, running,
	       text, found, found, expected, expected);
	failures++;
	return false;
}

void run_checks(const struct check *checks, size_t count)
{
	const enum fabrics fabric = scenario->direct ? DIRECT : EFA;

	for (const struct check *check = checks; check < checks + count; check++) {
		if (check->fabrics && !(check->fabrics & fabric))
			continue;
		/* Both ranks leave a check out, as either may wait for the other in it. */
		if (check->not_on_stock && (scenario->stock[0] || scenario->stock[1])) {
			printf("not on stock: %s: %s\n", check->name, check->not_on_stock);
			continue;
		}
		/* After a crash or a hang, the last such line names the check. */
		printf("rank %d checks %s\n", rank, check->name);
		running = check->name;
		node = (struct node){ .fabric_name = fabric_name(),
				      .caps = scenario->direct ? FI_MSG | FI_RMA : ALL_CAPS };
		check->run();
	}
	if (failures)
		fail_msg("%u expectations failed", failures);
}
