#include <math.h>
#include <string.h>

#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/layers/model.h"

static double standard_deviation(const Parameter *parameter) {
    double fan_in = (double)parameter->fan_in;
    double fan_out = (double)tensor_rows(parameter->tensor); // filters times taps, or units
    switch (parameter->init.scheme) {
    case INIT_DEFAULT:
    case INIT_IDENTITY:
        return sqrt(1 / (3 * fan_in));
    case INIT_KAIMING_NORMAL:
    case INIT_KAIMING_UNIFORM:
        return sqrt(2 / fan_in);
    case INIT_XAVIER_NORMAL:
    case INIT_XAVIER_UNIFORM:
        return sqrt(2 / (fan_in + fan_out));
    default:
        return parameter->init.std;
    }
}

static void lay_identity(const Parameter *parameter, int64_t first, int64_t count, float *values) {
    const int *dims = parameter->tensor->shape.dims;
    int64_t channels = tensor_width(parameter->tensor);
    int64_t centre = parameter->tensor->shape.rank == 4 ? dims[1] / 2 * dims[2] + dims[2] / 2 : 0;
    for (int64_t at = first; at < first + count && at / parameter->fan_in < channels; at++)
        values[at - first] = at % parameter->fan_in == centre * channels + at / parameter->fan_in ? 1 : 0;
}

// The key comes from the name, so adding a layer leaves the others' values as they were.
void parameter_initial_values(const Parameter *parameter, uint64_t seed, int64_t first, int64_t count,
                              float *values) {
    InitScheme scheme = parameter->init.scheme;
    uint64_t key = random_key(seed, RANDOM_WEIGHTS, hash_of(parameter->name, strlen(parameter->name)));
    double std = standard_deviation(parameter), bound = std * sqrt(3);
    if (scheme == INIT_ZEROS || scheme == INIT_ONES || scheme == INIT_CONSTANT)
        for (int64_t i = 0; i < count; i++)
            values[i] = scheme == INIT_CONSTANT ? (float)parameter->init.value : scheme == INIT_ONES ? 1 : 0;
    else if (scheme == INIT_NORMAL || scheme == INIT_KAIMING_NORMAL || scheme == INIT_XAVIER_NORMAL)
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)(std * random_normal(key, (uint64_t)(first + i)));
    else
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)(bound * (2 * random_unit(key, (uint64_t)(first + i)) - 1));
    if (scheme == INIT_IDENTITY)
        lay_identity(parameter, first, count, values);
}
