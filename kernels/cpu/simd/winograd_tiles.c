#include "kernels/cpu/simd/winograd_tiles.h"

typedef enum { INPUTS_TO_POINTS, TAPS_TO_POINTS, OUTPUTS_TO_POINTS, POINTS_TO_OUTPUTS, POINTS_TO_TAPS } Map;

SPECIALISED void map_line(SchemeKind kind, Map map, const Vec *from, Vec *to) {
    if (map == INPUTS_TO_POINTS)
        inputs_to_points(kind, from, to);
    else if (map == TAPS_TO_POINTS)
        taps_to_points(kind, from, to);
    else if (map == OUTPUTS_TO_POINTS)
        outputs_to_points(kind, from, to);
    else if (map == POINTS_TO_OUTPUTS)
        points_to_outputs(kind, from, to);
    else
        points_to_taps(kind, from, to);
}

SPECIALISED int points_of(SchemeKind kind, Map map) {
    const SchemeSizes sizes = scheme_sizes(kind);
    return map == TAPS_TO_POINTS || map == POINTS_TO_TAPS ? sizes.filter_points : sizes.points;
}

static inline int64_t channel_offset(Planes planes, int64_t channel) {
    return channel / PANEL * planes.panel + channel % PANEL;
}

// A tile's pixels, or a filter's taps.
typedef struct {
    const float *starts[MOST_POINTS * MOST_POINTS];
    int32_t
        masks[MOST_POINTS * MOST_POINTS]; // only for a norm: zero for the padding, which it must not shift
} Pixels;

// Takes one vector of channels of `side * side` pixels to the points, through `norm` unless that is NULL.
// Returns the pixels' sum.
SPECIALISED Vec spread(SchemeKind kind, Map map, int side, const Pixels *pixels, const NormMap *norm,
                       int64_t channel, Lanes lanes, float *to, int64_t point_stride) {
    const int points = points_of(kind, map);
    Vec half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], mapped[MOST_POINTS], sum = splat(-0.0F);
    UNROLLED
    for (int column = 0; column < side; column++) {
        UNROLLED
        for (int row = 0; row < side; row++) {
            line[row] = load_some(pixels->starts[row * side + column] + channel, lanes);
            if (norm)
                line[row] = (Vec)((IntVec)normalised(*norm, line[row]) & pixels->masks[row * side + column]);
            sum += line[row];
        }
        map_line(kind, map, line, mapped);
        UNROLLED
        for (int row = 0; row < points; row++)
            half[row][column] = mapped[row];
    }
    UNROLLED
    for (int row = 0; row < points; row++) {
        map_line(kind, map, half[row], mapped);
        UNROLLED
        for (int column = 0; column < points; column++, to += point_stride)
            store(to, mapped[column]);
    }
    return sum;
}

// The reverse: result[side][side] from the points.
SPECIALISED void gather(SchemeKind kind, Map map, int side, const float *from, int64_t point_stride,
                        Vec *result) {
    const int points = points_of(kind, map);
    Vec half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], mapped[MOST_POINTS];
    UNROLLED
    for (int row = 0; row < points; row++) {
        UNROLLED
        for (int column = 0; column < points; column++, from += point_stride)
            line[column] = load(from);
        map_line(kind, map, line, mapped);
        UNROLLED
        for (int column = 0; column < side; column++)
            half[column][row] = mapped[column];
    }
    UNROLLED
    for (int column = 0; column < side; column++) {
        map_line(kind, map, half[column], mapped);
        UNROLLED
        for (int row = 0; row < side; row++)
            result[row * side + column] = mapped[row];
    }
}

// The first pixel, along an axis, of the tile with this index.
SPECIALISED int tile_start(const Tiling *tiling, int axis, int index, int step) {
    int within = index % tiling->spacing[axis];
    return (index - within) * step + within + tiling->origin[axis];
}

// Where a tile's rows and columns start in the batch. A pixel is at their sum, which is negative outside.
typedef struct {
    int64_t rows[MOST_POINTS], columns[MOST_POINTS];
} TilePlace;

