#include "core/loader/padding.h"

#include <string.h>

int padded_size(int size, int step, int most) {
    while (size > 8 * step)
        step *= 2;
    return (int)min64(round_up(size, step), most);
}

int pack_sequences(const Schema *schema, const PassLayout *layout, int samples, char *memory) {
    const int field = schema_tokens(schema);
    const int64_t context = schema->fields[field].shape.dims[1];
    int32_t *tokens = (void *)(memory + layout->fields[field]), *lengths = (void *)(memory + layout->lengths),
            longest = 1;
    for (int i = 0; i < samples; i++) {
        for (lengths[i] = 1; lengths[i] < context && tokens[i * context + lengths[i]] >= 0;)
            lengths[i]++;
        longest = (int32_t)max64(longest, lengths[i]);
    }
    int time = time_for_length(longest, (int)context);
    for (int64_t i = 1; i < samples; i++)
        memmove(tokens + i * time, tokens + i * context, (size_t)time * sizeof *tokens);
    return time;
}
