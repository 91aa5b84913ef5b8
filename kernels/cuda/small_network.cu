// A small network of dense layers, from its input through the loss to every gradient, in one launch. Such a
// step is a few microseconds of arithmetic, and as a dozen launches it would be nearly all waiting.
//
// A block takes TILE rows at a time, and keeps their activations in shared memory, with a lane for each row.
// Going back, a layer's gradient takes the place of its result. With several blocks, each sums the gradients
// of its own rows, and a second launch adds those up.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/loss.cuh"

constexpr unsigned TILE = WARP, MOST_LAYERS = 8, MOST_BLOCKS = 128, AT_ONCE = 4;
constexpr unsigned MOST_COLUMNS = 352; // of all activations together; they fill the 48 KB that every GPU has

using Columns = float (*)[TILE + 1]; // the odd length spreads a row over the banks

struct Layer {
    const float *weight, *bias; // the bias may be null, and then its gradient is
    float *weight_gradient, *bias_gradient;
    unsigned features, units;
    unsigned x;       // the first column of its input; its result comes next
    unsigned in_part; // where its gradients start in a block's part
    Activation activation;

    __host__ __device__ unsigned gradients() const {
        return units * (features + (bias ? 1 : 0));
    }

    DEVICE float *gradient_at(unsigned index) const {
        return index < units * features ? weight_gradient + index
                                        : bias_gradient + (index - units * features);
    }
};

struct Network {
    Layer layers[MOST_LAYERS];
    unsigned layer_count, part_size;
    const float *input;
    Loss loss;
    bool accumulate;
    Totals<double> *totals; // [blocks], and
    float *parts;           // [blocks, part_size]; both are only for several blocks
};

// For each of `count` columns, the sum over `depth` of from[k] * weight[column * across + k * along].
template <class Finish>
DEVICE void multiply(Columns from, unsigned depth, const float *weight, unsigned across, unsigned along,
                     unsigned count, Finish finish) {
    const unsigned row = threadIdx.x % WARP;
    for (unsigned first = threadIdx.x / WARP * AT_ONCE; first < count; first += BLOCK / WARP * AT_ONCE) {
        float sums[AT_ONCE] = {};
        for (unsigned k = 0; k < depth; k++)
            for (unsigned i = 0; i < AT_ONCE; i++)
                sums[i] += from[k][row] * __ldg(&weight[min(first + i, count - 1) * across + k * along]);
        UNROLLED
        for (unsigned i = 0; i < AT_ONCE; i++)
            if (first + i < count)
                finish(first + i, row, sums[i]);
    }
    __syncthreads();
}

DEVICE void run_layer(const Layer &layer, Columns columns) {
    Columns x = columns + layer.x, y = x + layer.features;
    multiply(x, layer.features, layer.weight, layer.features, 1, layer.units,
             [&](unsigned unit, unsigned row, float sum) {
                 y[unit][row] = activate(layer.activation, sum + (layer.bias ? __ldg(&layer.bias[unit]) : 0));
             });
}

// One thread turns a row of outputs into their gradient.
DEVICE void differentiate_loss(const Loss &loss, unsigned row, Columns y, Totals<float> &sums) {
    const unsigned own = row % TILE;
    if (row >= loss.rows || loss.kind != Loss::CLASSES) {
        for (unsigned k = 0; k < loss.width; k++)
            y[k][own] = row < loss.rows ? loss.add_value(sums, row * loss.width + k, y[k][own]) : 0;
        return;
    }
    const int label = loss.label_of(row);
    const float scale = loss.scale();
    unsigned predicted = 0;
    for (unsigned k = 1; k < loss.classes; k++)
        predicted = y[k][own] > y[predicted][own] ? k : predicted;
    const float largest = y[predicted][own];
    float sum = 0;
    for (unsigned k = 0; k < loss.classes; k++)
        sum += expf(y[k][own] - largest);
    for (unsigned k = 0; k < loss.width; k++)
        y[k][own] =
            loss.add_logit(sums, k, label, largest - y[k][own], expf(y[k][own] - largest) / sum) * scale;
    loss.add_row(sums, label, int(predicted), sum);
}

// `part` is null for a block on its own, which writes the gradients themselves.
DEVICE void sum_gradients(const Layer &layer, Columns columns, float *part, bool adds) {
    const Columns x = columns + layer.x, dy = x + layer.features;
    for (unsigned index = threadIdx.x; index < layer.gradients(); index += BLOCK) {
        const bool is_weight = index < layer.units * layer.features;
        const unsigned unit = is_weight ? index / layer.features : index - layer.units * layer.features;
        float *gradient = part ? part + layer.in_part + index : layer.gradient_at(index), sum = 0;
        for (unsigned row = 0; row < TILE; row++)
            sum += dy[unit][row] * (is_weight ? x[index % layer.features][row] : 1);
        *gradient = sum + (adds ? *gradient : 0);
    }
    __syncthreads();
}

