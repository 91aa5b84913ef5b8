// Describes attention to cudnn-frontend, which turns it into the graph that cuDNN's fused engines recognise.
// No exception leaves this file.

// These two save much of the time that compiling takes.
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#define NV_CUDNN_FRONTEND_DISABLE_LOGGING
#include <cudnn_frontend.h>

// Last, because the streams of C++ have a `fail` of their own.
#include "kernels/cuda/attention_plan.h"

namespace fe = cudnn_frontend;
using fe::graph::Graph;
using Operand = std::shared_ptr<fe::graph::Tensor_attributes>;

struct AttentionPlan {
    FusedAttention problem;
    Graph graph;
};

enum Id : int64_t { Q = 1, K, V, Y, SAVED, QUERY_LENGTHS, KEY_LENGTHS, DY, DQ, DK, DV };

// cuDNN takes sizes as [N, heads, time, size] whatever the layout. A step in memory holds `parts` such
// tensors.
static Operand in_steps(Operand tensor, const FusedAttention &p, Id id, int64_t parts) {
    const int64_t step = parts * p.heads * p.head_size;
    tensor->set_uid(id).set_dim({p.samples, p.heads, p.time, p.head_size});
    tensor->set_stride({p.time * step, p.head_size, step, 1});
    return tensor;
}

// cuDNN's statistics are what the op saves: the natural logarithm of each softmax's divisor.
static Operand as_saved(Operand tensor, const FusedAttention &p) {
    tensor->set_uid(SAVED).set_data_type(fe::DataType_t::FLOAT).set_dim({p.samples, p.heads, p.time, 1});
    tensor->set_stride({int64_t(p.heads) * p.time, p.time, 1, 1});
    return tensor;
}

static Operand input(Graph &graph) {
    return graph.tensor(fe::graph::Tensor_attributes());
}

static Operand output(Operand tensor) {
    tensor->set_output(true);
    return tensor;
}

static Operand lengths(Graph &graph, const FusedAttention &p, Id id) {
    Operand tensor = input(graph);
    tensor->set_uid(id).set_data_type(fe::DataType_t::INT32).set_dim({p.samples, 1, 1, 1});
    tensor->set_stride({1, 1, 1, 1});
    return tensor;
}

template <class Options> static Options options_for(Graph &graph, const FusedAttention &p) {
    Options options;
    options.set_name("attention").set_attn_scale(1 / std::sqrt(float(p.head_size))).set_causal_mask(p.causal);
    if (p.has_lengths)
        options.set_padding_mask(true)
            .set_seq_len_q(lengths(graph, p, QUERY_LENGTHS))
            .set_seq_len_kv(lengths(graph, p, KEY_LENGTHS));
    return options;
}

