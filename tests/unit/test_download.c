// Downloads that succeed, from a loopback server. The end-to-end tests cannot reach this path, because only
// the official files have the official checksums.
#include "tests/unit/unit.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/path.h"
#include "datasets/fetch/certificates.h"
#include "datasets/fetch/download.h"

// "abc" is the example in the SHA-256 standard.
static const Download abc = {"abc.txt", 3,
                             "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"};

static const struct {
    const char *request, *range, *reply;
} routes[] = {
    {.request = "GET /good/abc.txt ", .reply = "200 OK\r\nContent-Length: 3\r\n\r\nabc"},
    {.request = "GET /moved/",
     .reply = "302 Found\r\nLocation: /good/abc.txt\r\nContent-Length: 5\r\n\r\nmoved"},
    {.request = "GET /wrong/", .reply = "200 OK\r\nContent-Length: 3\r\n\r\nabd"},
    {.request = "GET /busy/", .reply = "503 Busy\r\nRetry-After: 0\r\n\r\nabc"},
    {.request = "GET /cut/", .range = "bytes=1-", .reply = "206 Part\r\nContent-Length: 2\r\n\r\nb"},
    {.request = "GET /cut/", .range = "bytes=2-", .reply = "206 Part\r\nContent-Length: 1\r\n\r\nc"},
    {.request = "GET /cut/", .reply = "200 OK\r\nContent-Length: 3\r\n\r\na"},
    {.request = "GET /no-ranges/", .range = "bytes=2-", .reply = "200 OK\r\n\r\nabc"},
    {.request = "GET /no-ranges/", .reply = "200 OK\r\n\r\nab"},
    {.request = "GET /long/", .reply = "200 OK\r\n\r\nabcdef"},
    {.request = "", .reply = "404 Not Found\r\nContent-Length: 0\r\n\r\n"},
};

typedef struct {
    int listener, port;
    pthread_t thread;
    char folder[32], path[64];
} Server;

static void *serve(void *argument) {
    const Server *server = argument;
    for (int client = 0; (client = accept(server->listener, NULL, NULL)) >= 0; close(client)) {
        char request[2048] = "";
        for (size_t used = 0;
             !strstr(request, "\r\n\r\n") && read(client, request + used, sizeof request - 1 - used) > 0;)
            used = strlen(request);
        int route = 0;
        while (!starts_with(request, routes[route].request) ||
               (routes[route].range && !strstr(request, routes[route].range)))
            route++;
        dprintf(client, "HTTP/1.0 %s", routes[route].reply);
    }
    return NULL;
}

static int start_server(void **state) {
    static Server server;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    server = (Server){socket(AF_INET, SOCK_STREAM, 0), .folder = "/tmp/trainer-XXXXXX"};
    *state = &server;
    if (bind(server.listener, (struct sockaddr *)&address, size) || listen(server.listener, 4) ||
        getsockname(server.listener, (struct sockaddr *)&address, &size) || !mkdtemp(server.folder))
        return -1;
    server.port = ntohs(address.sin_port);
    snprintf(server.path, sizeof server.path, "%s/%s", server.folder, abc.name);
    setenv("no_proxy", "*", true);
    return pthread_create(&server.thread, NULL, serve, &server);
}

// Removing the folder also proves that no partial file was left in it.
static int stop_server(void **state) {
    Server *server = *state;
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->listener);
    unlink(server->path);
    return rmdir(server->folder);
}

static bool download_from(const Server *server, const char *const *folders) {
    char mirrors[512] = "";
    for (; *folders; folders++)
        snprintf(mirrors + strlen(mirrors), sizeof mirrors - strlen(mirrors), "http://127.0.0.1:%d/%s, ",
                 server->port, *folders);
    return download(&abc, mirrors, server->folder);
}

static void assert_downloaded(const Server *server) {
    Pool pool = {0};
    const char *text = file_read_all(&pool, server->path, 100, &(int64_t){0});
    assert_ok(text);
    assert_string_equal(text, "abc");
    pool_free(&pool);
}

static void follows_a_redirect(void **state) {
    assert_ok(download_from(*state, (const char *[]){"moved/", NULL}));
    assert_downloaded(*state);
}

static void goes_on_from_each_cut(void **state) {
    assert_ok(download_from(*state, (const char *[]){"cut", NULL}));
    assert_downloaded(*state);
}

static void skips_what_it_has_where_ranges_are_ignored(void **state) {
    assert_ok(download_from(*state, (const char *[]){"no-ranges", NULL}));
    assert_downloaded(*state);
}

static void goes_on_to_the_first_mirror_that_is_right(void **state) {
    assert_ok(download_from(*state, (const char *[]){"absent", "wrong", "busy", "long", "good", NULL}));
    assert_downloaded(*state);
}

static void names_what_was_wrong_with_each_mirror(void **state) {
    assert_false(download_from(*state, (const char *[]){"absent", "wrong", "long", NULL}));
    assert_false(path_exists(((Server *)*state)->path));
    assert_non_null(strstr(error_last()->message, "404"));
    assert_non_null(strstr(error_last()->message, "SHA-256"));
    assert_non_null(strstr(error_last()->message, "more than the 3 bytes"));
}

static void finds_the_certificates_of_another_distribution(void **state) {
    const char *root = ((Server *)*state)->folder;
    Pool pool = {0};
    const char *etc = pool_format(&pool, "%s/etc", root), *ssl = pool_format(&pool, "%s/ssl", etc),
               *bundle = pool_format(&pool, "%s/ca-bundle.pem", ssl);
    unsetenv("REQUESTS_CA_BUNDLE");
    unsetenv("CURL_CA_BUNDLE");
    unsetenv("SSL_CERT_FILE");
    assert_string_equal(certificates_find(root).bundle, "");
    assert_ok(folder_create(ssl) && file_replace(bundle, ""));
    assert_string_equal(certificates_find(root).bundle, bundle);
    unlink(bundle);
    rmdir(ssl);
    rmdir(etc);
    pool_free(&pool);
}

int test_download(void) {
    const struct CMUnitTest downloads[] = {
        cmocka_unit_test_setup_teardown(follows_a_redirect, start_server, stop_server),
        cmocka_unit_test_setup_teardown(goes_on_from_each_cut, start_server, stop_server),
        cmocka_unit_test_setup_teardown(skips_what_it_has_where_ranges_are_ignored, start_server,
                                        stop_server),
        cmocka_unit_test_setup_teardown(finds_the_certificates_of_another_distribution, start_server,
                                        stop_server),
        cmocka_unit_test_setup_teardown(goes_on_to_the_first_mirror_that_is_right, start_server, stop_server),
        cmocka_unit_test_setup_teardown(names_what_was_wrong_with_each_mirror, start_server, stop_server),
    };
    return cmocka_run_group_tests(downloads, NULL, NULL);
}
