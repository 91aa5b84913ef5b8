#include "core/train/whiten.h"

#include <math.h>

#include "core/base/random.h"
#include "core/engine/state.h"
#include "core/loader/reader.h"

enum { MOST_PRODUCTS = 1 << 28, MOST_SAMPLES = 5000, MOST_SWEEPS = 50 };
static const double variance_floor = 5e-4; // keeps directions that hold only noise from being blown up

typedef struct {
    const Field *input;
    const Normalisation *normalisation;
    Shape kernel; // the weights' shape
    int size;     // values in a patch
    double *image, *patch;
    double *moments, *directions; // [size, size]; a direction is a row
    double patches;
} Whitening;

static void normalise_image(const Whitening *w, const void *raw) {
    int64_t channels = w->kernel.dims[3], pixels = shape_count(w->input->shape) / channels;
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        for (int64_t c = 0; c < channels; c++) {
            int64_t at = field_index(w->input, pixel, c);
            double value =
                w->input->dtype == DTYPE_U8 ? ((const uint8_t *)raw)[at] / 255.0 : ((const float *)raw)[at];
            w->image[pixel * channels + c] =
                w->normalisation->count ? (value - w->normalisation->mean[c]) / w->normalisation->std[c]
                                        : value;
        }
}

static void add_patches(Whitening *w) {
    const int *image = w->input->shape.dims, run = w->kernel.dims[2] * image[3];
    for (int64_t top = 0; top + w->kernel.dims[1] <= image[1]; top++)
        for (int64_t left = 0; left + w->kernel.dims[2] <= image[2]; left++, w->patches++) {
            for (int i = 0; i < w->size; i++)
                w->patch[i] = w->image[((top + i / run) * image[2] + left) * image[3] + i % run];
            for (int i = 0; i < w->size; i++)
                for (int j = 0; j < w->size; j++)
                    w->moments[i * w->size + j] += w->patch[i] * w->patch[j];
        }
}

static void rotate(double *a, double *b, int64_t stride, int count, double angle) {
    double cosine = cos(angle), sine = sin(angle);
    for (int64_t i = 0; i < count * stride; i += stride) {
        double first = a[i];
        a[i] = cosine * first - sine * b[i];
        b[i] = sine * first + cosine * b[i];
    }
}

// Jacobi's method: rotations clear the moments off the diagonal, which leaves the variances on it.
static void diagonalise(const Whitening *w) {
    const int64_t n = w->size;
    double *m = w->moments;
    for (int64_t i = 0; i < n; i++)
        w->directions[i * n + i] = 1;
    for (int sweep = 0, rotations = 1; rotations && sweep < MOST_SWEEPS; sweep++) {
        rotations = 0;
        for (int64_t p = 0; p < n; p++)
            for (int64_t q = p + 1; q < n; q++) {
                if (fabs(m[p * n + q]) <= 1e-12 * w->patches)
                    continue;
                double angle = atan(2 * m[p * n + q] / (m[q * n + q] - m[p * n + p])) / 2;
                rotate(m + p * n, m + q * n, 1, w->size, angle);
                rotate(m + p, m + q, n, w->size, angle);
                rotate(w->directions + p * n, w->directions + q * n, 1, w->size, angle);
                rotations++;
            }
    }
}

static void write_filters(const Whitening *w, float *weights) {
    const int64_t n = w->size, filters = w->kernel.dims[0];
    for (int64_t i = 0; i < n; i++) {
        double variance = w->moments[i * n + i];
        int64_t rank = 0;
        for (int64_t other = 0; other < n; other++)
            rank += w->moments[other * n + other] > variance ||
                    (w->moments[other * n + other] == variance && other < i);
        double scale = 1 / sqrt(fmax(variance / fmax(w->patches, 1), 0) + variance_floor);
        for (int64_t filter = rank; filter < filters; filter += n)
            for (int64_t j = 0; j < n; j++)
                weights[filter * n + j] = (float)(w->directions[i * n + j] * (filter < n ? scale : -scale));
    }
}

static bool find_filters(const Split *train, int input, const Normalisation *normalisation, Shape shape,
                         uint64_t seed, float *weights) {
    const Schema *schema = &train->source->schema;
    int size = (int)(shape_count(shape) / shape.dims[0]);
    int64_t values = shape_count(schema->fields[input].shape),
            products = values / shape.dims[3] * size * size;
    Pool pool = {0};
    Reader reader;
    Whitening w = {.input = &schema->fields[input],
                   .normalisation = normalisation,
                   .kernel = shape,
                   .size = size,
                   .image = POOL_NEW(&pool, double, values),
                   .patch = POOL_NEW(&pool, double, size),
                   .moments = POOL_NEW(&pool, double, (int64_t)size *size),
                   .directions = POOL_NEW(&pool, double, (int64_t)size *size)};
    void *sample[MOST_FIELDS];
    bool ok = w.image && w.patch && w.moments && w.directions;
    for (int i = 0; ok && i < schema_count(schema); i++)
        ok = (sample[i] = POOL_NEW(&pool, char, field_bytes(&schema->fields[i]))) != NULL;
    ok = ok && reader_open(&pool, &reader, train, true, 0, 1) &&
         reader_seek(&reader, random_key(seed, RANDOM_WEIGHTS, 0), 0);
    for (int64_t left = min64(clamp64(MOST_PRODUCTS / products, 1, MOST_SAMPLES), train->count);
         ok && left > 0; left--) {
        ok = reader_take(&reader, 1, sample, NULL);
        normalise_image(&w, sample[input]);
        add_patches(&w);
    }
    if (ok) {
        diagonalise(&w);
        write_filters(&w, weights);
    }
    pool_free(&pool);
    return ok;
}

bool whiten_if_asked(Engine *engine, const Split *train, uint64_t seed) {
    const Network *network = &engine->network;
    const Parameter *first = network->model.parameters;
    if (first->init.scheme != INIT_WHITEN)
        return true;
    int input = 0;
    while (network_input(network, input) != network->model.graph.ops->in[0])
        input++;
    Pool pool = {0};
    float *values = POOL_NEW(&pool, float, tensor_count(first->tensor));
    bool ok = values &&
              find_filters(train, input, &network->blueprint.schema->fields[input].codec.scale,
                           first->tensor->shape, seed, values) &&
              state_write(engine, (StatePiece){STORAGE_PARAMETERS, first, {0, tensor_count(first->tensor)}},
                          values);
    pool_free(&pool);
    return ok;
}
