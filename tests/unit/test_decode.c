// The photo decoder, on tiny files that are made here.
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <jpeglib.h>
#include <tiffio.h>
#include <webp/encode.h>

#ifndef __clang_analyzer__
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#include <stb/stb_image_write.h>

#include "datasets/photos/decode.h"
#include "datasets/photos/exif.h"
#include "datasets/photos/photo_file.h"

enum { WIDTH = 35, HEIGHT = 6, PNG_AFTER_HEADER = 33 };

typedef struct {
    uint8_t data[4096];
    int bytes;
} File;

static void insert(File *file, int at, const void *data, int bytes) {
    assert_true(file->bytes + bytes <= (int)sizeof file->data);
    memmove(file->data + at + bytes, file->data + at, (size_t)(file->bytes - at));
    memcpy(file->data + at, data, (size_t)bytes);
    file->bytes += bytes;
}

static void append(void *file, void *data, int bytes) {
    insert(file, ((File *)file)->bytes, data, bytes);
}

#define INSERT(file, at, text) insert(file, at, text, sizeof(text) - 1)
#define APPEND(file, text) append(file, text, sizeof(text) - 1)
#define LITERAL(text) ((File){text, sizeof(text) - 1})

static bool decode(File file, int channels, Picture *picture) {
    int descriptor = memfd_create("photo", 0);
    assert_int_equal(write(descriptor, file.data, (size_t)file.bytes), file.bytes);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    bool decoded = photo_decode(path, &(PhotoRequest){.channels = channels}, picture, &(PhotoFacts){0});
    close(descriptor);
    assert_true(decoded || strstr(error_last()->message, path));
    return decoded;
}

static void assert_refused(File file, const char *words) {
    Picture picture;
    assert_false(decode(file, 3, &picture));
    assert_int_equal(error_last()->kind, ERROR_INPUT);
    assert_ok(strstr(error_last()->message, words));
}

static void assert_starts_with(File file, int channels, const void *values, size_t bytes) {
    Picture picture;
    assert_ok(decode(file, channels, &picture));
    assert_int_equal(picture.channels, channels);
    assert_memory_equal(picture.values, values, bytes);
    photo_free(&picture);
}

static const uint8_t *ramp(void) {
    static uint8_t values[HEIGHT * WIDTH * 4];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = (uint8_t)(i * 7);
    return values;
}

static File png_of(const void *values, int width, int height, int channels) {
    File file = {0};
    assert_true(stbi_write_png_to_func(append, &file, width, height, channels, values, 0));
    return file;
}

static File bmp(void) {
    File file = {0};
    assert_true(stbi_write_bmp_to_func(append, &file, WIDTH, HEIGHT, 3, ramp()));
    return file;
}

static File jpeg(void) {
    File file = {0};
    assert_true(stbi_write_jpg_to_func(append, &file, WIDTH, HEIGHT, 3, ramp(), 90));
    return file;
}

static File webp(bool lossy) {
    File file = {0};
    uint8_t *data = NULL;
    const size_t bytes = lossy ? WebPEncodeRGB(ramp(), WIDTH, HEIGHT, 3 * WIDTH, 90, &data)
                               : WebPEncodeLosslessRGB(ramp(), WIDTH, HEIGHT, 3 * WIDTH, &data);
    append(&file, data, (int)bytes);
    WebPFree(data);
    return file;
}

