// The border between the program and the CUDA plug-in. Loading cuBLAS alone takes 150 ms and 220 MB, so
// the program links none of NVIDIA's libraries, and loads the plug-in only once it has found a GPU.
#pragma once

#include "core/graph/backend.h"

// All that the plug-in may call.
typedef struct {
    Error *(*error_last)(void);
    void *(*load_library)(const char *name); // also from pip and conda; NULL with the error set
    bool (*ranks_agree)(struct Ranks *ranks, bool ok);
    bool (*ranks_broadcast)(struct Ranks *ranks, void *data, int64_t bytes);
} PluginHost;

typedef Backend *BackendOpener(int gpu);

// The one symbol that the plug-in exports. `interface` is a checksum of the headers that both sides were
// built with; it returns NULL for any other than its own.
typedef BackendOpener *PluginEntry(const char *interface, const PluginHost *host);
PluginEntry trainer_cuda_plugin;
