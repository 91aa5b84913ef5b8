#include "datasets/common/scan.h"

#include "core/base/notice.h"

enum { PIECE_BYTES = 256 << 10 }; // stays in L2 between the read and the visit

bool scan_source(const Source *source, FieldSet wanted, PieceVisitor *visit, void *context) {
    const Schema *schema = &source->schema;
    int64_t record_bytes = 0;
    for (int i = 0; i < schema_count(schema); i++)
        record_bytes += wanted & only_field(i) ? field_bytes(&schema->fields[i]) : 0;
    const int64_t records = max64(1, PIECE_BYTES / max64(1, record_bytes));
    Pool pool = {0};
    Piece piece = {0};
    void *buffers[MOST_FIELDS] = {0};
    bool ok = true;
    for (int i = 0; ok && i < schema_count(schema); i++)
        if (wanted & only_field(i)) {
            piece.fields[i] = buffers[i] =
                pool_alloc(&pool, (size_t)records, (size_t)field_bytes(&schema->fields[i]));
            ok = buffers[i] != NULL;
        }
    for (int64_t first = 0; ok && first < source->count; first += records) {
        piece.records = (Range){first, min64(first + records, source->count)};
        ok = (!wanted || source->read(source, piece.records, buffers)) && visit(context, &piece);
        notice_count("reading samples", first, source->count);
    }
    notice_count("reading samples", source->count, source->count);
    pool_free(&pool);
    return ok;
}
