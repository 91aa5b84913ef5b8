// The calls that differ between oneDNN 2 and 3. Version 3 made memory descriptors opaque, and dropped
// the op descriptors that version 2 plans from.
#pragma once

#include <oneapi/dnnl/dnnl.h>

#if DNNL_VERSION_MAJOR >= 3
typedef struct dnnl_memory_desc dnnl_layout;
#else
typedef dnnl_memory_desc_t dnnl_layout;
#endif

// Owns a memory descriptor; a zeroed one may be destroyed.
typedef struct {
    dnnl_memory_desc_t descriptor;
} Layout;

typedef struct {
    dnnl_engine_t engine;
    const dnnl_layout *x, *weight, *y;
    dnnl_dims_t stride, gaps, before, after;
    dnnl_primitive_attr_t attributes;
} ConvProblem;

#define GEOMETRY(problem) \
    (problem)->y, (problem)->stride, (problem)->gaps, (problem)->before, (problem)->after

#if DNNL_VERSION_MAJOR >= 3

static inline dnnl_status_t layout_create(Layout *layout, int rank, const dnnl_dims_t dims,
                                          dnnl_format_tag_t tag) {
    return dnnl_memory_desc_create_with_tag(&layout->descriptor, rank, dims, dnnl_f32, tag);
}

static inline const dnnl_layout *layout_of(const Layout *layout) {
    return layout->descriptor;
}

static inline void layout_destroy(Layout *layout) {
    if (layout->descriptor)
        dnnl_memory_desc_destroy(layout->descriptor);
}

static inline dnnl_status_t plan_forward(dnnl_primitive_desc_t *plan, const ConvProblem *p) {
    return dnnl_convolution_forward_primitive_desc_create(plan, p->engine, dnnl_forward_training,
                                                          dnnl_convolution_direct, p->x, p->weight, NULL,
                                                          GEOMETRY(p), p->attributes);
}

static inline dnnl_status_t plan_data_gradient(dnnl_primitive_desc_t *plan, const ConvProblem *p,
                                               const_dnnl_primitive_desc_t forward) {
    return dnnl_convolution_backward_data_primitive_desc_create(
        plan, p->engine, dnnl_convolution_direct, p->x, p->weight, GEOMETRY(p), forward, p->attributes);
}

static inline dnnl_status_t plan_weight_gradient(dnnl_primitive_desc_t *plan, const ConvProblem *p,
                                                 const_dnnl_primitive_desc_t forward) {
    return dnnl_convolution_backward_weights_primitive_desc_create(
        plan, p->engine, dnnl_convolution_direct, p->x, p->weight, NULL, GEOMETRY(p), forward, p->attributes);
}

#else

static inline dnnl_status_t layout_create(Layout *layout, int rank, const dnnl_dims_t dims,
                                          dnnl_format_tag_t tag) {
    return dnnl_memory_desc_init_by_tag(&layout->descriptor, rank, dims, dnnl_f32, tag);
}

static inline const dnnl_layout *layout_of(const Layout *layout) {
    return &layout->descriptor;
}

static inline void layout_destroy(Layout *layout) {
    (void)layout;
}

static inline dnnl_status_t plan_forward(dnnl_primitive_desc_t *plan, const ConvProblem *p) {
    dnnl_convolution_desc_t op;
    dnnl_status_t status = dnnl_dilated_convolution_forward_desc_init(
        &op, dnnl_forward_training, dnnl_convolution_direct, p->x, p->weight, NULL, GEOMETRY(p));
    return status ? status : dnnl_primitive_desc_create(plan, &op, p->attributes, p->engine, NULL);
}

static inline dnnl_status_t plan_data_gradient(dnnl_primitive_desc_t *plan, const ConvProblem *p,
                                               const_dnnl_primitive_desc_t forward) {
    dnnl_convolution_desc_t op;
    dnnl_status_t status = dnnl_dilated_convolution_backward_data_desc_init(&op, dnnl_convolution_direct,
                                                                            p->x, p->weight, GEOMETRY(p));
    return status ? status : dnnl_primitive_desc_create(plan, &op, p->attributes, p->engine, forward);
}

static inline dnnl_status_t plan_weight_gradient(dnnl_primitive_desc_t *plan, const ConvProblem *p,
                                                 const_dnnl_primitive_desc_t forward) {
    dnnl_convolution_desc_t op;
    dnnl_status_t status = dnnl_dilated_convolution_backward_weights_desc_init(
        &op, dnnl_convolution_direct, p->x, p->weight, NULL, GEOMETRY(p));
    return status ? status : dnnl_primitive_desc_create(plan, &op, p->attributes, p->engine, forward);
}

#endif
