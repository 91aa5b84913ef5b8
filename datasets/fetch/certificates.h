// Where the authorities that HTTPS trusts are listed.
#pragma once

#include <limits.h>

typedef struct {
    char bundle[PATH_MAX]; // empty where there is none
    const char *folder;    // of hashed names; may be NULL
    const char *variable;  // the one that chose them, or NULL
} Certificates;

// By the variables that curl, OpenSSL and Python read, or else the system's. `root` is the folder that holds
// etc: "" for the real one.
Certificates certificates_find(const char *root);
