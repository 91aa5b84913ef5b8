#include "tests/unit/unit.h"

#include <archive.h>
#include <archive_entry.h>
#include <ftw.h>
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/path.h"
#include "datasets/fetch/unpack.h"
#include "datasets/published/bundle.h"

// A file, unless it has a link or a kind. A file's content is its name.
typedef struct {
    const char *name, *soft, *hard;
    unsigned kind;
} Entry;

typedef struct {
    Pool pool;
    char root[32];
} Scratch;

static const char *at(Scratch *scratch, const char *name) {
    return pool_format(&scratch->pool, "%s/%s", scratch->root, name);
}

static int make_scratch(void **state) {
    static Scratch scratch;
    scratch = (Scratch){.root = "/tmp/trainer-XXXXXX"};
    *state = &scratch;
    return mkdtemp(scratch.root) && folder_create(at(&scratch, "set")) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_scratch(void **state) {
    Scratch *scratch = *state;
    pool_free(&scratch->pool);
    return nftw(scratch->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_tar(Scratch *scratch, const Entry *entries) {
    struct archive *tar = archive_write_new();
    archive_write_add_filter_gzip(tar);
    archive_write_set_format_ustar(tar);
    assert_int_equal(archive_write_open_filename(tar, at(scratch, "a.tar.gz")), ARCHIVE_OK);
    for (const Entry *own = entries; own->name; own++) {
        struct archive_entry *entry = archive_entry_new();
        size_t bytes = own->soft || own->hard || own->kind ? 0 : strlen(own->name);
        archive_entry_set_pathname(entry, own->name);
        archive_entry_set_filetype(entry, own->soft ? AE_IFLNK : own->kind ? own->kind : AE_IFREG);
        if (own->soft)
            archive_entry_set_symlink(entry, own->soft);
        if (own->hard)
            archive_entry_set_hardlink(entry, own->hard);
        archive_entry_set_size(entry, (int64_t)bytes);
        assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
        assert_int_equal(archive_write_data(tar, own->name, bytes), bytes);
        archive_entry_free(entry);
    }
    archive_write_free(tar);
}

static bool unpack_top(Scratch *scratch) {
    return unpack(at(scratch, "a.tar.gz"), at(scratch, "set"), "top");
}

static void assert_holds(Scratch *scratch, const char *name, const char *expected) {
    const char *text = file_read_all(&scratch->pool, at(scratch, name), 100, &(int64_t){0});
    assert_ok(text);
    assert_string_equal(text, expected);
}

// Only an empty folder can be removed.
static void assert_refused(Scratch *scratch, const char *reason) {
    assert_false(unpack_top(scratch));
    assert_int_equal(error_last()->kind, ERROR_INPUT);
    assert_non_null(strstr(error_last()->message, reason));
    assert_int_equal(rmdir(at(scratch, "set")), 0);
    assert_ok(folder_create(at(scratch, "set")));
}

static void unpacks_files_folders_and_inner_links(void **state) {
    write_tar(*state, (Entry[]){{"top/empty/", .kind = AE_IFDIR},
                                {"./top/a/b..c"},
                                {"top/soft", .soft = "a/b..c"},
                                {"top/hard", .hard = "top/a/b..c"},
                                {"beside"},
                                {0}});
    assert_ok(folder_create(at(*state, "set/top.partial/top/stale")));
    assert_ok(unpack_top(*state));
    assert_holds(*state, "set/top/a/b..c", "./top/a/b..c");
    assert_holds(*state, "set/top/soft", "./top/a/b..c");
    assert_holds(*state, "set/top/hard", "./top/a/b..c");
    assert_true(path_is_folder(at(*state, "set/top/empty")));
    assert_false(path_exists(at(*state, "set/top/stale")) || path_exists(at(*state, "set/top.partial")) ||
                 path_exists(at(*state, "set/beside")));
}

static void refuses_what_leaves_the_folder(void **state) {
    Scratch *scratch = *state;
    const Entry escapes[] = {
        {"../../outside"},
        {"top/../../../outside"},
        {at(scratch, "outside")},
        {"top/link", .soft = "../../.."},
        {"top/link", .soft = scratch->root},
        {"top/link", .hard = "../../a.tar.gz"},
        {"top/link", .hard = at(scratch, "a.tar.gz")},
    };
    for (int i = 0; i < COUNT_OF(escapes); i++) {
        write_tar(scratch, (Entry[]){{"top/first"}, escapes[i], {"top/link/outside"}, {0}});
        assert_refused(scratch, "out of the folder");
        assert_false(path_exists(at(scratch, "outside")));
    }
}

static void refuses_other_archives(void **state) {
    write_tar(*state, (Entry[]){{"top/pipe", .kind = AE_IFIFO}, {0}});
    assert_refused(*state, "a device or a pipe");
    write_tar(*state, (Entry[]){{"other/file"}, {0}});
    assert_refused(*state, "does not hold the folder top");
    assert_int_equal(truncate(at(*state, "a.tar.gz"), 50), 0);
    assert_refused(*state, "damaged");
}

// Only a set of our own making can have the right checksum.
static void gets_a_bundle_once_and_drops_its_archive(void **state) {
    Scratch *scratch = *state;
    char digest[SHA256_DIGEST_STRING_LENGTH];
    struct stat status;
    write_tar(scratch, (Entry[]){{"top/inner/file"}, {0}});
    assert_int_equal(stat(at(scratch, "a.tar.gz"), &status), 0);
    const Bundle bundle = {"own", pool_format(&scratch->pool, "file://%s/", scratch->root)};
    const BundlePart part = {
        "path", {"a.tar.gz", status.st_size, SHA256File(at(scratch, "a.tar.gz"), digest)}, "top/inner"};
    unsetenv("TRAINER_MIRROR");
    assert_ok(bundle_get(&bundle, &part, at(scratch, "set")));
    assert_holds(scratch, "set/top/inner/file", "top/inner/file");
    assert_false(path_exists(at(scratch, "set/a.tar.gz")));
    assert_int_equal(unlink(at(scratch, "a.tar.gz")), 0);
    assert_ok(bundle_get(&bundle, &part, at(scratch, "set")));
}

int test_unpack(void) {
    const struct CMUnitTest unpacking[] = {
        cmocka_unit_test_setup_teardown(unpacks_files_folders_and_inner_links, make_scratch, remove_scratch),
        cmocka_unit_test_setup_teardown(refuses_what_leaves_the_folder, make_scratch, remove_scratch),
        cmocka_unit_test_setup_teardown(refuses_other_archives, make_scratch, remove_scratch),
        cmocka_unit_test_setup_teardown(gets_a_bundle_once_and_drops_its_archive, make_scratch,
                                        remove_scratch),
    };
    return cmocka_run_group_tests(unpacking, NULL, NULL);
}
