// What every HTML page shares: one file with its style inside, no script, and nothing from the network.
#pragma once

#include <limits.h>
#include <stdio.h>

#include "core/base/error.h"
#include "core/base/text.h"

// Written as PATH.partial and renamed, so a browser never sees half a page. `path` is borrowed.
typedef struct {
    FILE *out;
    const char *path;
    char partial[PATH_MAX];
} Page;

typedef struct {
    const char *name;   // the user's
    const char *status; // a word or two beside the name
    const char *tone;   // of the status: "good", "bad", "busy" or ""
    bool reloads;
    const char *image_style; // of a page that has images inside it; otherwise NULL
} PageHead;

bool page_begin(Page *page, const char *path, PageHead head);
// Publishes the page if `written` is true, and discards it otherwise. It can be made again, so it is not
// synced to the disk.
bool page_finish(Page *page, bool written);

// Users' text, safe inside an element or a quoted attribute.
void page_text(FILE *out, const char *text);
// As page_text, but ending in an ellipsis where it has more than `most` characters.
void page_short_text(FILE *out, const char *text, int most);

// One headline figure; they go inside <div class="tiles">.
void page_tile(FILE *out, const char *label, const char *value, const char *detail);
// Nothing for NULL or empty text.
void page_advice(FILE *out, const char *text);