SPECIALISED TilePlace locate_tile(const Tiling *tiling, int64_t tile, int side, int step) {
    const int64_t outside = INT64_MIN / 2, channels = tiling->channels;
    const int line = (int)tile / tiling->across, sample = line / tiling->down;
    const int top = tile_start(tiling, 0, line % tiling->down, step),
              left = tile_start(tiling, 1, (int)tile % tiling->across, step);
    TilePlace place = {0};
    UNROLLED
    for (int i = 0; i < side; i++) {
        const int h = top + i * tiling->spacing[0], w = left + i * tiling->spacing[1];
        place.rows[i] = h >= 0 && h < tiling->height
                            ? ((int64_t)sample * tiling->height + h) * tiling->width * channels
                            : outside;
        place.columns[i] = w >= 0 && w < tiling->width ? w * channels : outside;
    }
    return place;
}

SPECIALISED void spread_tiles(SchemeKind kind, Map map, const Tiling *tiling, const float *image,
                              const float *norm_map, Range tiles, Planes to, float *sums) {
    const SchemeSizes sizes = scheme_sizes(kind);
    const int side = map == INPUTS_TO_POINTS ? sizes.inputs : sizes.outputs;
    const int step = map == INPUTS_TO_POINTS ? sizes.step : side;
    const int64_t channels = tiling->channels;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, to.values += to.row) {
        const TilePlace place = locate_tile(tiling, tile, side, step);
        Pixels pixels;
        UNROLLED
        for (int row = 0; row < side; row++)
            UNROLLED
        for (int column = 0; column < side; column++) {
            const int64_t start = place.rows[row] + place.columns[column];
            pixels.starts[row * side + column] = start < 0 ? tiling->zeros : image + start;
            pixels.masks[row * side + column] = start < 0 ? 0 : -1;
        }
        for (int64_t c = 0; c < channels; c += LANES) {
            const NormMap norm = norm_map_at(norm_map, channels, c);
            if (norm_map) // or GCC makes a vector of each mask beforehand, and keeps them on the stack
                __asm__("" : "+m"(pixels));
            if (c % LINE_FLOATS == 0) { // each pixel's next line, which may be the next tile's first
                const int64_t ahead = c + LINE_FLOATS < channels ? c + LINE_FLOATS : step * channels;
                UNROLLED
                for (int i = 0; i < side * side; i++)
                    prefetch_to_l1(pixels.starts[i] + ahead);
            }
            Vec sum = spread(kind, map, side, &pixels, norm_map ? &norm : NULL, c, first_lanes(channels - c),
                             to.values + channel_offset(to, c), to.point);
            if (map == OUTPUTS_TO_POINTS)
                store(sums + c, load(sums + c) + sum);
        }
    }
}

SPECIALISED void spread_inputs(SchemeKind kind, const Tiling *tiling, const float *image,
                               const float *norm_map, Range tiles, Planes to) {
    if (norm_map)
        spread_tiles(kind, INPUTS_TO_POINTS, tiling, image, norm_map, tiles, to, NULL);
    else
        spread_tiles(kind, INPUTS_TO_POINTS, tiling, image, NULL, tiles, to, NULL);
}

SPECIALISED void spread_filters(SchemeKind kind, Filters filters, int64_t rows, Planes to) {
    const int side = scheme_sizes(kind).taps;
    for (int64_t row = 0; row < rows; row++, to.values += to.row) {
        Pixels taps;
        for (int i = 0; i < side * side; i++)
            taps.starts[i] = filters.values + row * filters.row + i * filters.tap;
        int64_t ahead = row + 2 < rows ? 2 * filters.row : 0;
        for (int64_t c = 0; c < filters.channels; c += LANES) {
            for (int i = 0; i < side * side; i++)
                prefetch_to_l2(taps.starts[i] + ahead + c);
            spread(kind, TAPS_TO_POINTS, side, &taps, NULL, c, first_lanes(filters.channels - c),
                   to.values + channel_offset(to, c), to.point);
        }
    }
}

