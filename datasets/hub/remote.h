// What the hub at HF_ENDPOINT says of a model's file, and getting it from there.
#pragma once

#include "core/base/pool.h"
#include "datasets/fetch/download.h"
#include "datasets/hub/variables.h"

enum { COMMIT_DIGITS = 40, SHA256_DIGITS = 64 };

typedef struct {
    const char *address;
    HubToken token;
    const char *commit; // NULL only where the file is absent
    Download download;
    bool absent; // the error then says why
} RemoteFile;

bool remote_describe(Pool *pool, const char *model, const char *revision, const char *file,
                     RemoteFile *remote);
bool remote_download(const RemoteFile *remote, const char *path);

bool is_hex(const char *text, size_t digits);
