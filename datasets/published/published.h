// Well-known sets: finding their official files, packed or not, and downloading them when absent.
#pragma once

#include "datasets/arrays/records.h"
#include "datasets/common/data_type.h"
#include "datasets/fetch/download.h"

// An official file: all of a file on disk, or a stretch of an archive.
typedef struct {
    const char *name; // for messages
    InputFile file;
    int64_t offset, bytes;
} Member;

typedef struct Published Published;
struct Published {
    const char *mirrors;
    Download downloads[4];
    const char *system_folder; // where a distribution's package puts it; may be NULL
    const char *subfolder;     // where the archive, or torchvision, puts the files
    Shape shape;
    Names classes;

    struct {
        const char *files[MOST_PARTS];
        int64_t samples;
    } train, test;

    // Says where the arrays lie in the file with this place in `files`, and takes over the member's file.
    bool (*add_file)(const Published *set, Records *records, int place, const Member *member);
    int label_bytes; // for `add_file`
};

Source *published_open(Pool *pool, const DataType *type, const SourceRequest *request);

// Downloads the set's files that `folder` lacks.
bool published_download(const Published *set, const char *folder);

// What is known of a set without its files.
typedef struct {
    Schema schema;
    int64_t count; // 0 where nothing is
    const Names *classes;
} SetOutline;

SetOutline published_outline(const Published *set, const TargetRequest *target, bool is_test);

// Stands in for a set that is not on this machine, with evenly spread classes and no inputs.
Source *published_stand_in(Pool *pool, const char *name, const SetOutline *outline);
void published_note_absence(const char *name);
