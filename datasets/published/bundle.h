// `data.source`: well-known sets in the formats of users' own data, which only need fetching and pointing to.
#pragma once

#include "datasets/published/published.h"

enum { MOST_BUNDLE_PARTS = 2 };

// What one key of `data` points to.
typedef struct {
    const char *key;
    Download download;
    const char *path; // under the set's folder: the download itself, or a folder that unpacking it makes
} BundlePart;

typedef struct {
    const char *word, *mirrors;
    const char *home;                    // of a set that has no mirrors here, and that users get by hand
    const char *types[2];                // the words of the data types that can read it
    BundlePart parts[MOST_BUNDLE_PARTS]; // `path` comes first
    int part_count;

    // What is known of it, for `check`: the classes of its boxes, or of its photos under this `data.label`;
    // the masks' values; and a text's characters. A text counts its samples in characters.
    const char *label;
    int64_t samples;
    Names classes, mask_values, characters;
} Bundle;

extern const Bundle bundles[]; // ends with a zeroed one

const char *bundle_path(Pool *pool, const BundlePart *part, const char *folder);

// Downloads and unpacks the part, unless `folder` has it.
bool bundle_get(const Bundle *bundle, const BundlePart *part, const char *folder);

// A `data` section's use of a set.
typedef struct {
    const Bundle *bundle; // NULL for none
    const Node *section;
    const char *supplied[MOST_BUNDLE_PARTS]; // NULL where the key was given, or the type lacks it
} BundleUse;

OptionReader read_bundle; // const Bundle *

// The section holds the supplied paths only while it is read, so that a saved config also works on another
// machine.
bool bundle_lend_paths(BundleUse *use, const DataType *type, Node *section);
void bundle_take_back_paths(const BundleUse *use, Node *section);

// Describes a set that is yet to be downloaded. Its `count` is 0 where the set is there already, or the
// settings make of it what cannot be known.
SetOutline bundle_outline(const BundleUse *use, const DataType *type);

// Opens the request as `type` does, once the supplied paths exist.
Source *bundle_open(Pool *pool, const BundleUse *use, const DataType *type, const SourceRequest *request,
                    bool may_download);
