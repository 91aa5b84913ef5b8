#include "kernels/cpu/onednn.h"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdio.h>

#include "kernels/cpu/onednn_versions.h"

enum { X, WEIGHT, Y, PLAIN_WEIGHT, SCRATCH, MEMORY_COUNT };

// Plain weights would select a reference kernel that is hundreds of times slower, so the library picks
// their layout, and a reorder converts to it (or, for their gradient, from it) through the workspace.
struct OneDnnConv {
    OneDnnConv *next;
    ConvDirection direction;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t convolution, reorder;
    dnnl_memory_t memory[MEMORY_COUNT];
    int64_t weight_offset, scratch_offset;
    char name[96];
};

static bool check(dnnl_status_t status, const char *action) {
    return status == dnnl_success || fail("oneDNN could not %s: %s", action, dnnl_status2str(status));
}

// It fails once the library has computed, and where the library was built for one instruction set.
void onednn_keep_to_avx2(void) {
    dnnl_set_max_cpu_isa(dnnl_cpu_isa_avx2);
}

static bool describe_image(Layout *layout, const Tensor *image) {
    const int *dims = image->shape.dims;
    return check(layout_create(layout, 4, (dnnl_dims_t){dims[0], dims[3], dims[1], dims[2]}, dnnl_nhwc),
                 "describe an image");
}

static bool describe_weight(Layout *layout, Convolution conv, bool plain) {
    const int *dims = conv.weight->shape.dims;
    dnnl_dims_t grouped = {conv.groups, dims[0] / conv.groups, dims[3], dims[1], dims[2]};
    dnnl_dims_t single = {dims[0], dims[3], dims[1], dims[2]};
    dnnl_format_tag_t tag = !plain ? dnnl_format_tag_any : conv.groups > 1 ? dnnl_gohwi : dnnl_ohwi;
    return check(conv.groups > 1 ? layout_create(layout, 5, grouped, tag)
                                 : layout_create(layout, 4, single, tag),
                 "describe weights");
}

static bool create_memory(OneDnnConv *own, int index, const dnnl_layout *layout) {
    return check(dnnl_memory_create(&own->memory[index], layout, own->engine, DNNL_MEMORY_NONE),
                 "create a tensor");
}

static bool create_reorder(OneDnnConv *own, const dnnl_layout *from, const dnnl_layout *to) {
    dnnl_primitive_desc_t plan = NULL;
    bool ok = check(dnnl_reorder_primitive_desc_create(&plan, from, own->engine, to, own->engine, NULL),
                    "plan a reorder") &&
              check(dnnl_primitive_create(&own->reorder, plan), "create a reorder");
    dnnl_primitive_desc_destroy(plan);
    return ok;
}

static int64_t reserve_for(CpuCall *call, const dnnl_layout *layout) {
    return workspace_reserve(call, divide_up((int64_t)dnnl_memory_desc_get_size(layout), sizeof(float)));
}

static bool create_from_plan(OneDnnConv *own, CpuCall *call, const_dnnl_primitive_desc_t plan,
                             const Layout *layouts) {
    bool is_gradient = own->direction == CONV_WEIGHT_GRADIENT;
    const dnnl_layout *plain = layout_of(&layouts[PLAIN_WEIGHT]);
    const dnnl_layout *packed = dnnl_primitive_desc_query_md(
        plan, is_gradient ? dnnl_query_diff_weights_md : dnnl_query_weights_md, 0);
    const dnnl_layout *scratch = dnnl_primitive_desc_query_md(plan, dnnl_query_scratchpad_md, 0);
    const char *implementation = "";
    dnnl_primitive_desc_query(plan, dnnl_query_impl_info_str, 0, (void *)&implementation);
    snprintf(own->name, sizeof own->name, "oneDNN %s", implementation);
    own->weight_offset = reserve_for(call, packed);
    own->scratch_offset = reserve_for(call, scratch);
    return check(dnnl_primitive_create(&own->convolution, plan), "create a convolution") &&
           create_reorder(own, is_gradient ? packed : plain, is_gradient ? plain : packed) &&
           create_memory(own, X, layout_of(&layouts[X])) && create_memory(own, Y, layout_of(&layouts[Y])) &&
           create_memory(own, WEIGHT, packed) && create_memory(own, PLAIN_WEIGHT, plain) &&
           create_memory(own, SCRATCH, scratch);
}