// `activation` is that of the layer before, whose result is the gate.
DEVICE void differentiate_input(const Layer &layer, Activation activation, Columns columns) {
    Columns x = columns + layer.x, dy = x + layer.features;
    multiply(dy, layer.units, layer.weight, 1, layer.features, layer.features,
             [&](unsigned feature, unsigned row, float sum) {
                 x[feature][row] = sum * slope_at(activation, x[feature][row]);
             });
}

static __global__ void __launch_bounds__(BLOCK, 1) train_tiles(Network network) {
    __shared__ float columns[MOST_COLUMNS][TILE + 1];
    const Loss &loss = network.loss;
    const unsigned features = network.layers[0].features, last = network.layer_count - 1;
    float *part = gridDim.x > 1 ? network.parts + blockIdx.x * network.part_size : nullptr;
    Totals<float> sums = {};
    for (unsigned first = blockIdx.x * TILE; first < loss.rows; first += gridDim.x * TILE) {
        for (unsigned i = threadIdx.x; i < TILE * features; i += BLOCK)
            columns[i % features][i / features] =
                first + i / features < loss.rows ? network.input[first * features + i] : 0;
        __syncthreads();
        for (unsigned index = 0; index <= last; index++)
            run_layer(Layer(network.layers[index]), columns);
        if (threadIdx.x < TILE)
            differentiate_loss(loss, first + threadIdx.x,
                               columns + network.layers[last].x + network.layers[last].features, sums);
        __syncthreads();
        for (unsigned index = last + 1; index-- > 0;) {
            const Layer layer = network.layers[index];
            sum_gradients(layer, columns, part, first >= gridDim.x * TILE || (!part && network.accumulate));
            if (index > 0)
                differentiate_input(layer, network.layers[index - 1].activation, columns);
        }
    }
    const Totals<double> totals = block_total(widened(sums));
    if (threadIdx.x == 0 && !part)
        loss.finish(totals);
    else if (threadIdx.x == 0)
        network.totals[blockIdx.x] = totals;
}

// A row of blocks for each layer, and one more for the loss.
static KERNEL add_parts(Network network, unsigned blocks) {
    if (blockIdx.y == network.layer_count) {
        if (blockIdx.x == 0)
            finish_totals(network.loss, blocks, network.totals);
        return;
    }
    const Layer layer = network.layers[blockIdx.y];
    const unsigned index = thread_number();
    if (index >= layer.gradients())
        return;
    float sum = 0;
    for (unsigned block = 0; block < blocks; block++)
        sum += network.parts[block * network.part_size + layer.in_part + index];
    *layer.gradient_at(index) = sum + (network.accumulate ? *layer.gradient_at(index) : 0);
}

// Where a layer's ops are in the span; -1 for those that it lacks.
struct LayerOps {
    int product, finish, bias_gradient, weight_gradient;
};

// Reads a span as a network, one op after the other.
struct Reading {
    OpSpan span;
    int next = 0, loss = -1;
    unsigned layer_count = 0;
    LayerOps layers[MOST_LAYERS] = {};

    // The place of the next op, which is passed, if it has this type and this first input; otherwise -1.
    int take(const char *type, const Tensor *input) {
        return span_has(span, next, type) && span.ops[next].in[0] == input && !span.ops[next].in[OP_ADDEND]
                   ? next++
                   : -1;
    }

    const Tensor *latest() const {
        return span.ops[next - 1].out[0];
    }

    Activation activation_of(unsigned layer) const {
        return layers[layer].finish < 0 ? Activation{} : span.ops[layers[layer].finish].activation;
    }

    bool has_bias(unsigned layer) const {
        return layers[layer].finish >= 0 && span.ops[layers[layer].finish].in[BIAS_VALUES];
    }

    bool read_forward() {
        const Tensor *x = span.ops->in[LINEAR_X];
        int64_t columns = tensor_width(x);
        for (int product; layer_count < MOST_LAYERS && (product = take("dense", x)) >= 0; x = latest()) {
            const int bias = take("bias", latest());
            layers[layer_count++] = {product, bias >= 0 ? bias : take("pointwise", latest())};
            columns += tensor_width(latest());
        }
        loss = take("cross_entropy", x);
        loss = loss < 0 ? take("regression", x) : loss;
        loss = loss < 0 ? take("binary_cross_entropy", x) : loss;
        return loss >= 0 && layer_count && latest() && columns <= MOST_COLUMNS && x->dtype == DTYPE_F32 &&
               activation_of(layer_count - 1).kind == ACTIVATION_NONE;
    }