SPECIALISED void gather_outputs(SchemeKind kind, const Tiling *tiling, Planes from, Range tiles,
                                Range channels, const float *bias, Epilogue epilogue, const float *norm_map) {
    const int side = scheme_sizes(kind).outputs;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, from.values += from.row) {
        const TilePlace place = locate_tile(tiling, tile, side, side);
        for (int64_t c = channels.begin; c < channels.end; c += LANES) {
            Lanes lanes = first_lanes(channels.end - c);
            Vec result[MOST_POINTS * MOST_POINTS], offset = bias ? load_some(bias + c, lanes) : splat(0);
            for (int row = 0; row < side; row++)
                UNROLLED
            for (int column = 0; column < side; column++)
                epilogue_prefetch(epilogue, max64(0, place.rows[row] + place.columns[column]) + c);
            gather(kind, POINTS_TO_OUTPUTS, side, from.values + c - channels.begin, from.point, result);
            const NormMap norm = norm_map_at(norm_map, tiling->channels, c);
            for (int row = 0; row < side; row++)
                UNROLLED
            for (int column = 0; column < side; column++) {
                const int64_t start = place.rows[row] + place.columns[column];
                if (start >= 0 && norm_map && epilogue.gate)
                    epilogue_store_mapped(epilogue, norm, start + c, result[row * side + column], lanes);
                else if (start >= 0)
                    epilogue_store(epilogue, start + c, result[row * side + column] + offset, lanes);
            }
        }
    }
}

SPECIALISED void gather_filters(SchemeKind kind, Planes from, int64_t rows, Filters filters,
                                bool accumulate) {
    const int side = scheme_sizes(kind).taps;
    for (int64_t row = 0; row < rows; row++, from.values += from.row)
        for (int64_t c = 0; c < filters.channels; c += LANES) {
            Lanes lanes = first_lanes(filters.channels - c);
            Vec result[MOST_TAPS * MOST_TAPS];
            gather(kind, POINTS_TO_TAPS, side, from.values + c, from.point, result);
            for (int i = 0; i < side * side; i++) {
                float *to = filters.values + row * filters.row + i * filters.tap + c;
                store_some(to, accumulate ? result[i] + load_some(to, lanes) : result[i], lanes);
            }
        }
}

#define DEFINE_FORWARD(kind)                                                                          \
    static void spread_inputs_##kind(const Tiling *tiling, const float *image, const float *norm_map, \
                                     Range tiles, Planes to) {                                        \
        spread_inputs(kind, tiling, image, norm_map, tiles, to);                                      \
    }                                                                                                 \
    static void spread_filters_##kind(Filters filters, int64_t rows, Planes to) {                     \
        spread_filters(kind, filters, rows, to);                                                      \
    }                                                                                                 \
    static void gather_outputs_##kind(const Tiling *tiling, Planes from, Range tiles, Range channels, \
                                      const float *bias, Epilogue epilogue, const float *norm_map) {  \
        gather_outputs(kind, tiling, from, tiles, channels, bias, epilogue, norm_map);                \
    }
#define DEFINE_BOTH(kind)                                                                               \
    DEFINE_FORWARD(kind)                                                                                \
    static void spread_outputs_##kind(const Tiling *tiling, const float *image, Range tiles, Planes to, \
                                      float *sums) {                                                    \
        spread_tiles(kind, OUTPUTS_TO_POINTS, tiling, image, NULL, tiles, to, sums);                    \
    }                                                                                                   \
    static void gather_filters_##kind(Planes from, int64_t rows, Filters filters, bool accumulate) {    \
        gather_filters(kind, from, rows, filters, accumulate);                                          \
    }
#define FORWARD(kind) .spread_inputs = spread_inputs_##kind, spread_filters_##kind, gather_outputs_##kind
#define BOTH(kind) FORWARD(kind), spread_outputs_##kind, gather_filters_##kind

DEFINE_BOTH(SCHEME_3)
DEFINE_BOTH(SCHEME_5)
DEFINE_BOTH(SCHEME_PAIR)
DEFINE_BOTH(SCHEME_STRIDED)
DEFINE_FORWARD(SCHEME_STRIDED_BACK)

