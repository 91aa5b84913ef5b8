#include "core/graph/rewrite.h"

static bool append(Rewrite *rewrite, Call call, int origin) {
    Pool *pool = rewrite->graph->pool;
    int count = rewrite->call_count;
    for (int i = 0; i < call.op_count; i++)
        if (!POOL_APPEND(pool, rewrite->ops, rewrite->op_count, call.op[i]))
            return false;
    return POOL_APPEND(pool, rewrite->origins, count, origin) &&
           POOL_APPEND(pool, rewrite->calls, rewrite->call_count, call);
}

Op *rewrite_keep(Rewrite *rewrite, int call) {
    const int first = rewrite->op_count;
    return append(rewrite, rewrite->program->list.calls[call], call) ? rewrite->ops + first : NULL;
}

bool rewrite_add(Rewrite *rewrite, Op op) {
    return append(rewrite, (Call){.op = &op, .op_count = 1}, -1);
}

// The first new call to have a kernel owns it, and those that none has are discarded.
static void hand_over_kernels(Rewrite *rewrite) {
    Program *program = rewrite->program;
    Call *old = program->list.calls;
    for (int i = 0; i < rewrite->call_count; i++)
        if (rewrite->origins[i] >= 0) {
            rewrite->calls[i].borrows_kernel = old[rewrite->origins[i]].borrows_kernel;
            old[rewrite->origins[i]].borrows_kernel = true;
        }
    for (int i = 0; i < program->list.count; i++)
        if (!old[i].borrows_kernel)
            program->backend->discard(program->backend, &old[i]);
}

bool rewrite_finish(Rewrite *rewrite) {
    Program *program = rewrite->program;
    hand_over_kernels(rewrite);
    program->list.calls = rewrite->calls;
    program->list.count = rewrite->call_count;
    rewrite->graph->ops = rewrite->ops;
    rewrite->graph->op_count = rewrite->op_count;
    for (int i = 0, first = 0; i < rewrite->call_count; first += rewrite->calls[i++].op_count)
        rewrite->calls[i].op = rewrite->ops + first;
    for (int i = 0; i < rewrite->call_count; i++)
        if (rewrite->origins[i] < 0 && !program->backend->prepare(program->backend, &rewrite->calls[i]))
            return false;
    program->saves_memory = true;
    return program_plan(program, rewrite->graph);
}
