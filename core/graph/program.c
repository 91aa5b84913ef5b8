#include "core/graph/program.h"

#include "core/graph/norm_deferral.h"
#include "core/graph/norm_fusion.h"

bool graph_lower(Graph *graph, const Backend *backend) {
    const bool on_gpu = backend->gpu >= 0;
    if ((!on_gpu && !graph_fuse_norms(graph)) || !graph_fuse(graph) ||
        !(on_gpu ? graph_isolate_products(graph) : graph_hand_on_totals(graph)) ||
        (backend->applies_maps && !graph_defer_norms(graph, backend)))
        return false;
    int kept = 0;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (!op->type->is_view)
            graph->ops[kept++] = *op;
    graph->op_count = kept;
    if (on_gpu)
        graph_hoist_updates(graph);
    graph_count_readers(graph);
    graph_place_views(graph);
    return true;
}

bool program_prepare(Program *program) {
    for (Call *call = program->list.calls; call < program->list.calls + program->list.count; call++)
        if (!program->backend->prepare(program->backend, call)) {
            error_prepend("%s: ", call->op->layer ? call->op->layer : call->op->type->name);
            return false;
        }
    return true;
}

bool program_begin(Program *program, Graph *graph, Backend *backend) {
    *program = (Program){.backend = backend};
    program->list.calls = graph_lower(graph, backend) ? POOL_NEW(graph->pool, Call, graph->op_count) : NULL;
    return program->list.calls != NULL;
}

bool program_compile(Program *program, Graph *graph, Backend *backend) {
    CallList *list = &program->list;
    if (!program_begin(program, graph, backend))
        return false;
    for (; list->count < graph->op_count; list->count++)
        list->calls[list->count] =
            (Call){.op = &graph->ops[list->count], .op_count = 1, .is_of_part = graph->is_part};
    return program_prepare(program) && program_plan(program, graph);
}

void program_free(Program *program) {
    calls_forget(program->backend, &program->list);
    for (int i = 0; i < program->list.count; i++)
        if (!program->list.calls[i].borrows_kernel)
            program->backend->discard(program->backend, &program->list.calls[i]);
    *program = (Program){0};
}
