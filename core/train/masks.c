#include "core/train/masks.h"

#include <string.h>

void move_masks(const SampleFormat *format, const Augmentation *augmentation, PassLayout layout, int samples,
                char *memory, int32_t *spare) {
    const int height = format->shape.dims[1], width = format->shape.dims[2];
    const InputAttributes input = {.augmentation = *augmentation};
    for (int64_t i = 0; (augmentation->shift || augmentation->flip) && i < samples; i++) {
        int32_t *mask = (int32_t *)(void *)(memory + layout.targets) + i * format->labels;
        View view = input_view(&input, true, (const void *)memory, (const uint8_t *)memory + layout.flips, i,
                               height, width);
        memcpy(spare, mask, (size_t)format->labels * sizeof *mask);
        for (int h = 0; h < height; h++)
            for (int w = 0, from_h = view_source(&view, 0, h); w < width; w++) {
                int from_w = view_source(&view, 1, w);
                *mask++ = from_h < 0 || from_w < 0 ? -1 : spare[from_h * width + from_w];
            }
    }
}

int64_t count_labels(const int32_t *labels, int64_t count) {
    int64_t present = 0;
    for (int64_t i = 0; i < count; i++)
        present += labels[i] >= 0;
    return present;
}