static const Scheme schemes[SCHEME_COUNT] = {
    [SCHEME_3] = {"Winograd F(4,3)", BOTH(SCHEME_3)},
    [SCHEME_5] = {"Winograd F(4,5)", BOTH(SCHEME_5)},
    [SCHEME_PAIR] = {"Winograd 2x2 image", BOTH(SCHEME_PAIR)},
    [SCHEME_STRIDED] = {"Winograd stride 2", BOTH(SCHEME_STRIDED)},
    [SCHEME_STRIDED_BACK] = {"Winograd stride 2", FORWARD(SCHEME_STRIDED_BACK)},
};

static Range span_of(const Tiling *tiling, Range tiles, int side, int step) {
    int64_t lines[] = {tiles.begin / tiling->across, (tiles.end - 1) / tiling->across}, ends[2];
    for (int i = 0; i < 2; i++) {
        int64_t h = clamp64(tile_start(tiling, 0, (int)(lines[i] % tiling->down), step) +
                                i * side * tiling->spacing[0],
                            0, tiling->height);
        ends[i] = (lines[i] / tiling->down * tiling->height + h) * tiling->width * tiling->channels;
    }
    return tiles.begin < tiles.end ? (Range){ends[0], ends[1]} : (Range){0};
}

Range tiled_inputs_span(const TiledConv *conv, Range tiles) {
    SchemeSizes sizes = conv->scheme->sizes;
    return span_of(&conv->inputs, (Range){tiles.begin, min64(tiles.end, conv->tiles)}, sizes.inputs,
                   sizes.step);
}

Range tiled_outputs_span(const TiledConv *conv, Range tiles) {
    int side = conv->scheme->sizes.outputs;
    return span_of(&conv->outputs, (Range){tiles.begin, min64(tiles.end, conv->tiles)}, side, side);
}

void lookahead_add_sources(Lookahead *lookahead, const Prologue *prologue, Range span) {
    for (int i = 0; prologue && i < OP_INPUTS; i++) {
        const Op *op = prologue->call->op;
        if (!op->in[i] || op->in[i]->shape.rank != 4 || op->in[i]->dtype != DTYPE_F32)
            continue;
        const double scale = (double)tensor_count(op->in[i]) / (double)tensor_count(op->out[0]);
        lookahead_add(lookahead, prologue->data.in[i],
                      (Range){(int64_t)((double)span.begin * scale), (int64_t)((double)span.end * scale)});
    }
}

int tiled_output_starts(const TiledConv *conv, int64_t tile, int64_t *starts) {
    const int side = conv->scheme->sizes.outputs;
    const TilePlace place = locate_tile(&conv->outputs, tile, side, side);
    int count = 0;
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++)
            if (place.rows[row] + place.columns[column] >= 0)
                starts[count++] = place.rows[row] + place.columns[column];
    return count;
}

static bool both_are(const int pair[2], int value) {
    return pair[0] == value && pair[1] == value;
}

// SCHEME_COUNT where none applies.
static SchemeKind scheme_for(Convolution conv, ConvDirection direction) {
    enum { FEWEST_CHANNELS = 16, FEWEST_STRIDED = 32 }; // below these the transforms cost more than they save
    const Window *window = conv.window;
    int64_t channels = min64(tensor_width(conv.x), tensor_width(conv.y));
    bool dilated = !both_are(window->dilation, 1), padded_by_one = !dilated && both_are(window->padding, 1);
    if (conv.groups > 1 || (dilated && !both_are(window->stride, 1)) || channels < FEWEST_CHANNELS)
        return SCHEME_COUNT;
    if (both_are(window->stride, 2) && both_are(window->kernel, 3) && channels >= FEWEST_STRIDED)
        return direction != CONV_DATA_GRADIENT ? SCHEME_STRIDED
               : padded_by_one                 ? SCHEME_STRIDED_BACK
                                               : SCHEME_COUNT;
    if (!both_are(window->stride, 1))
        return SCHEME_COUNT;
    if (both_are(window->kernel, 3))
        return padded_by_one && both_are(conv.x->shape.dims + 1, 2) && both_are(conv.y->shape.dims + 1, 2)
                   ? SCHEME_PAIR
                   : SCHEME_3;
    return both_are(window->kernel, 5) ? SCHEME_5 : SCHEME_COUNT;
}

