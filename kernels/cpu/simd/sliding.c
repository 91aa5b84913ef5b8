// Depthwise convolution with a square kernel of 3, 5 or 7 at a stride of 1 or 2, in all three directions. It
// is bound by memory, so it copies nothing and walks through the images in order. Each lane is a channel, and
// a tile is a few pixels of one line. A value of the source is loaded once for all the taps of a line that
// meet it.
#include "kernels/cpu/simd/column_sums.h"
#include "kernels/cpu/simd/conv.h"

enum { TILE = 8, LARGEST_KERNEL = 7 };

// SPREAD is the data gradient under a stride of 2. Under a stride of 1 that is a GATHER with the kernel
// turned round.
typedef enum { GATHER, SPREAD, CORRELATE } Sweep;

// One line of the result. For the weight gradient, `result` is a line of dy, and `weights` takes the sums.
typedef struct {
    const float *sources[LARGEST_KERNEL]; // for each line of the kernel; NULL where it meets none
    const float *upcoming;                // the lines of the source that the next line of the result adds
    float *result, *weights;              // weights[vectors, taps + 1, LANES], with the bias last
    int64_t channels, width, source_width, padding;
} Line;

typedef void LineKernel(const Line *line);

typedef struct {
    LineKernel *kernel;
    Sweep sweep;
    bool reversed;
    int size, stride, padding[2];
    Shape source, result;
    int64_t lots, weight_values;
    int64_t weights; // in the workspace; for their gradient, each lot's own
    int threads;
} Plan;

typedef struct {
    const Plan *plan;
    const ConvOperands *data;
} Job;

// Where a tile lies, with the pixels and the columns of the source, counted from its own first, that are
// inside.
typedef struct {
    int64_t result, source; // in floats, from the start of a line
    Range pixels, columns;
} Tile;

SPECIALISED int tile_columns(Sweep sweep, int size, int stride) {
    return sweep == SPREAD ? (TILE + size - 1) / 2 : (TILE - 1) * stride + size;
}

// The pixel of a tile that a tap joins with a column of its source, or -1.
SPECIALISED int pixel_of(Sweep sweep, int size, int stride, int column, int tap) {
    const int pixel = sweep == SPREAD                ? 2 * column + tap - (size - 1)
                      : (column - tap) % stride == 0 ? (column - tap) / stride
                                                     : -1;
    return pixel >= 0 && pixel < TILE ? pixel : -1;
}

SPECIALISED bool is_within(Range range, int index) {
    return index >= range.begin && index < range.end;
}

// Adds one line of the kernel to a tile's pixels, or for the weight gradient the other way round.
SPECIALISED void slide(Sweep sweep, int size, int stride, const float *source, int64_t at, int64_t step,
                       Range columns, Lanes lanes, Vec pixels[TILE], Vec taps[LARGEST_KERNEL]) {
    _Pragma("GCC unroll 32") for (int column = 0; column < tile_columns(sweep, size, stride);
                                  column++, at += step) {
        if (!is_within(columns, column))
            continue;
        const Vec value = load_some(source + at, lanes);
        UNROLLED
        for (int tap = 0; tap < size; tap++) {
            const int pixel = pixel_of(sweep, size, stride, column, tap);
            if (pixel >= 0 && sweep == CORRELATE)
                taps[tap] += pixels[pixel] * value;
            else if (pixel >= 0)
                pixels[pixel] += taps[tap] * value;
        }
    }
}

SPECIALISED void run_tile(Sweep sweep, int size, int stride, const Line *line, Tile tile, int64_t channel) {
    const int64_t step = line->channels;
    const Lanes lanes = first_lanes(step - channel);
    float *weights = line->weights + channel * (size * size + 1),
          *bias = weights + (int64_t)size * size * LANES;
    float *result = line->result;
    const int64_t first = tile.result + channel;
    Vec pixels[TILE], taps[LARGEST_KERNEL], total = load(bias);
    UNROLLED
    for (int i = 0; i < TILE; i++) {
        pixels[i] = sweep != CORRELATE          ? total
                    : is_within(tile.pixels, i) ? load_some(result + (first + i * step), lanes)
                                                : splat(0);
    }
    if (sweep == CORRELATE)
        store(bias, total + (((pixels[0] + pixels[1]) + (pixels[2] + pixels[3])) +
                             ((pixels[4] + pixels[5]) + (pixels[6] + pixels[7]))));
    for (int row = 0; row < size; row++, weights += (int64_t)size * LANES) {
        if (!line->sources[row])
            continue;
        UNROLLED
        for (int64_t tap = 0; tap < size; tap++)
            taps[tap] = sweep == CORRELATE ? splat(0) : load(weights + tap * LANES);
        slide(sweep, size, stride, line->sources[row], tile.source + channel, step, tile.columns, lanes,
              pixels, taps);
        UNROLLED
        for (int64_t tap = 0; tap < size; tap++)
            if (sweep == CORRELATE)
                store(weights + tap * LANES, load(weights + tap * LANES) + taps[tap]);
    }
    UNROLLED
    for (int i = 0; i < TILE; i++)
        if (sweep != CORRELATE && is_within(tile.pixels, i))
            store_some(result + (first + i * step), pixels[i], lanes);
}

