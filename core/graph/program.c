#include "core/graph/program.h"

bool program_compile(Program *program, Graph *graph, Backend *backend) {
    *program = (Program){.backend = backend, .list.calls = POOL_NEW(graph->pool, Call, graph->op_count)};
    if (!program->list.calls || !graph_fuse(graph))
        return false;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->type->is_view)
            continue;
        Call *call = &program->list.calls[program->list.count++];
        call->op = op;
        if (!backend->prepare(backend, call)) {
            error_prepend("%s: ", op->layer);
            return false;
        }
    }
    return program_plan(program, graph);
}

void program_free(Program *program) {
    if (program->list.recording)
        program->backend->forget(program->backend, &program->list);
    for (int i = 0; i < program->list.count; i++)
        program->backend->discard(program->backend, &program->list.calls[i]);
    *program = (Program){0};
}
