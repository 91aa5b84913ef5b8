// WebP, through libwebp.
#include <errno.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "datasets/photos/exif.h"
#include "datasets/photos/photo_file.h"

enum { RIFF_HEADER_BYTES = 8 };

static bool check(PhotoFile *file) {
    WebPBitstreamFeatures features;
    const VP8StatusCode status = WebPGetFeatures(file->data, (size_t)file->bytes, &features);
    if (status == VP8_STATUS_OK && !photo_set_size(file, features.width, features.height))
        return false;
    if (RIFF_HEADER_BYTES + little_endian(file->data + 4, 4) > file->bytes)
        return refuse_cut(file);
    return status == VP8_STATUS_OK || refuse_damaged("its header is not valid");
}

// The first frame of an animation may cover only part of the canvas, and the rest is transparent.
static bool decode_frame(PhotoFile *file, const WebPIterator *frame, Picture *picture) {
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return fail("libwebp is not the version that trainer was built with");
    file->has_alpha = frame->has_alpha || frame->width < file->width || frame->height < file->height;
    const size_t channels = file->has_alpha ? 4 : 3, stride = (size_t)file->width * channels,
                 bytes = stride * (size_t)file->height,
                 start = (size_t)frame->y_offset * stride + (size_t)frame->x_offset * channels;
    if (frame->x_offset + frame->width > file->width || frame->y_offset + frame->height > file->height)
        return refuse_damaged("its first frame lies outside it");
    if (!photo_allocate(file, (int)channels, picture))
        return false;
    config.output.colorspace = file->has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){
        .rgba = (uint8_t *)picture->values + start, .stride = (int)stride, .size = bytes - start};
    const VP8StatusCode status = WebPDecode(frame->fragment.bytes, frame->fragment.size, &config);
    file->is_lossy = config.input.format == 1;
    return status == VP8_STATUS_OK ||
           (status == VP8_STATUS_OUT_OF_MEMORY ? fail("out of memory")
                                               : refuse_damaged("its pixels do not decode"));
}

static bool decode(PhotoFile *file, Picture *picture) {
    errno = 0; // the only sign of why there is no demuxer
    WebPDemuxer *demuxer = WebPDemux(&(WebPData){.bytes = file->data, .size = (size_t)file->bytes});
    WebPIterator frame = {0};
    WebPChunkIterator exif = {0};
    const bool ok = demuxer && WebPDemuxGetFrame(demuxer, 1, &frame) ? decode_frame(file, &frame, picture)
                    : errno == ENOMEM                                ? fail("out of memory")
                                      : refuse_damaged("its chunks are not valid");
    file->is_new = true;
    file->has_frames = frame.num_frames > 1;
    if (ok && WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif))
        file->orientation = exif_orientation(exif.chunk.bytes, (int64_t)exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(demuxer);
    return ok;
}

const PhotoFormat photo_webp = {.name = "WebP", .check = check, .decode = decode};
