// JPEG, through libjpeg. It paints over what a file lacks, so most of its warnings are errors here.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "core/base/hash.h"
#include "datasets/photos/exif.h"
#include "datasets/photos/photo_file.h"

// Encoders write about ten scans. Each costs a pass over the photo, however few bytes it has.
enum { MOST_SCANS = 100, MARKER_EXIF = JPEG_APP0 + 1 };

typedef struct {
    PhotoFile *file;
    Picture *picture;
    struct jpeg_decompress_struct in;
    struct jpeg_compress_struct out; // with `copy`, only for photo_jpeg_with_stb
    FILE *copy;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
} Jpeg;

static bool explain(j_common_ptr codec) {
    char message[JMSG_LENGTH_MAX];
    switch (codec->err->msg_code) {
    case JERR_OUT_OF_MEMORY:
    case JERR_FILE_WRITE: // the only file is in memory
        return fail("out of memory");
    case JWRN_JPEG_EOF:
        return refuse_cut(((Jpeg *)codec->client_data)->file);
    case JWRN_HIT_MARKER:
        return refuse("it is cut short or damaged; copy or download it again");
    case JERR_SOF_UNSUPPORTED:
        return refuse_unsupported("lossless or hierarchical");
    case JERR_IMAGE_TOO_BIG:
        return refuse("it has a side of over %ld pixels; scale it down", JPEG_MAX_DIMENSION);
    default:
        codec->err->format_message(codec, message);
        return refuse("it is damaged: %s", message);
    }
}

static void stop(j_common_ptr codec) {
    explain(codec);
    longjmp(((Jpeg *)codec->client_data)->escape, 1);
}

// Cameras and editors make these slips in photos whose pixels are all there.
static void judge_message(j_common_ptr codec, int level) {
    int code = codec->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_BOGUS_PROGRESSION)
        stop(codec);
}

static void limit_scans(j_common_ptr codec) {
    Jpeg *jpeg = codec->client_data;
    if (jpeg->in.input_scan_number <= MOST_SCANS)
        return;
    refuse("it has over %d scans; " PHOTO_ADVICE, MOST_SCANS);
    longjmp(jpeg->escape, 1);
}

static boolean read_exif(j_decompress_ptr in) {
    PhotoFile *file = ((Jpeg *)in->client_data)->file;
    const uint8_t *segment = in->src->next_input_byte;
    int64_t bytes = in->src->bytes_in_buffer >= 2 ? max64(2, big_endian(segment, 2)) : 2;
    in->src->skip_input_data(in, bytes); // which does not return from a cut file
    if (!file->orientation && bytes >= 8 && !memcmp(segment + 2, "Exif\0", 5))
        file->orientation = exif_orientation(segment + 2, bytes - 2);
    return TRUE;
}

static bool attempt(Jpeg *jpeg, bool (*work)(Jpeg *jpeg)) {
    jpeg->in.err = jpeg->out.err = jpeg_std_error(&jpeg->errors);
    jpeg->in.client_data = jpeg->out.client_data = jpeg;
    jpeg->errors.error_exit = stop;
    jpeg->errors.emit_message = judge_message;
    jpeg->progress.progress_monitor = limit_scans;
    if (setjmp(jpeg->escape))
        return false;
    jpeg_create_decompress(&jpeg->in);
    jpeg->in.progress = &jpeg->progress;
    jpeg_mem_src(&jpeg->in, jpeg->file->data, (unsigned long)jpeg->file->bytes);
    jpeg_set_marker_processor(&jpeg->in, MARKER_EXIF, read_exif);
    jpeg_read_header(&jpeg->in, TRUE);
    // Arithmetic coding and webcams have no Huffman tables.
    jpeg->file->is_new = !jpeg->in.dc_huff_tbl_ptrs[jpeg->in.cur_comp_info[0]->dc_tbl_no % NUM_HUFF_TBLS];
    return !work || work(jpeg);
}

// Reads the header, and goes on to `work` unless that is NULL.
static bool run(Jpeg *jpeg, bool (*work)(Jpeg *jpeg)) {
    bool ok = attempt(jpeg, work);
    jpeg_destroy_compress(&jpeg->out);
    jpeg_destroy_decompress(&jpeg->in);
    return ok;
}

static bool check_frame(PhotoFile *file, const struct jpeg_decompress_struct *in) {
    return photo_set_size(file, in->image_width, in->image_height) &&
           (in->data_precision == 8 ||
            refuse("it is %d-bit, which is not supported; " PHOTO_ADVICE, in->data_precision));
}

// A frame that is refused says more than an error that follows it, and no more bytes would mend it.
static bool check(PhotoFile *file) {
    Jpeg jpeg = {.file = file};
    bool ok = run(&jpeg, NULL);
    bool refused = jpeg.in.image_width && !check_frame(file, &jpeg.in);
    file->is_lossy = true;
    file->wants_rest = !refused && (ok || file->wants_rest);
    return ok && !refused;
}

