#include "datasets/fetch/certificates.h"

#include <stdio.h>

#include "core/base/environment.h"
#include "core/base/path.h"

// libcurl knows only the place of the system that built it, and the tarball takes it to others.
static void find_system_bundle(const char *root, char path[PATH_MAX]) {
    static const char *const places[] = {
        "/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, RHEL
        "/etc/pki/tls/certs/ca-bundle.crt",                  // Amazon Linux, older RHEL
        "/etc/ssl/ca-bundle.pem",                            // SUSE
        "/etc/ssl/cert.pem",                                 // Alpine
    };
    for (int i = 0; i < COUNT_OF(places); i++) {
        snprintf(path, PATH_MAX, "%s%s", root, places[i]);
        if (path_exists(path))
            return;
    }
    *path = '\0';
}

Certificates certificates_find(const char *root) {
    const Variable given = ENVIRONMENT_FIRST("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"),
                   folder = ENVIRONMENT_FIRST("SSL_CERT_DIR");
    const bool is_folder = given.value && path_is_folder(given.value); // which Python's requests allows
    Certificates found = {.folder = is_folder ? given.value : folder.value,
                          .variable = given.name ? given.name : folder.name};
    if (given.value && !is_folder)
        snprintf(found.bundle, sizeof found.bundle, "%s", given.value);
    else
        find_system_bundle(root, found.bundle);
    return found;
}
