// Loads libcurl at its first call. It brings some 30 libraries with it, and linking them would be a third of
// most of the sanitized tests' commands, of which few download anything.
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#undef curl_easy_getinfo
#undef curl_easy_setopt

static void *find(const char *name) {
    void *library = dlopen("libcurl.so", RTLD_LAZY), *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        abort();
    }
    return function;
}

#define REAL(function) ((__typeof__(&(function)))find(#function))

CURL *curl_easy_init(void) {
    return REAL(curl_easy_init)();
}

void curl_easy_cleanup(CURL *curl) {
    REAL(curl_easy_cleanup)(curl);
}

CURLcode curl_easy_perform(CURL *curl) {
    return REAL(curl_easy_perform)(curl);
}

const char *curl_easy_strerror(CURLcode code) {
    return REAL(curl_easy_strerror)(code);
}

// The value is a pointer, a long or a curl_off_t, which 64-bit Linux passes alike.
CURLcode curl_easy_setopt(CURL *curl, CURLoption option, ...) {
    va_list rest;
    va_start(rest, option);
    void *value = va_arg(rest, void *);
    va_end(rest);
    return REAL(curl_easy_setopt)(curl, option, value);
}

CURLcode curl_easy_getinfo(CURL *curl, CURLINFO info, ...) {
    va_list rest;
    va_start(rest, info);
    void *answer = va_arg(rest, void *);
    va_end(rest);
    return REAL(curl_easy_getinfo)(curl, info, answer);
}
