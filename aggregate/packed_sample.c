#include "aggregate/packed_sample.h"

size_t sample_pack(char *bytes, const struct sample *sample)
{
    memcpy(bytes, sample, PACKED_SAMPLE_SIZE);
    if (!sample->has_counts)
        return PACKED_SAMPLE_SIZE;
    memcpy(bytes + PACKED_SAMPLE_SIZE, &sample->counts, sizeof sample->counts);
    return PACKED_SAMPLE_SIZE + sizeof sample->counts;
}

size_t sample_unpack(struct sample *sample, const char *bytes, size_t size)
{
    if (size < PACKED_SAMPLE_SIZE)
        return 0;
    memcpy(sample, bytes, PACKED_SAMPLE_SIZE);
    if (!sample->has_counts)
        return PACKED_SAMPLE_SIZE;
    if (size < PACKED_SAMPLE_SIZE + sizeof sample->counts)
        return 0;
    memcpy(&sample->counts, bytes + PACKED_SAMPLE_SIZE, sizeof sample->counts);
    return PACKED_SAMPLE_SIZE + sizeof sample->counts;
}
