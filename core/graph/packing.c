#include "core/graph/packing.h"

#include <stdlib.h>

static int by_size(const void *a, const void *b) {
    const Block *x = *(Block *const *)a, *y = *(Block *const *)b;
    return x->bytes != y->bytes ? (x->bytes > y->bytes ? -1 : 1) : (x > y) - (x < y);
}

// The lowest offset that is free all through the block's life. `placed` is in the order of offsets.
static int64_t lowest_gap(const Block *block, Block *const *placed, int count) {
    int64_t offset = 0;
    for (Block *const *other = placed; other < placed + count && (*other)->offset < offset + block->bytes;
         other++)
        if ((*other)->first_call <= block->last_call && block->first_call <= (*other)->last_call)
            offset = max64(offset, (*other)->offset + (*other)->bytes);
    return offset;
}

// Those that are placed move to the front of `order`.
bool blocks_pack(Block *blocks, int count, int64_t *peak) {
    Pool pool = {0};
    Block **order = POOL_NEW(&pool, Block *, count);
    if (!order)
        return false;
    for (int i = 0; i < count; i++)
        order[i] = &blocks[i];
    qsort((void *)order, (size_t)count, sizeof(Block *), by_size);
    *peak = 0;
    for (int placed = 0; placed < count; placed++) {
        Block *block = order[placed];
        int place = placed;
        block->offset = lowest_gap(block, order, placed);
        for (; place > 0 && order[place - 1]->offset > block->offset; place--)
            order[place] = order[place - 1];
        order[place] = block;
        *peak = max64(*peak, block->offset + block->bytes);
    }
    pool_free(&pool);
    return true;
}
