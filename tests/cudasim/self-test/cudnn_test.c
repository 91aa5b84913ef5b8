#include "tests/cudasim/self-test/plans.h"

#include <math.h>
#include <string.h>

enum { MAX_VALUES = 1 << 14, WORKSPACE_FLOATS = 1 << 24 };

static const int64_t ids[] = {Y, X, W, BIAS};

static const Problem plain = {
    .sizes = {{2, 16, 9, 9}, {2, 8, 9, 9}, {16, 8, 3, 3}},
    .strides = {1, 1},
    .dilations = {1, 1},
    .before = {1, 1},
    .after = {1, 1},
    .alpha = 1,
    .alignment = 16,
};

static const Problem awkward = {
    .sizes = {{3, 10, 5, 7}, {3, 6, 9, 7}, {10, 3, 3, 2}},
    .strides = {2, 1},
    .dilations = {1, 2},
    .before = {1, 1},
    .after = {1, 1},
    .alpha = 2,
    .beta = 1,
    .alignment = 16,
};

static const Problem uneven = {
    .sizes = {{2, 8, 4, 4}, {2, 8, 8, 8}, {8, 8, 3, 3}},
    .strides = {2, 2},
    .dilations = {1, 1},
    .after = {1, 1},
    .alpha = 1,
    .alignment = 16,
};

static int64_t count_of(const int64_t sizes[4]) {
    return sizes[0] * sizes[1] * sizes[2] * sizes[3];
}

// Straight from the definition: each triple of y, x and w that meet adds to whichever is the output.
static void add_convolution(const Problem *p, float values[TENSORS][MAX_VALUES]) {
    const int64_t *y = p->sizes[Y], *x = p->sizes[X], *w = p->sizes[W];
    int64_t taps = w[1] * w[2] * w[3], filters_per_group = y[1] / (x[1] / w[1]);
    for (int64_t out = 0; out < count_of(y); out++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t k = out % y[1], pixel = out / y[1], n = pixel / y[3] / y[2];
            int64_t row =
                pixel / y[3] % y[2] * p->strides[0] + tap / w[1] / w[3] * p->dilations[0] - p->before[0];
            int64_t column =
                pixel % y[3] * p->strides[1] + tap / w[1] % w[3] * p->dilations[1] - p->before[1];
            if (row < 0 || row >= x[2] || column < 0 || column >= x[3])
                continue;
            int64_t channel = k / filters_per_group * w[1] + tap % w[1];
            float *met[TENSORS] = {&values[Y][out],
                                   &values[X][((n * x[2] + row) * x[3] + column) * x[1] + channel],
                                   &values[W][k * taps + tap]};
            *met[p->output] += p->alpha * *met[(p->output + 1) % TENSORS] * *met[(p->output + 2) % TENSORS];
        }
}

// For small whole numbers, which every type holds exactly. Returns the size in bytes.
static size_t encode(void *bytes, const float *values, int64_t count, cudnnDataType_t type) {
    size_t size = (size_t)count * (type == CUDNN_DATA_FLOAT ? 4 : 2);
    memcpy(bytes, values, size);
    for (int64_t i = 0; i < count && type != CUDNN_DATA_FLOAT; i++) {
        uint32_t bits, size_bits;
        memcpy(&bits, &values[i], sizeof bits);
        memcpy(&size_bits, &(float){fabsf(values[i]) * 0x1p-112f}, sizeof size_bits);
        ((uint16_t *)bytes)[i] =
            type == CUDNN_DATA_HALF ? (bits >> 16 & 0x8000) | size_bits >> 13 : bits >> 16;
    }
    return size;
}

static cudnnHandle_t open_handle(void) {
    cudnnHandle_t handle;
    OK(cudnnCreate(&handle));
    OK(cudnnSetStream(handle, stream));
    return handle;
}

static void compare(cudnnHandle_t handle, const Problem *p, void *const *device, void *workspace) {
    static float values[TENSORS][MAX_VALUES];
    static uint32_t wanted[MAX_VALUES], got[MAX_VALUES];
    for (int id = 0; id < TENSORS; id++) {
        for (int64_t i = 0; i < MAX_VALUES; i++)
            values[id][i] = (float)((i * i / 7 + i * id) % 3 - 1);
        upload(device[id], got, encode(got, values[id], count_of(p->sizes[id]), p->type));
    }
    const float *bias = values[W] + 1; // any numbers will do
    if (p->epilogue)
        upload(device[BIAS], got, encode(got, bias, p->sizes[Y][1], p->type));
    if (p->beta == 0) {
        memset(values[p->output], 0, sizeof *values);
        OK(launch_fill(stream, device[p->output], MAX_VALUES, NAN));
    }
    cudnnBackendDescriptor_t plan = plan_for(handle, p);
    EXPECT(plan);
    OK(execute(handle, plan, TENSORS + (p->epilogue != NOTHING), ids, device, workspace));
    release_descriptors();
    add_convolution(p, values);
    for (int64_t i = 0; p->epilogue && i < count_of(p->sizes[Y]); i++)
        values[Y][i] =
            fmaxf(values[Y][i] + bias[i % p->sizes[Y][1]], p->epilogue == ADD_BIAS ? -INFINITY : 0);
    size_t bytes = encode(wanted, values[p->output], count_of(p->sizes[p->output]), p->type);
    download(got, device[p->output], bytes);
    EXPECT(memcmp(got, wanted, bytes) == 0);
}