// Of the tensor that the direction's tiles cover.
static int tiles_on_axis(Convolution conv, ConvDirection direction, SchemeSizes sizes, int axis) {
    const int size = (direction == CONV_DATA_GRADIENT ? conv.x : conv.y)->shape.dims[1 + axis],
              spacing = conv.window->dilation[axis], span = sizes.outputs * spacing;
    return size / span * spacing + (int)min64(size % span, spacing);
}

// Not where tiles are mostly empty, or too few to repay transforming weights that outgrow the cache. That
// costs as much as 20 more tiles, where a direct convolution's packing costs 16 more pixels.
bool winograd_suits(Convolution conv, ConvDirection direction) {
    const SchemeKind kind = scheme_for(conv, direction);
    if (kind == SCHEME_COUNT)
        return false;
    const SchemeSizes sizes = scheme_sizes(kind);
    const int64_t tiles = (int64_t)conv.x->shape.dims[0] * tiles_on_axis(conv, direction, sizes, 0) *
                          tiles_on_axis(conv, direction, sizes, 1);
    bool many_weights = (int64_t)tensor_width(conv.x) * tensor_width(conv.y) >= (int64_t)128 * 128;
    int64_t products = (tiles + (many_weights ? 20 : 0)) * sizes.points * sizes.points;
    int64_t direct = (tensor_rows(conv.y) + (many_weights ? 16 : 0)) * sizes.taps * sizes.taps;
    return 4 * products <= 3 * direct;
}

// In the order of the filter's points, so that each of those is fetched once.
static void list_pairings(Scheme *scheme) {
    const int side = scheme->sizes.points, last = scheme->sizes.filter_points - 1;
    Pairing *next = scheme->pairings;
    for (int filter = 0; filter < scheme->filter_points; filter++)
        for (int point = 0, count = 0; point < scheme->points; point++)
            if (min64(point / side, last) * (last + 1) + min64(point % side, last) == filter)
                *next++ = (Pairing){point, filter, .repeats_filter = count++ > 0};
}

bool tiled_conv(CpuCall *call, Convolution conv, ConvDirection direction, TiledConv *tiled) {
    *tiled = (TiledConv){0};
    if (!winograd_suits(conv, direction))
        return true;
    SchemeKind kind = scheme_for(conv, direction);
    bool reversed = direction == CONV_DATA_GRADIENT;
    const int *from = (reversed ? conv.y : conv.x)->shape.dims,
              *to = (reversed ? conv.x : conv.y)->shape.dims;
    SchemeSizes sizes = scheme_sizes(kind);
    const int *spacing = conv.window->dilation;
    int down = tiles_on_axis(conv, direction, sizes, 0), across = tiles_on_axis(conv, direction, sizes, 1);
    int64_t tiles = (int64_t)to[0] * down * across, products = tiles * sizes.points * sizes.points;
    Scheme *scheme = pool_copy(&call->pool, &schemes[kind], sizeof *scheme);
    const float *zeros = POOL_NEW(&call->pool, float, max64(from[3], to[3]));
    if (!scheme || !zeros)
        return false;
    scheme->sizes = sizes;
    scheme->points = sizes.points * sizes.points;
    scheme->filter_points = sizes.filter_points * sizes.filter_points;
    list_pairings(scheme);
    *tiled = (TiledConv){
        scheme,
        {from[1], from[2], from[3], down, across, .spacing = {spacing[0], spacing[1]}, .zeros = zeros},
        {to[1], to[2], to[3], down, across, .spacing = {spacing[0], spacing[1]}, .zeros = zeros},
        tiles,
        threads_for_flops(call->threads, 4.0 * (double)products * from[3] * to[3])};
    bool padding_is_built_in = kind == SCHEME_PAIR || kind == SCHEME_STRIDED_BACK;
    for (int axis = 0; axis < 2 && !padding_is_built_in; axis++)
        tiled->inputs.origin[axis] = reversed ? conv.window->padding[axis] - (sizes.taps - 1) * spacing[axis]
                                              : -conv.window->padding[axis];
    return true;
}
