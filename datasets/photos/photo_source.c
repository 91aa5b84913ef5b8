#include "datasets/photos/photo_source.h"

bool read_photo_channels(const Option *option, Node *node, void *value) {
    bool is_number = read_int(option, node, value);
    if (!is_number && error_last()->kind == ERROR_SYSTEM)
        return false;
    return (is_number && (*(int *)value == 1 || *(int *)value == 3)) ||
           node_refuse(node, "expected 1 for grey or 3 for colour, but found %s", node_describe(node).text);
}

Field photo_field(const SourceRequest *request) {
    return (Field){.name = SOLE_INPUT,
                   .shape = photo_shape(request->place.options),
                   .dtype = DTYPE_U8,
                   .origin = request->place.path,
                   .codec.all_formats = !is_released_run(request)};
}

PhotoOptions photo_options(const SourceRequest *request) {
    const PhotoSettings *settings = request->place.options;
    return (PhotoOptions){.crop = {.width = settings->size[1],
                                   .height = settings->size[0],
                                   .channels = settings->channels,
                                   .dtype = DTYPE_U8},
                          .conversion = settings->conversion,
                          .keeps_whole = request->keeps_whole,
                          .refuses_new = keeps_released_samples(request),
                          .threads = request->threads};
}

bool photo_source_read(const Source *source, Range records, void *to) {
    const PreparedPhotos *prepared = &((const PhotoSource *)source)->prepared;
    const int64_t bytes = field_bytes(source->schema.fields);
    for (int64_t record = records.begin; to && record < records.end; record++)
        if (!input_read(&prepared->cached.file, prepared->photos[record].offset,
                        (char *)to + (record - records.begin) * bytes, bytes))
            return false;
    return true;
}

WholeImage photo_source_find_whole(const Source *source, int64_t record) {
    const PreparedPhotos *prepared = &((const PhotoSource *)source)->prepared;
    const StoredPhoto *photo = &prepared->photos[record];
    return (WholeImage){&prepared->cached.file,
                        photo->offset + field_bytes(source->schema.fields),
                        {photo->height, photo->width}};
}

bool photo_source_name(const Source *source, int64_t record, Pool *pool, SampleName *name) {
    const PreparedPhotos *prepared = &((const PhotoSource *)source)->prepared;
    const FoundPhoto *file = &prepared->files.files[prepared->file_of[record]];
    PhotoFrame frame;
    (void)pool;
    if (!photos_read_frame(prepared, &prepared->photos[record], &frame))
        return false;
    *name = (SampleName){file->path, photo_inner_path(prepared->folder, file), file->mask, frame.width,
                         frame.height};
    return true;
}

void photo_source_close(Source *source) {
    prepared_close(&((PhotoSource *)source)->prepared.cached);
}

void photo_source_add(PhotoSource *own, int file) {
    if (own->prepared.photos)
        photos_move_up(&own->prepared, file, own->source.count);
    own->source.count++;
}

void photo_source_seal(PhotoSource *own, uint64_t digest_of_targets) {
    const Prepared *cached = &own->prepared.cached;
    own->source.digest = own->prepared.photos ? digest_of_pair(cached->digest, digest_of_targets) : 0;
    own->source.state = cached->state;
    own->source.prepared_bytes = cached->file.bytes;
}