static void convolves(int type) {
    cudnnHandle_t handle = open_handle();
    void *device[TENSORS] = {device_floats(MAX_VALUES), device_floats(MAX_VALUES), device_floats(MAX_VALUES)};
    void *workspace = device_floats(WORKSPACE_FLOATS);
    Problem problems[] = {plain, awkward, uneven};
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++)
        for (Which output = Y; output < TENSORS; output++) {
            problems[i].type = type;
            problems[i].output = output;
            compare(handle, &problems[i], device, workspace);
        }
    OK(cudnnDestroy(handle));
}

enum { WITHOUT_BF16 = 1, CLIPPED };

static void fuses(int variant) {
    cudnnHandle_t handle = open_handle();
    void *device[] = {device_floats(MAX_VALUES), device_floats(MAX_VALUES), device_floats(MAX_VALUES),
                      device_floats(MAX_VALUES)};
    void *workspace = device_floats(WORKSPACE_FLOATS);
    const cudnnDataType_t types[] = {CUDNN_DATA_FLOAT, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16};
    Problem problem = plain;
    for (int i = 0; i < (variant == WITHOUT_BF16 ? 2 : 3); i++) {
        problem.type = types[i];
        problem.epilogue = ADD_BIAS;
        compare(handle, &problem, device, workspace);
        problem.epilogue = variant == CLIPPED ? ADD_BIAS_THEN_CLIP : ADD_BIAS_THEN_RELU;
        compare(handle, &problem, device, workspace);
    }
    OK(cudnnDestroy(handle));
}

enum { TENSOR_CORES = 1, WRONG_SIZE, WRONG_ID, MISALIGNED, SMALL_WORKSPACE, WORKSPACE_ON_INPUT };

// One tap of 1 passes a value through that TF32 cannot hold.
static void strict_fp32(int flaw) {
    cudnnHandle_t handle = open_handle();
    Problem problem = plain;
    uint32_t tensor_cores = 1u << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    problem.notes_refused = flaw == RIGHT ? tensor_cores | 1u << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS : 0;
    problem.notes_wanted = flaw == TENSOR_CORES ? tensor_cores : 0;
    problem.wants_workspace = flaw == SMALL_WORKSPACE || flaw == WORKSPACE_ON_INPUT;
    problem.sizes[Y][2] += flaw == WRONG_SIZE;
    cudnnBackendDescriptor_t plan = plan_for(handle, &problem);
    EXPECT(plan);
    int64_t workspace_floats = (workspace_bytes_of(plan) + 3) / 4 - (flaw == SMALL_WORKSPACE);
    float *y = device_floats(MAX_VALUES), *w = device_floats(MAX_VALUES), fine = 1 + 0x1p-12f;
    float *x = device_floats(MAX_VALUES + (size_t)workspace_floats);
    OK(launch_fill(stream, x, MAX_VALUES, fine));
    OK(launch_fill(stream, w, MAX_VALUES, 0));
    OK(launch_fill(stream, w + 4 * problem.sizes[W][1], 1, 1));
    cudnnStatus_t status = execute(handle, plan, TENSORS, flaw == WRONG_ID ? (int64_t[]){Y, X, 9} : ids,
                                   (void *[]){y, x + (flaw == MISALIGNED), w},
                                   flaw == WORKSPACE_ON_INPUT ? x : device_floats((size_t)workspace_floats));
    EXPECT(status != CUDNN_STATUS_BAD_PARAM);
    EXPECT(first_value(y) == fine);
    release_descriptors();
    OK(cudnnDestroy(handle));
}

static void plans_bf16(int possible) {
    cudnnHandle_t handle = open_handle();
    Problem problem = plain;
    problem.type = CUDNN_DATA_BFLOAT16;
    EXPECT((plan_for(handle, &problem) != NULL) == possible);
    release_descriptors();
    OK(cudnnDestroy(handle));
}

const Case cudnn_cases[] = {
    {"cudnn: fp32 in three directions", convolves, CUDNN_DATA_FLOAT},
    {"cudnn: fp16 in three directions", convolves, CUDNN_DATA_HALF},
    {"cudnn: bf16 in three directions", convolves, CUDNN_DATA_BFLOAT16},
    {"cudnn: bias and ReLU on 7.5", fuses, WITHOUT_BF16, .setting = "CUDASIM_ARCH=75"},
    {"cudnn: bias and ReLU on 8.0", fuses, RIGHT, .setting = "CUDASIM_ARCH=80"},
    {"cudnn: bias and ReLU on 9.0", fuses, RIGHT},
    {"cudnn: a plan that cannot be simulated", fuses, CLIPPED, "plans with clipped"},
    {"cudnn: strict fp32", strict_fp32, RIGHT},
    {"cudnn: tensor cores for strict fp32", strict_fp32, TENSOR_CORES, "expected first_value(y) == fine"},
    {"cudnn: a wrong output size", strict_fp32, WRONG_SIZE, "cudnnBackendFinalize"},
    {"cudnn: a wrong id", strict_fp32, WRONG_ID, "CUDNN_STATUS_BAD_PARAM"},
    {"cudnn: a broken promise of alignment", strict_fp32, MISALIGNED, "is not aligned to 16 bytes"},
    {"cudnn: a small workspace", strict_fp32, SMALL_WORKSPACE, "the workspace leaves its allocation"},
    {"cudnn: a workspace over an input", strict_fp32, WORKSPACE_ON_INPUT, "overlaps the workspace"},
    {"cudnn: bf16 on 8.0", plans_bf16, true, .setting = "CUDASIM_ARCH=80"},
    {"cudnn: no bf16 on 7.5", plans_bf16, false, .setting = "CUDASIM_ARCH=75"},
    {0},
};