SPECIALISED void run_line(Sweep sweep, int size, int stride, const Line *line) {
    const int64_t step = line->channels, padding = line->padding;
    const int fetches = sweep == SPREAD ? TILE / 4 : TILE * stride * stride; // of the source, for each tile
    const float *next_source = line->upcoming, *next_result = line->result + line->width * step;
    // A spread tile starts on a pixel that the first tap reaches.
    for (int64_t pixel = sweep == SPREAD ? -(padding % 2) : 0; pixel < line->width; pixel += TILE) {
        const int64_t column = sweep == SPREAD ? (pixel + padding) / 2 - size / 2 : pixel * stride - padding;
        const Tile tile = {pixel * step,
                           column * step,
                           {-pixel, line->width - pixel},
                           {-column, line->source_width - column}};
        for (int64_t channel = 0; channel < step; channel += LANES) {
            for (int i = 0; i < fetches * LANES; i += LINE_FLOATS)
                prefetch_to_l2(next_source + i);
            for (int i = 0; i < TILE * LANES; i += LINE_FLOATS)
                prefetch_to_l2(next_result + i);
            next_source += (int64_t)fetches * LANES;
            next_result += (int64_t)TILE * LANES;
            run_tile(sweep, size, stride, line, tile, channel);
        }
    }
}

#define EACH_SWEEP(DO, size) \
    DO(GATHER, size, 1) DO(GATHER, size, 2) DO(SPREAD, size, 2) DO(CORRELATE, size, 1) DO(CORRELATE, size, 2)
#define EACH_KERNEL(DO) EACH_SWEEP(DO, 3) EACH_SWEEP(DO, 5) DO(GATHER, 7, 1) DO(CORRELATE, 7, 1)
#define DEFINE_LINE(sweep, size, stride)                             \
    static void line_##sweep##_##size##_##stride(const Line *line) { \
        run_line(sweep, size, stride, line);                         \
    }
#define NAME_LINE(sweep, size, stride) [sweep][size][stride] = line_##sweep##_##size##_##stride,

EACH_KERNEL(DEFINE_LINE)

static LineKernel *const line_kernels[CORRELATE + 1][LARGEST_KERNEL + 1][3] = {EACH_KERNEL(NAME_LINE)};

// `index` counts the lines of the result through all the samples.
static void locate_line(const Plan *plan, const float *source, int64_t index, Line *line) {
    const int64_t height = plan->source.dims[1], size = line->source_width * line->channels;
    const int64_t h = index % plan->result.dims[1], top = index / plan->result.dims[1] * height;
    int64_t lowest = 0;
    for (int row = 0; row < plan->size; row++) {
        const int64_t twice = h + plan->padding[0] - row;
        const int64_t at = plan->sweep != SPREAD ? h * plan->stride - plan->padding[0] + row
                           : twice % 2 == 0      ? twice / 2
                                                 : -1;
        line->sources[row] = at >= 0 && at < height ? source + (top + at) * size : NULL;
        lowest = max64(lowest, at);
    }
    // Two spread lines share one new line of the source, and each fetches half.
    line->upcoming = source + (top + lowest + 1) * size +
                     (plan->sweep == SPREAD && (h + plan->padding[0]) % 2 ? size / 2 : 0);
}

static void run_lot(const void *context, int64_t lot, int thread) {
    (void)thread;
    const Plan *plan = ((const Job *)context)->plan;
    const ConvOperands *data = ((const Job *)context)->data;
    const int *dims = plan->result.dims;
    const Range lines = even_share((int64_t)dims[0] * dims[1], plan->lots, lot);
    Line line = {.weights = data->workspace + plan->weights,
                 .channels = dims[3],
                 .width = dims[2],
                 .source_width = plan->source.dims[2],
                 .padding = plan->padding[1]};
    if (plan->sweep == CORRELATE) {
        line.weights += lot * plan->weight_values;
        memset(line.weights, 0, (size_t)plan->weight_values * sizeof *line.weights);
    }
    for (int64_t index = lines.begin; index < lines.end; index++) {
        locate_line(plan, plan->reversed ? data->y : data->x, index, &line);
        line.result = (plan->reversed ? data->x : data->y) + index * line.width * line.channels;
        plan->kernel(&line);
        if (plan->sweep != CORRELATE)
            epilogue_finish(data->epilogue, NULL, line.channels,
                            (Range){index * line.width, (index + 1) * line.width}, (Range){0, line.channels});
    }
}

