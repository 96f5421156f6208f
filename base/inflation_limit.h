/* How far the compressed parts of one untrusted file may inflate, so that a small file cannot take all
 * memory. Real debug information, code and source shrink less than twentyfold. */
#pragma once

#include <stdint.h>
#include <sys/param.h>

static inline uint64_t inflation_limit(uint64_t stored_size)
{
    const uint64_t always_allowed = UINT64_C(64) << 20, ratio = 50, most = UINT64_C(8) << 30;
    return MIN(always_allowed + ratio * MIN(stored_size, most), most);
}