static void describe(Graph &graph, const FusedAttention &p) {
    graph.set_io_data_type(p.type == CUDNN_DATA_HALF ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    const Operand q = in_steps(input(graph), p, Q, 3), k = in_steps(input(graph), p, K, 3),
                  v = in_steps(input(graph), p, V, 3);
    if (p.pass == FUSED_BACKWARD) {
        auto options = options_for<fe::graph::SDPA_backward_attributes>(graph, p);
        options.set_deterministic_algorithm(true);
        const Operand y = in_steps(input(graph), p, Y, 1), dy = in_steps(input(graph), p, DY, 1);
        const auto [dq, dk, dv] = graph.sdpa_backward(q, k, v, y, dy, as_saved(input(graph), p), options);
        in_steps(output(dq), p, DQ, 3);
        in_steps(output(dk), p, DK, 3);
        in_steps(output(dv), p, DV, 3);
        return;
    }
    // Left to itself, the frontend picks between two forms by the mask and by cuDNN's version.
    auto options = options_for<fe::graph::SDPA_attributes>(graph, p);
    options.set_generate_stats(p.pass == FUSED_FORWARD)
        .set_implementation(fe::AttentionImplementation_t::COMPOSITE);
    const auto [y, saved] = graph.sdpa(q, k, v, options);
    in_steps(output(y), p, Y, 1);
    if (p.pass == FUSED_FORWARD)
        as_saved(output(saved), p);
}

// The frontend's messages can run to many lines, and name every operation of the graph.
static bool report(const char *what, std::string why) {
    if (why.find("RUNTIME_PREREQUISITE_MISSING") != std::string::npos)
        return refuse(
            "cuDNN cannot load NVRTC, which compiles its kernels; pip install nvidia-cuda-nvrtc%s brings it",
            CUDA_VERSION < 13000 ? "-cu12" : "");
    std::replace(why.begin(), why.end(), '\n', ' ');
    const size_t room = 400, start = why.size() > room ? why.size() - room : 0;
    return fail("%s: %s%s", what, start ? "..." : "", why.c_str() + start);
}

static bool check(fe::error_t status, const char *otherwise) {
    return status.is_good() || report(otherwise, status.get_message());
}

// Takes the first engine in cuDNN's ranking that repeats its bits and compiles.
static bool build(Graph &graph, cudnnHandle_t handle) {
    const char *const refused = "cuDNN refused the graph";
    if (!check(graph.validate(), refused) || !check(graph.build_operation_graph(handle), refused) ||
        !check(graph.create_execution_plans({fe::HeurMode_t::A}), refused))
        return false;
    graph.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC});
    const int offered = int(graph.get_execution_plan_count());
    std::string reason = "none repeats its bits";
    for (int i = 0; i < offered; i++) {
        fe::error_t status = graph.build_plan_at_index(i);
        if (status.is_good())
            return true;
        if (status.get_message().find("Deselecting") == std::string::npos)
            reason = status.get_message();
    }
    char summary[128];
    snprintf(summary, sizeof summary,
             "cuDNN accepted the graph and offered %d engines, but none could be built", offered);
    return report(summary, reason);
}

template <class Function> static bool guarded(Function function) {
    try {
        return function();
    } catch (const std::exception &exception) {
        return fail("cuDNN's frontend failed: %s", exception.what());
    } catch (...) {
        return fail("cuDNN's frontend failed");
    }
}

AttentionPlan *attention_plan_create(const FusedAttention *problem, cudnnHandle_t handle,
                                     int64_t *workspace_bytes) {
    std::unique_ptr<AttentionPlan> plan;
    const bool ok = guarded([&] {
        plan = std::make_unique<AttentionPlan>();
        plan->problem = *problem;
        describe(plan->graph, *problem);
        return build(plan->graph, handle) &&
               check(plan->graph.get_workspace_size(*workspace_bytes), "cuDNN could not size a workspace");
    });
    return ok ? plan.release() : nullptr;
}

void attention_plan_destroy(AttentionPlan *plan) {
    delete plan;
}

bool attention_plan_run(const AttentionPlan *plan, cudnnHandle_t handle, const FusedOperands *operands) {
    const FusedAttention &p = plan->problem;
    return guarded([&] {
        std::unordered_map<int64_t, void *> addresses = {{Y, operands->y}};
        // The frontend numbers tensors of its own with the ids that are left, so none may be given in vain.
        if (p.pass != FUSED_EVALUATION)
            addresses[SAVED] = operands->saved;
        if (p.has_lengths)
            addresses[QUERY_LENGTHS] = addresses[KEY_LENGTHS] = operands->lengths;
        if (p.pass == FUSED_BACKWARD)
            addresses[DY] = operands->dy;
        for (int64_t part = 0; part < 3; part++) {
            const int64_t start = part * p.heads * p.head_size;
            addresses[Q + part] = static_cast<uint16_t *>(operands->qkv) + start;
            if (p.pass == FUSED_BACKWARD)
                addresses[DQ + part] = static_cast<uint16_t *>(operands->dqkv) + start;
        }
        return check(plan->graph.execute(handle, addresses, operands->workspace), "cuDNN could not attend");
    });
}
