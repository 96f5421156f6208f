/* The members "signal" and "core" of a dump's JSON. Each is null where there is none. */
#pragma once

#include "diagnose/diagnosis.h"

#include <jansson.h>

json_t *describe_signal_as_json(const struct diagnosis *diagnosis);
json_t *describe_core_as_json(const struct core_facts *core);
