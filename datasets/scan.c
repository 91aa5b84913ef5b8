#include "datasets/scan.h"

#include "core/base/notice.h"

enum { PIECE_BYTES = 256 << 10 }; // stays in L2 between the read and the visit

bool scan_source(const Source *source, int parts, PieceVisitor *visit, void *context) {
    int64_t input_size = parts & SCAN_INPUTS ? input_bytes(&source->format) : 0;
    int64_t target_size = parts & SCAN_TARGETS ? target_bytes(&source->format) : 0;
    int64_t records = max64(1, PIECE_BYTES / max64(1, input_size + target_size));
    Pool pool = {0};
    void *inputs = input_size ? pool_alloc(&pool, (size_t)records, (size_t)input_size) : NULL;
    void *targets = target_size ? pool_alloc(&pool, (size_t)records, (size_t)target_size) : NULL;
    bool ok = (inputs || !input_size) && (targets || !target_size);
    for (int64_t first = 0; ok && first < source->count; first += records) {
        Piece piece = {{first, min64(first + records, source->count)}, inputs, targets};
        ok = (!parts || source->read(source, piece.records, inputs, targets)) && visit(context, &piece);
        notice_count("reading samples", first, source->count);
    }
    notice_count("reading samples", source->count, source->count);
    pool_free(&pool);
    return ok;
}
