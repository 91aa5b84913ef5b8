// In the entry: the start of each block of tags and the end of the last, and then the tags. A tag is its
// group's four bytes, where there are groups, and its name with a NUL.
#include "datasets/tables/row_tags.h"
#include "core/base/json.h"

#include <string.h>

#include "core/base/text.h"

enum { BLOCK_ROWS = 256 };

static bool mark_block(TagWriter *writer) {
    return POOL_APPEND(&writer->pool, writer->block_starts, writer->block_count, writer->bytes);
}

// One thread writes the tags of all that parse, so this and the next avoid stdio's locks and formats.
static void put(TagWriter *writer, const void *data, size_t bytes) {
    writer->bytes += (int64_t)fwrite_unlocked(data, 1, bytes, writer->tags.stream);
}

static void put_number(TagWriter *writer, int64_t number) {
    char digits[20], *const end = digits + sizeof digits, *first = end;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    put(writer, first, (size_t)(end - first));
}

bool tag_writer_add(TagWriter *writer, Key id, int64_t number, uint32_t group) {
    const int64_t record = writer->rows++;
    if (!writer->tags.stream && !id.bytes && !writer->has_groups && number == record + 1) {
        writer->untagged++;
        return true;
    }
    if (!writer->tags.stream) {
        hash_start(&writer->groups);
        if (!scratch_open(&writer->tags))
            return false;
    }
    if ((record - writer->untagged) % BLOCK_ROWS == 0 && !mark_block(writer))
        return false;
    if (writer->has_groups) {
        hash_add(&writer->groups, &group, sizeof group);
        put(writer, &group, sizeof group);
    }
    if (id.bytes)
        put(writer, id.bytes, id.length);
    else
        put_number(writer, number);
    writer->bytes += putc_unlocked(0, writer->tags.stream) != EOF;
    return true;
}

static bool append_tags(TagWriter *writer, Preparation *out) {
    const InputFile tags = {"a temporary file", fileno(writer->tags.stream), writer->bytes};
    char piece[64 << 10];
    if (!scratch_flush(&writer->tags) || !mark_block(writer) ||
        !preparation_append_aside(out, writer->block_starts, writer->block_count * (int64_t)sizeof(int64_t)))
        return false;
    for (int64_t done = 0; done < tags.bytes; done += sizeof piece) {
        const int64_t bytes = min64(sizeof piece, tags.bytes - done);
        if (!input_read(&tags, done, piece, bytes) || !preparation_append_aside(out, piece, bytes))
            return false;
    }
    if (writer->has_groups)
        hash_add(&out->content, &(uint64_t){hash_value(&writer->groups)}, sizeof(uint64_t));
    return true;
}

json_t *tag_writer_finish(TagWriter *writer, Preparation *out) {
    const int64_t index_offset = out->file.bytes;
    if (writer->tags.stream && !append_tags(writer, out))
        return NULL;
    json_t *description = json_pack("{s:b, s:I, s:I, s:I}", "groups", writer->has_groups, "untagged",
                                    (json_int_t)writer->untagged, "index", (json_int_t)index_offset, "tags",
                                    (json_int_t)(out->file.bytes - writer->bytes));
    if (!description)
        fail("out of memory");
    return description;
}

void tag_writer_free(TagWriter *writer) {
    scratch_close(&writer->tags);
    pool_free(&writer->pool);
}

RowTags row_tags_open(const InputFile *file, const json_t *description) {
    return (RowTags){.file = file,
                     .has_groups = json_flag_at(description, "groups"),
                     .untagged = json_integer_at(description, "untagged"),
                     .index_offset = json_integer_at(description, "index"),
                     .tags_offset = json_integer_at(description, "tags")};
}

static bool read_block(const RowTags *tags, int64_t rows, int64_t index, TagBlock *block) {
    const int64_t first = tags->untagged + index * BLOCK_ROWS;
    Range bytes;
    pool_free(&block->pool);
    block->records = (Range){0};
    if (!input_read(tags->file, tags->index_offset + index * (int64_t)sizeof(int64_t), &bytes, sizeof bytes))
        return false;
    char *next = POOL_NEW(&block->pool, char, bytes.end - bytes.begin);
    block->tags = POOL_NEW(&block->pool, RowTag, BLOCK_ROWS);
    if (!next || !block->tags ||
        !input_read(tags->file, tags->tags_offset + bytes.begin, next, bytes.end - bytes.begin))
        return false;
    block->records = (Range){first, min64(rows, first + BLOCK_ROWS)};
    for (RowTag *tag = block->tags; tag < block->tags + (block->records.end - first); tag++) {
        const size_t group_bytes = tags->has_groups ? sizeof tag->group : 0;
        memcpy(&tag->group, next, group_bytes);
        tag->id = next + group_bytes;
        next += group_bytes + strlen(tag->id) + 1;
    }
    return true;
}

bool row_tags_read(const RowTags *tags, int64_t rows, int64_t record, TagBlock *block, RowTag *tag) {
    *tag = (RowTag){.number = record + 1};
    if (record < tags->untagged)
        return true;
    if ((record < block->records.begin || record >= block->records.end) &&
        !read_block(tags, rows, (record - tags->untagged) / BLOCK_ROWS, block))
        return false;
    *tag = block->tags[record - block->records.begin];
    return true;
}