    // The gradient of a layer's input must pass the gate of the layer before, and no other.
    bool read_input_gradient(unsigned layer, const Tensor *dy) {
        const Tensor *gate = span.ops[layers[layer].product].in[LINEAR_X];
        if (take("dense_backward", dy) < 0 || !latest())
            return false;
        return activation_of(layer - 1).kind == ACTIVATION_NONE ||
               (take("pointwise", latest()) >= 0 && span.ops[next - 1].in[OP_GATE] == gate &&
                span.ops[next - 1].activation.kind == activation_of(layer - 1).kind);
    }

    bool read_backward() {
        for (unsigned layer = layer_count; layer-- > 0;) {
            const Tensor *dy = latest();
            LayerOps &ops = layers[layer];
            ops.bias_gradient = take("bias_backward", dy);
            ops.weight_gradient = take("dense_backward", dy);
            if (ops.weight_gradient < 0 || latest() || has_bias(layer) != (ops.bias_gradient >= 0) ||
                span.ops[ops.weight_gradient].accumulate !=
                    span.ops[layers[layer_count - 1].weight_gradient].accumulate ||
                (layer > 0 && !read_input_gradient(layer, dy)))
                return false;
        }
        return true;
    }

    // Layers that share a weight would add to its gradient at the same time.
    bool shares_weights() const {
        for (unsigned i = 0; i < layer_count; i++)
            for (unsigned j = 0; j < i; j++)
                if (span.ops[layers[i].product].in[LINEAR_WEIGHT]->offset ==
                    span.ops[layers[j].product].in[LINEAR_WEIGHT]->offset)
                    return true;
        return false;
    }

    // No activation may be wanted afterwards, since none is stored.
    bool read() {
        if (!read_forward() || !read_backward() || shares_weights())
            return false;
        for (const Op *op = span.ops; op < span.ops + next; op++)
            if (op->out[0] && span_exports({span.ops, next}, op->out[0]))
                return false;
        return true;
    }
};

// Without `data`, only its sizes are right.
static Network network_of(const CudaCall *call, const Operands *data) {
    static const Operands none[MOST_FUSED_OPS] = {};
    data = data ? data : none;
    Reading reading = {{call->op, call->op_count}};
    reading.read();
    Network network = {};
    for (unsigned x = 0; network.layer_count < reading.layer_count; network.layer_count++) {
        const LayerOps &ops = reading.layers[network.layer_count];
        const Tensor *weight = call->op[ops.product].in[LINEAR_WEIGHT];
        const bool has_bias = reading.has_bias(network.layer_count);
        const Layer layer = {floats(data[ops.product].in[LINEAR_WEIGHT]),
                             has_bias ? floats(data[ops.finish].in[BIAS_VALUES]) : nullptr,
                             floats(data[ops.weight_gradient].out[LINEAR_WEIGHT]),
                             has_bias ? floats(data[ops.bias_gradient].out[BIAS_VALUES]) : nullptr,
                             unsigned(tensor_width(weight)),
                             unsigned(tensor_rows(weight)),
                             x,
                             network.part_size,
                             reading.activation_of(network.layer_count)};
        network.layers[network.layer_count] = layer;
        network.part_size += layer.units * (layer.features + 1);
        network.accumulate = call->op[ops.weight_gradient].accumulate;
        x += layer.features;
    }
    network.input = floats(data->in[LINEAR_X]);
    network.loss = loss_of(&call->op[reading.loss], &data[reading.loss]);
    return network;
}

constexpr int64_t TOTALS_BYTES = MOST_BLOCKS * sizeof(Totals<double>);

static unsigned blocks_for(const Network &network) {
    return unsigned(min64(divide_up(network.loss.rows, TILE), MOST_BLOCKS));
}

static bool prepare(CudaCall *call) {
    const Network network = network_of(call, nullptr);
    call->workspace_bytes =
        TOTALS_BYTES + int64_t(blocks_for(network)) * network.part_size * int64_t(sizeof(float));
    return true;
}

static bool run(const CudaCall *call, const Operands *data) {
    Network network = network_of(call, data);
    network.totals = static_cast<Totals<double> *>(data->workspace);
    network.parts = floats(static_cast<char *>(data->workspace) + TOTALS_BYTES);
    const unsigned blocks = blocks_for(network);
    int64_t most_gradients = 0;
    for (unsigned index = 0; index < network.layer_count; index++)
        most_gradients = max64(most_gradients, network.layers[index].gradients());
    return launch(call, train_tiles, dim3(blocks), dim3(BLOCK), network) &&
           (blocks == 1 ||
            launch(call, add_parts, dim3(unsigned(divide_up(most_gradients, BLOCK)), network.layer_count + 1),
                   dim3(BLOCK), network, blocks));
}

static int match(const Device *, OpSpan rest) {
    Reading reading = {rest};
    return reading.read() ? reading.next : 0;
}

const CudaKernel small_network_kernel = {"dense", run, prepare, nullptr, "whole network", match};