// A Huffman code takes at least a bit for each block. An arithmetic one has no such floor.
static bool check_enough_data(const Jpeg *jpeg) {
    int64_t blocks = 0;
    for (int i = 0; i < jpeg->in.num_components; i++)
        blocks += (int64_t)jpeg->in.comp_info[i].width_in_blocks * jpeg->in.comp_info[i].height_in_blocks;
    return jpeg->in.arith_code || blocks <= 8 * jpeg->file->bytes || refuse_cut(jpeg->file);
}

// libjpeg has no warning for a file that ends between two scans.
static bool check_scans(const struct jpeg_decompress_struct *in) {
    bool whole = true;
    for (int i = 0; i < in->num_components; i++) {
        whole &= in->comp_info[i].quant_table != NULL; // a component's first scan sets it
        for (int k = 0; in->progressive_mode && k < DCTSIZE2; k++)
            whole &= in->coef_bits[i][k] == 0;
    }
    return whole || refuse("it is cut short: some of its scans are missing");
}

// Inks are stored inverted, as Adobe's programs write them.
static void inks_to_rgb(uint8_t *pixel, int64_t count) {
    for (; count-- > 0; pixel += 4)
        for (int channel = 0; channel < 3; channel++)
            pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
}

// The scans are hashed with this, and the metadata is not, so that tagging a photo does not change it.
static void hash_header(const struct jpeg_decompress_struct *in, Hash *hash) {
    int64_t frame[] = {in->image_width, in->image_height, in->jpeg_color_space};
    hash_add(hash, frame, sizeof frame);
    for (const jpeg_component_info *part = in->comp_info; part < in->comp_info + in->num_components; part++) {
        hash_add(hash, (int[]){part->h_samp_factor, part->v_samp_factor}, 2 * sizeof(int));
        hash_add(hash, part->quant_table->quantval, sizeof part->quant_table->quantval);
    }
}

static bool read_pixels(Jpeg *jpeg) {
    struct jpeg_decompress_struct *in = &jpeg->in;
    const uint8_t *scans = in->src->next_input_byte;
    if (in->out_color_space == JCS_UNKNOWN)
        return refuse_unsupported("neither grey, colour nor CMYK");
    if (!check_enough_data(jpeg) || !jpeg_start_decompress(in) || !check_scans(in))
        return false;
    const size_t row_bytes = (size_t)in->output_width * (size_t)in->output_components;
    uint8_t *values = malloc(row_bytes * in->output_height);
    if (!values)
        return fail("out of memory");
    *jpeg->picture = (Picture){.values = values,
                               .width = (int)in->output_width,
                               .height = (int)in->output_height,
                               .channels = in->output_components,
                               .dtype = DTYPE_U8};
    while (in->output_scanline < in->output_height) {
        JSAMPROW row = values + in->output_scanline * row_bytes;
        jpeg_read_scanlines(in, &row, 1);
        if (in->out_color_space == JCS_CMYK)
            inks_to_rgb(row, in->output_width);
    }

    Hash hash;
    hash_start(&hash);
    hash_header(in, &hash);
    jpeg_finish_decompress(in);
    hash_add(&hash, scans, (size_t)(in->src->next_input_byte - scans));
    hash_add(&hash, &(int64_t){max64(jpeg->file->orientation, EXIF_UPRIGHT)}, sizeof(int64_t));
    jpeg->file->jpeg_hash = hash_value(&hash) | 1;
    return true;
}

static bool decode(PhotoFile *file, Picture *picture) {
    return run(&(Jpeg){.file = file, .picture = picture}, read_pixels);
}

const PhotoFormat photo_jpeg = {.name = "JPEG", .check = check, .decode = decode};

static bool copy_coefficients(Jpeg *jpeg) {
    jvirt_barray_ptr *coefficients = check_enough_data(jpeg) ? jpeg_read_coefficients(&jpeg->in) : NULL;
    if (!coefficients || !check_scans(&jpeg->in))
        return false;
    jpeg_create_compress(&jpeg->out);
    jpeg_stdio_dest(&jpeg->out, jpeg->copy);
    jpeg_copy_critical_parameters(&jpeg->in, &jpeg->out);
    jpeg_write_coefficients(&jpeg->out, coefficients);
    jpeg_finish_compress(&jpeg->out);
    return true;
}

// stb_image trusts what it reads and refuses stray bytes, so it gets a lossless copy that libjpeg wrote.
bool photo_jpeg_with_stb(PhotoFile *file, Picture *picture) {
    char *data = NULL;
    size_t bytes = 0;
    Jpeg jpeg = {.file = file, .copy = open_memstream(&data, &bytes)};
    if (!jpeg.copy)
        return fail("out of memory");
    bool ok = run(&jpeg, copy_coefficients);
    if (fclose(jpeg.copy) != 0 || !data)
        ok = fail("out of memory");
    PhotoFile copy = {
        .data = (uint8_t *)data, .bytes = (int64_t)bytes, .channels = jpeg.in.num_components == 1 ? 1 : 4};
    ok = ok && photo_decode_with_stb(&copy, picture);
    free(data);
    return ok;
}