// JPEG takes its colours as YCbCr.
static File tiff(const uint8_t *rgb, int compression) {
    File file = {0};
    const int descriptor = memfd_create("tiff", 0);
    TIFF *out = TIFFFdOpen(descriptor, "tiff", "w");
    TIFFSetField(out, TIFFTAG_IMAGEWIDTH, WIDTH);
    TIFFSetField(out, TIFFTAG_IMAGELENGTH, HEIGHT);
    TIFFSetField(out, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(out, TIFFTAG_SAMPLESPERPIXEL, 3);
    TIFFSetField(out, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(out, TIFFTAG_COMPRESSION, compression);
    TIFFSetField(out, TIFFTAG_PHOTOMETRIC,
                 compression == COMPRESSION_JPEG ? PHOTOMETRIC_YCBCR : PHOTOMETRIC_RGB);
    if (compression == COMPRESSION_JPEG)
        TIFFSetField(out, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    assert_true(TIFFWriteEncodedStrip(out, 0, (void *)rgb, HEIGHT * WIDTH * 3) > 0 && TIFFFlush(out));
    file.bytes = (int)pread(descriptor, file.data, sizeof file.data, 0);
    TIFFClose(out);
    return file;
}

// The same coefficients however they are coded. `scan_each` gives each component, and in a progressive file
// each coefficient, a scan of its own.
static File recoded_jpeg(bool arithmetic, bool progressive, bool scan_each) {
    static jpeg_scan_info scans[3 * 64];
    File file = {0};
    uint8_t *data = file.data;
    unsigned long bytes = sizeof file.data;
    struct jpeg_compress_struct out = {.err = jpeg_std_error(&(struct jpeg_error_mgr){0})};
    jpeg_create_compress(&out);
    jpeg_mem_dest(&out, &data, &bytes);
    out.image_width = WIDTH;
    out.image_height = HEIGHT;
    out.input_components = 3;
    out.in_color_space = JCS_RGB;
    jpeg_set_defaults(&out);
    out.arith_code = arithmetic;
    if (progressive)
        jpeg_simple_progression(&out);
    for (int i = 0; scan_each && i < (progressive ? 3 * 64 : 3); i++) {
        scans[i] = (jpeg_scan_info){
            .comps_in_scan = 1, .component_index = {i % 3}, .Ss = i / 3, .Se = progressive ? i / 3 : 63};
        out.scan_info = scans;
        out.num_scans = i + 1;
    }
    jpeg_start_compress(&out, TRUE);
    for (int y = 0; y < HEIGHT; y++)
        jpeg_write_scanlines(&out, &(JSAMPROW){(uint8_t *)ramp() + y * WIDTH * 3}, 1);
    jpeg_finish_compress(&out);
    jpeg_destroy_compress(&out);
    assert_ptr_equal(data, file.data);
    file.bytes = (int)bytes;
    return file;
}

// Four components that are 228 all over, with no Adobe segment. Each Huffman table has one code.
static File progressive_cmyk_jpeg(void) {
    File file = LITERAL("\xff\xd8\xff\xdb\0\x43\0");
    for (int i = 0; i < 64; i++)
        APPEND(&file, "\x08");
    APPEND(&file, "\xff\xc2\0\x14\x08\0\x08\0\x08\4\1\x11\0\2\x11\0\3\x11\0\4\x11\0");
    APPEND(&file, "\xff\xc4\0\x14\x00\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\7");
    APPEND(&file, "\xff\xc4\0\x14\x10\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0");
    APPEND(&file, "\xff\xda\0\x0e\4\1\0\2\0\3\0\4\0\0\0\0\x64\x64\x64\x64");
    for (uint8_t id = 1; id <= 4; id++) {
        append(&file, (uint8_t[]){0xff, 0xda, 0, 8, 1, id, 0, 1, 63, 0x01, 0x7f}, 11);
        append(&file, (uint8_t[]){0xff, 0xda, 0, 8, 1, id, 0, 1, 63, 0x10, 0x7f}, 11);
    }
    APPEND(&file, "\xff\xd9");
    return file;
}

// Two grey blocks of 228. Each starts its sum anew, after a restart marker.
static File jpeg_with_restarts(void) {
    File file = LITERAL("\xff\xd8\xff\xdb\0\x43\0");
    for (int i = 0; i < 64; i++)
        APPEND(&file, "\x08");
    APPEND(&file, "\xff\xc0\0\x0b\x08\0\x08\0\x10\1\1\x11\0");
    APPEND(&file, "\xff\xc4\0\x14\x00\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\7");
    APPEND(&file, "\xff\xc4\0\x14\x10\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0");
    APPEND(&file, "\xff\xdd\0\4\0\1\xff\xda\0\x08\1\1\0\0\x3f\0\x64\x7f\xff\xd0\x64\x7f\xff\xd9");
    return file;
}

// One pixel, of the colour 1, 2, 3, which is marked as transparent.
#define GIF                                                          \
    LITERAL("GIF89a\1\0\1\0\x80\0\0\1\2\3\4\5\6\x21\xf9\4\1\0\0\0\0" \
            "\x2c\0\0\0\0\1\0\1\0\0\2\2\x44\1\0\x3b")
#define PGM_16_BIT LITERAL("P5 # ten bits\n2 1\n1023\n\x03\xff\x01\x00")
#define EXIF_LITTLE "II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0"
#define EXIF_BIG "MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0"

static void names_are_known_in_any_case(void **state) {
    (void)state;
    assert_true(photo_has_name("a.b.JPeG") && photo_has_name("a.heic") && photo_has_name("a.CR2"));
    assert_false(photo_has_name("jpg") || photo_has_name("a.") || photo_has_name("a.jpg.txt") ||
                 photo_has_name("a.pn"));
}

static void formats_give_their_colours(void **state) {
    (void)state;
    assert_starts_with(png_of(ramp(), WIDTH, HEIGHT, 3), 3, ramp(), HEIGHT * WIDTH * 3);
    assert_starts_with(bmp(), 3, ramp(), HEIGHT * WIDTH * 3);
    assert_starts_with(webp(false), 3, ramp(), HEIGHT * WIDTH * 3);
    assert_starts_with(tiff(ramp(), COMPRESSION_LZW), 3, ramp(), HEIGHT * WIDTH * 3);
    assert_starts_with(tiff(ramp(), COMPRESSION_ADOBE_DEFLATE), 3, ramp(), HEIGHT * WIDTH * 3);
    assert_starts_with(png_of("\1\2\3\0\4\5\6\xff", 2, 1, 4), 3, "\xff\xff\xff\4\5\6", 6);
    assert_starts_with(png_of("\1\xff\0\x80", 2, 1, 2), 3, "\1\1\1\x7f\x7f\x7f", 6);
    assert_starts_with(GIF, 3, "\xff\xff\xff", 3);
    assert_starts_with(PGM_16_BIT, 1, (uint8_t[]){255, 64}, 2);
    assert_starts_with(progressive_cmyk_jpeg(), 3, (uint8_t[]){204, 204, 204}, 3);
    assert_starts_with(jpeg_with_restarts(), 1, "\xe4\xe4\xe4\xe4\xe4\xe4\xe4\xe4\xe4", 9);
}

static void grey_is_the_luma_of_the_colours(void **state) {
    (void)state;
    assert_starts_with(png_of("\xff\0\0\0\xff\0\0\0\xff", 3, 1, 3), 1, (uint8_t[]){76, 150, 29}, 3);
    Picture colour, grey;
    assert_ok(decode(jpeg(), 3, &colour) && decode(jpeg(), 1, &grey));
    assert_starts_with(png_of(colour.values, WIDTH, HEIGHT, 3), 1, grey.values, HEIGHT * WIDTH);
    photo_free(&colour);
    photo_free(&grey);
}

static void every_orientation_is_applied(void **state) {
    (void)state;
    static const char *const upright[] = {"abcdef", "abcdef", "cbafed", "fedcba", "defabc",
                                          "adbecf", "daebfc", "fcebda", "cfbead", "abcdef"};
    for (int orientation = 0; orientation < COUNT_OF(upright); orientation++) {
        File file = png_of("abcdef", 3, 2, 1);
        INSERT(&file, PNG_AFTER_HEADER, "\0\0\0\026eXIf" EXIF_LITTLE "\0\0\0\0");
        file.data[PNG_AFTER_HEADER + 8 + 18] = (uint8_t)orientation;
        assert_starts_with(file, 1, upright[orientation], 6);
    }
}

static void a_jpeg_turns_with_exif_after_xmp(void **state) {
    (void)state;
    File file = jpeg();
    INSERT(&file, 2, "\xff\xe1\0\x09http://\xff\xe1\0\036Exif\0\0" EXIF_BIG);
    Picture stored, turned;
    assert_ok(decode(jpeg(), 3, &stored) && decode(file, 3, &turned));
    assert_true(turned.width == HEIGHT && turned.height == WIDTH);
    for (int y = 0; y < WIDTH; y++)
        for (int x = 0; x < HEIGHT; x++)
            assert_memory_equal((uint8_t *)turned.values + (y * HEIGHT + x) * 3,
                                (uint8_t *)stored.values + ((HEIGHT - 1 - x) * WIDTH + y) * 3, 3);
    photo_free(&stored);
    photo_free(&turned);
}

static void malformed_exif_is_upright(void **state) {
    (void)state;
    uint8_t block[] = EXIF_BIG;
    for (int bytes = 0; bytes < COUNT_OF(block); bytes++)
        assert_int_equal(exif_orientation(block, bytes), bytes == COUNT_OF(block) - 1 ? 6 : EXIF_UPRIGHT);
    memset(block + 4, 0xff, 4);
    assert_int_equal(exif_orientation(block, sizeof block), EXIF_UPRIGHT);
}

static void every_cut_is_refused_and_trailing_bytes_are_not(void **state) {
    (void)state;
    File with_thumbnail = jpeg();
    INSERT(&with_thumbnail, 2, "\xff\xe1\0\014Exif\0\0\xff\xd8\xff\xd9");
    File files[] = {with_thumbnail,
                    recoded_jpeg(false, false, true),
                    progressive_cmyk_jpeg(),
                    jpeg_with_restarts(),
                    png_of(ramp(), 5, 5, 3),
                    bmp(),
                    webp(false),
                    webp(true),
                    GIF,
                    PGM_16_BIT};
    for (File *file = files; file < files + COUNT_OF(files); file++) {
        for (File cut = *file; cut.bytes-- > 0;) {
            assert_refused(cut, "cannot read");
            if (cut.data[0] != 0xff || cut.bytes >= file->bytes - 2)
                continue;
            File ended = cut;
            APPEND(&ended, "\xff\xd9");
            assert_refused(ended, "cannot read");
        }
        Picture picture;
        assert_ok(decode(*file, 3, &picture));
        APPEND(file, "\xff\xd8\xff a video");
        assert_starts_with(*file, 3, picture.values, (size_t)picture.width * (size_t)picture.height * 3);
        photo_free(&picture);
    }
}

static void a_jpeg_in_a_tiff_keeps_its_colours(void **state) {
    (void)state;
    uint8_t orange[HEIGHT * WIDTH * 3];
    for (int i = 0; i < COUNT_OF(orange); i++)
        orange[i] = (uint8_t)(220 - i % 3 * 100);
    Picture picture;
    assert_ok(decode(tiff(orange, COMPRESSION_JPEG), 3, &picture));
    for (int i = 0; i < COUNT_OF(orange); i++)
        assert_in_range(((const uint8_t *)picture.values)[i], orange[i] - 3, orange[i] + 3);
    photo_free(&picture);
}

// Motion JPEG leaves out the standard's tables, which libjpeg writes by default.
static void a_jpeg_needs_no_huffman_tables(void **state) {
    (void)state;
    const File whole = recoded_jpeg(false, false, false);
    File bare = LITERAL("\xff\xd8");
    for (int at = 2, bytes = 0; at < whole.bytes; at += bytes) {
        bytes = whole.data[at + 1] == 0xda ? whole.bytes - at : 2 + (int)big_endian(whole.data + at + 2, 2);
        if (whole.data[at + 1] != 0xc4)
            append(&bare, (void *)(whole.data + at), bytes);
    }
    assert_true(bare.bytes < whole.bytes - 400);
    Picture picture;
    assert_ok(decode(whole, 3, &picture));
    assert_starts_with(bare, 3, picture.values, HEIGHT * WIDTH * 3);
    photo_free(&picture);
}

static void stray_bytes_in_a_jpeg_are_passed_over(void **state) {
    (void)state;
    File file = progressive_cmyk_jpeg();
    INSERT(&file, file.bytes - 2, "stray\xff\0\xff");
    INSERT(&file, 93, "stray"); // after the frame's header
    assert_starts_with(file, 1, (uint8_t[]){204}, 1);
}

static void every_coding_of_a_jpeg_gives_the_same_pixels(void **state) {
    (void)state;
    Picture plain;
    assert_ok(decode(recoded_jpeg(false, false, false), 3, &plain));
    File files[] = {recoded_jpeg(false, true, false), recoded_jpeg(false, false, true),
                    recoded_jpeg(true, false, false), recoded_jpeg(true, true, false)};
    for (File *file = files; file < files + COUNT_OF(files); file++) {
        assert_starts_with(*file, 3, plain.values, HEIGHT * WIDTH * 3);
        file->bytes -= 10;
        assert_refused(*file, "cut short");
    }
    photo_free(&plain);
    assert_refused(recoded_jpeg(true, true, true), "over 100 scans");
}

static void other_files_are_named_for_what_they_are(void **state) {
    (void)state;
    assert_refused(LITERAL(""), "empty");
    assert_refused(LITERAL("\n<!DOCTYPE html>"), "HTML");
    assert_refused(LITERAL("RIFF\0\0\0\0WEBPVP8 "), "WebP");
    assert_refused(LITERAL("\0\0\0\030ftypheic"), "HEIC");
    assert_refused(LITERAL(EXIF_BIG), "TIFF");
    assert_refused(LITERAL("\xff\xd8\xff\xc1\0\x0b\x0c\0\1\0\1\1\1\x11\0"), "12-bit");
    assert_refused(LITERAL("\xff\xd8\xff\xc3\0\x0b\x08\0\1\0\1\1\1\x11\0"), "lossless");
    File packed = bmp();
    packed.data[30] = 1; // run lengths
    assert_refused(packed, "compressed");
}

static void sizes_are_not_taken_on_trust(void **state) {
    (void)state;
    assert_refused(LITERAL("\xff\xd8\xff\xc0\0\x0b\x08\xff\xff\xff\xff\1\1\x11\0"), "128 megapixels");
    assert_refused(LITERAL("P5 16000 8001 255 "), "128 megapixels");
    assert_refused(LITERAL("P5 16000 8000 255 "), "cut short");

    File vast = progressive_cmyk_jpeg();
    vast.data[76] = vast.data[78] = 0x20; // 8200 on each side
    assert_refused(vast, "cut short");

    File png = png_of("a", 1, 1, 1);
    png.data[18] = png.data[22] = 0x20; // 8193 on each side
    assert_refused(png, "CRC");
    uint32_t checksum = (uint32_t)crc32(0, png.data + 12, 17);
    for (int i = 0; i < 4; i++)
        png.data[PNG_AFTER_HEADER - 1 - i] = (uint8_t)(checksum >> 8 * i);
    assert_refused(png, "too little data");

    File gif = GIF;
    gif.data[6] = gif.data[32] = 2; // the widths of the screen and the frame
    assert_refused(gif, "cut short");
}

int test_decode(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_known_in_any_case),
        cmocka_unit_test(formats_give_their_colours),
        cmocka_unit_test(grey_is_the_luma_of_the_colours),
        cmocka_unit_test(every_orientation_is_applied),
        cmocka_unit_test(a_jpeg_turns_with_exif_after_xmp),
        cmocka_unit_test(malformed_exif_is_upright),
        cmocka_unit_test(every_cut_is_refused_and_trailing_bytes_are_not),
        cmocka_unit_test(a_jpeg_in_a_tiff_keeps_its_colours),
        cmocka_unit_test(a_jpeg_needs_no_huffman_tables),
        cmocka_unit_test(stray_bytes_in_a_jpeg_are_passed_over),
        cmocka_unit_test(every_coding_of_a_jpeg_gives_the_same_pixels),
        cmocka_unit_test(other_files_are_named_for_what_they_are),
        cmocka_unit_test(sizes_are_not_taken_on_trust),
    };
    return cmocka_run_group_tests_name("decode", tests, NULL, NULL);
}