// Where a channel's first tap lies among the packed weights.
static int64_t packed_place(const Plan *plan, int64_t channel) {
    return channel / LANES * (plan->size * plan->size + 1) * LANES + channel % LANES;
}

static bool convolve(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    const int64_t taps = (int64_t)plan->size * plan->size;
    const bool turns = plan->reversed && plan->sweep == GATHER;
    float *weights = data->workspace + plan->weights;
    memset(weights, 0, (size_t)plan->weight_values * sizeof *weights);
    for (int64_t channel = 0; channel < plan->result.dims[3]; channel++) {
        float *to = weights + packed_place(plan, channel);
        for (int64_t tap = 0; tap < taps; tap++)
            to[tap * LANES] = data->weight[channel * taps + (turns ? taps - 1 - tap : tap)];
        to[taps * LANES] = data->bias ? data->bias[channel] : 0;
    }
    parallel_for(plan->threads, plan->lots, run_lot, &(Job){plan, data});
    return true;
}

static bool weight_gradient(const void *context, const ConvOperands *data) {
    const Plan *plan = context;
    const int64_t taps = (int64_t)plan->size * plan->size;
    float *totals = data->workspace + plan->weights;
    parallel_for(plan->threads, plan->lots, run_lot, &(Job){plan, data});
    sum_parts(totals, totals, plan->weight_values, plan->weight_values, plan->lots, false, plan->threads);
    for (int64_t channel = 0; channel < plan->result.dims[3]; channel++)
        for (int64_t tap = 0; tap < taps + (data->bias != NULL); tap++) {
            float *gradient = tap < taps ? &data->weight[channel * taps + tap] : &data->bias[channel];
            *gradient =
                totals[packed_place(plan, channel) + tap * LANES] + (data->accumulate ? *gradient : 0);
        }
    return true;
}

static bool suits(Convolution conv) {
    const Window *window = conv.window;
    return conv.groups > 1 && conv.groups == tensor_width(conv.x) && conv.groups == tensor_width(conv.y) &&
           window->kernel[0] == window->kernel[1] && window->kernel[0] <= LARGEST_KERNEL &&
           window->stride[0] == window->stride[1] && window->stride[0] <= 2 && window->dilation[0] == 1 &&
           window->dilation[1] == 1;
}

bool sliding_plan(CpuCall *call, Convolution conv, ConvDirection direction, ConvMethod *method) {
    enum { LOT_PIXELS = 16384 }; // so that the float sums of the weight gradient stay exact enough
    if (!suits(conv))
        return true;
    const bool reversed = direction == CONV_DATA_GRADIENT, to_weight = direction == CONV_WEIGHT_GRADIENT;
    Plan plan = {.reversed = reversed,
                 .size = conv.window->kernel[0],
                 .stride = conv.window->stride[0],
                 .source = (reversed ? conv.y : conv.x)->shape,
                 .result = (reversed ? conv.x : conv.y)->shape,
                 .threads = threads_for_values(call->threads, tensor_count(conv.x) + tensor_count(conv.y))};
    plan.sweep = to_weight ? CORRELATE : reversed && plan.stride == 2 ? SPREAD : GATHER;
    plan.kernel = line_kernels[plan.sweep][plan.size][plan.stride];
    if (!plan.kernel)
        return true;
    for (int axis = 0; axis < 2; axis++) {
        const int padding = conv.window->padding[axis];
        plan.padding[axis] = reversed && plan.sweep == GATHER ? plan.size - 1 - padding : padding;
    }
    plan.lots = min64((int64_t)plan.result.dims[0] * plan.result.dims[1],
                      max64(plan.threads > 1 ? 4 * plan.threads : 1, tensor_rows(conv.y) / LOT_PIXELS));
    plan.weight_values = round_up(conv.groups, LANES) * (plan.size * plan.size + 1);
    plan.weights = workspace_reserve(call, (to_weight ? plan.lots : 1) * plan.weight_values);
    *method = (ConvMethod){to_weight ? weight_gradient : convolve, pool_copy(&call->pool, &plan, sizeof plan),
                           "sliding depthwise"};
    return method->plan != NULL;
}