static bool create_primitives(OneDnnConv *own, CpuCall *call, const Window *window, const Layout *layouts) {
    ConvProblem problem = {own->engine, layout_of(&layouts[X]), layout_of(&layouts[WEIGHT]),
                           layout_of(&layouts[Y])};
    for (int axis = 0; axis < 2; axis++) {
        problem.stride[axis] = window->stride[axis];
        problem.gaps[axis] = window->dilation[axis] - 1;
        problem.before[axis] = window->padding[axis];
        problem.after[axis] = window->padding_after[axis];
    }
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    bool ok = check(dnnl_primitive_attr_create(&problem.attributes), "create attributes") &&
              check(dnnl_primitive_attr_set_scratchpad_mode(problem.attributes, dnnl_scratchpad_mode_user),
                    "use our workspace") &&
              check(plan_forward(&forward, &problem), "plan a convolution");
    if (ok && own->direction == CONV_DATA_GRADIENT)
        ok = check(plan_data_gradient(&backward, &problem, forward), "plan a data gradient");
    if (ok && own->direction == CONV_WEIGHT_GRADIENT)
        ok = check(plan_weight_gradient(&backward, &problem, forward), "plan a weight gradient");
    ok = ok && create_from_plan(own, call, backward ? backward : forward, layouts);
    dnnl_primitive_desc_destroy(backward);
    dnnl_primitive_desc_destroy(forward);
    dnnl_primitive_attr_destroy(problem.attributes);
    return ok;
}

const OneDnnConv *onednn_conv_prepare(CpuCall *call, Convolution conv, ConvDirection direction) {
    OneDnnConv *own = POOL_NEW(&call->pool, OneDnnConv, 1);
    if (!own)
        return NULL;
    *own = (OneDnnConv){.next = call->library_objects, .direction = direction};
    call->library_objects = own;
    Layout layouts[PLAIN_WEIGHT + 1] = {0};
    bool ok =
        check(dnnl_engine_create(&own->engine, dnnl_cpu, 0), "start") &&
        check(dnnl_stream_create(&own->stream, own->engine, dnnl_stream_default_flags), "create a stream") &&
        describe_image(&layouts[X], conv.x) && describe_image(&layouts[Y], conv.y) &&
        describe_weight(&layouts[WEIGHT], conv, false) &&
        describe_weight(&layouts[PLAIN_WEIGHT], conv, true) &&
        create_primitives(own, call, conv.window, layouts);
    for (int i = 0; i < COUNT_OF(layouts); i++)
        layout_destroy(&layouts[i]);
    return ok ? own : NULL;
}

static bool reorder(const OneDnnConv *conv, int from, int to) {
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, conv->memory[from]}, {DNNL_ARG_TO, conv->memory[to]}};
    return check(dnnl_primitive_execute(conv->reorder, conv->stream, COUNT_OF(arguments), arguments),
                 "reorder weights");
}

bool onednn_conv_run(const OneDnnConv *conv, float *x, float *weight, float *y, float *workspace) {
    float *addresses[MEMORY_COUNT] = {x, workspace + conv->weight_offset, y, weight,
                                      workspace + conv->scratch_offset};
    for (int i = 0; i < MEMORY_COUNT; i++)
        if (!check(dnnl_memory_set_data_handle(conv->memory[i], addresses[i]), "bind a tensor"))
            return false;
    bool to_weight = conv->direction == CONV_WEIGHT_GRADIENT;
    dnnl_exec_arg_t arguments[] = {
        {conv->direction == CONV_DATA_GRADIENT ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, conv->memory[X]},
        {to_weight ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, conv->memory[WEIGHT]},
        {conv->direction == CONV_FORWARD ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, conv->memory[Y]},
        {DNNL_ARG_SCRATCHPAD, conv->memory[SCRATCH]},
    };
    return (to_weight || reorder(conv, PLAIN_WEIGHT, WEIGHT)) &&
           check(dnnl_primitive_execute(conv->convolution, conv->stream, COUNT_OF(arguments), arguments),
                 "convolve") &&
           (!to_weight || reorder(conv, WEIGHT, PLAIN_WEIGHT)) &&
           check(dnnl_stream_wait(conv->stream), "finish");
}

const char *onednn_conv_name(const OneDnnConv *conv) {
    return conv->name;
}

void onednn_destroy(OneDnnConv *list) {
    for (OneDnnConv *conv = list; conv; conv = conv->next) {
        for (int i = 0; i < MEMORY_COUNT; i++)
            dnnl_memory_destroy(conv->memory[i]);
        dnnl_primitive_destroy(conv->reorder);
        dnnl_primitive_destroy(conv->convolution);
        dnnl_stream_destroy(conv->stream);
        dnnl_engine_destroy(conv->engine);
    }
}

bool onednn_multiply(int64_t rows, int64_t columns, int64_t depth, Matrix a, Matrix b, float *c,
                     bool accumulate) {
    return check(dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', rows, columns, depth, 1,
                            a.values, a.stride, b.values, b.stride, accumulate ? 1 : 0, c, columns),
                 "multiply");
}

ShortText onednn_version(void) {
    const dnnl_version_t *version = dnnl_version();
    ShortText out;
    snprintf(out.text, sizeof out.text, "%d.%d.%d", version->major, version->minor, version->patch);
    return out;
}
