#include "tests/unit/unit.h"

#include <dirent.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/notice.h"
#include "core/base/text_buffer.h"
#include "core/report/confusion.h"
#include "core/report/csv.h"
#include "core/report/history.h"
#include "core/report/page.h"
#include "core/report/rate_report.h"
#include "core/report/run_log.h"
#include "core/report/sweep_report.h"

#define assert_has(text, piece) assert_non_null(strstr(text, piece))
#define assert_lacks(text, piece) assert_null(strstr(text, piece))

static const char markup[] = "<script>&\"", escaped[] = "&#60;script&#62;&#38;&#34;";

typedef struct {
    Pool pool;
    char folder[32];
    FILE *out; // stands for a terminal
    char *printed;
    size_t printed_bytes;
} Scratch;

static int open_scratch(void **state) {
    static Scratch scratch;
    scratch = (Scratch){.folder = "/tmp/trainer-report-XXXXXX"};
    scratch.out = open_memstream(&scratch.printed, &scratch.printed_bytes);
    *state = &scratch;
    return !scratch.out || !mkdtemp(scratch.folder);
}

static const char *path_in(Scratch *scratch, const char *name) {
    return pool_format(&scratch->pool, "%s/%s", scratch->folder, name);
}

static int close_scratch(void **state) {
    Scratch *scratch = *state;
    DIR *listing = opendir(scratch->folder);
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (*entry->d_name != '.')
            remove(path_in(scratch, entry->d_name));
    closedir(listing);
    fclose(scratch->out);
    free(scratch->printed);
    pool_free(&scratch->pool);
    return rmdir(scratch->folder);
}

static const char *printed(Scratch *scratch) {
    fflush(scratch->out);
    return scratch->printed;
}

// Any file that outgrows the limit fails its test.
static const char *read_file(Scratch *scratch, const char *name) {
    int64_t bytes = 0;
    char *text = file_read_all(&scratch->pool, path_in(scratch, name), 400 << 10, &bytes);
    assert_ok(text);
    for (int64_t i = 0; i < bytes; i++)
        text[i] = text[i] ? text[i] : ' ';
    return text;
}

static const char *read_page(Scratch *scratch, const char *name) {
    const char *page = read_file(scratch, name), *body = strstr(page, "<body>");
    assert_true(body && ends_with(page, "</html>\n"));
    assert_lacks(page, "<script");
    assert_lacks(body, "nan");
    assert_lacks(body, "inf");
    return page;
}

// JSON with single quotes.
static json_t *parse(const char *text) {
    char json[1024];
    snprintf(json, sizeof json, "%s", text);
    for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    json_t *value = json_loads(json, 0, NULL);
    assert_non_null(value);
    return value;
}

PRINTF_LIKE(2) static void add(RunLog *log, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_t *fields = parse(text);
    assert_ok(run_log_add(log, fields));
    json_decref(fields);
}

static RunLog *start_run(Scratch *scratch, int step, LogMarks kept) {
    static const char *const columns[] = {"event",    "epoch", "step",       "lr",    "train_loss",
                                          "val_loss", "best",  "background", "device"};
    RunLog *log = run_log_open(
        &(RunLogSetting){.folder = scratch->folder,
                         .config_text = markup,
                         .columns = columns,
                         .column_count = COUNT_OF(columns),
                         .metrics = parse("[{'name': 'loss', 'title': 'loss', 'is_drawn': true}, {'name': "
                                          "'score', 'title': 'score', 'leads_validation': true}]"),
                         .kept = kept});
    assert_ok(log);
    add(log, "{'event': 'start', 'name': '<script>', 'device': 'cpu', 'step': %d, 'steps': 30}", step);
    return log;
}

static void add_epoch(RunLog *log, int step, double loss) {
    add(log, "{'event': 'epoch', 'step': %d, 'lr': 0.1, 'train_loss': %g, 'val_loss': %g, 'best': %s}", step,
        loss, loss, step == 10 ? "true" : "false");
}

static void add_confusion(Scratch *scratch, RunLog *log, int classes, int step) {
    const char **names = POOL_NEW(&scratch->pool, const char *, classes);
    int64_t *counts = POOL_NEW(&scratch->pool, int64_t, classes * classes);
    for (int i = 0; i < classes; i++)
        names[i] = i ? pool_format(&scratch->pool, "class%d", i) : markup;
    for (int i = 0; i < classes * classes; i++)
        counts[i] = i == classes ? 777 : 1 + i % 7; // class 1 is most often taken for class 0
    TextBuffer buffer;
    assert_ok(text_buffer_open(&buffer, &scratch->pool));
    confusion_write(buffer.stream,
                    &(Confusion){names, classes, counts, format_short("validation at step %d", step).text});
    assert_ok(text_buffer_close(&buffer) && run_log_best(log, buffer.text, step));
    memset(buffer.text, 0, buffer.bytes);
}

static LogMarks end_run(RunLog *log, int step, const char *reason) {
    LogMarks marks = {0};
    assert_ok(run_log_sync(log, &marks));
    add(log,
        "{'event': 'done', 'step': %d, 'reason': '%s', 'time': {'compute': 3, 'saving': 1}, 'advice': '%s'}",
        step, reason, "<script>");
    run_log_close(log);
    return marks;
}

static void csv_cells_stay_text(void **state) {
    static const char *const cells[] = {"plain", "",   "a,b", "say \"hi\"", "two\nlines", "=1+1", "-1",
                                        "+1.5",  "-x", "@a",  "\tb",        "\rc",        "=a,b", "-1-1"};
    Scratch *scratch = *state;
    for (int i = 0; i < COUNT_OF(cells); i++) {
        csv_print_text(scratch->out, cells[i]);
        fputc('|', scratch->out);
    }
    assert_string_equal(printed(scratch), "plain||\"a,b\"|\"say \"\"hi\"\"\"|\"two\nlines\"|'=1+1|-1|"
                                          "+1.5|'-x|'@a|'\tb|\"'\rc\"|\"'=a,b\"|'-1-1|");
}

static void long_names_are_cut_between_characters(void **state) {
    Scratch *scratch = *state;
    page_short_text(scratch->out, "<é>", 3);
    page_short_text(scratch->out, "éééé", 3);
    assert_string_equal(printed(scratch), "&#60;é&#62;éé&hellip;");
}

static void any_two_values_get_an_axis_with_distinct_labels(void **state) {
    (void)state;
    static const double values[] = {-DBL_MAX,  -3,     0,  5e-324, 1e-30, 0.5,     1,
                                    1 + 1e-12, 1.0001, 12, 3e4,    1e30,  DBL_MAX, NAN};
    for (Scale scale = SCALE_LINEAR; scale <= SCALE_AUTO; scale++)
        for (int pair = 0; pair < COUNT_OF(values) * COUNT_OF(values); pair++) {
            Extent extent = {0};
            double a = values[pair / COUNT_OF(values)], b = values[pair % COUNT_OF(values)];
            extent_add(&extent, a);
            extent_add(&extent, b);
            Axis axis = axis_fit(extent, scale);
            assert_true(axis_place(&axis, a) >= 0 && axis_place(&axis, a) <= 1);
            assert_true(!(a < b) || axis_place(&axis, a) <= axis_place(&axis, b));
            assert_in_range(axis.tick_count, scale == SCALE_WHOLE ? 1 : 2, MOST_TICKS - 1);
            for (int i = 1; i < axis.tick_count; i++)
                assert_string_not_equal(axis_label(&axis, axis.ticks[i - 1]).text,
                                        axis_label(&axis, axis.ticks[i]).text);
        }
}

static void a_thinned_curve_keeps_its_shape_and_its_spikes(void **state) {
    enum { VALUES = 1000000, SPIKE = 654321 };
    Curve *curve = POOL_NEW(&((Scratch *)*state)->pool, Curve, 1);
    for (int i = 0; i < VALUES; i++)
        curve_add(curve, i, i == SPIKE ? -1 : i % 1000 == 999 ? NAN : 2.0 * i);
    assert_in_range(curve->count, CURVE_POINTS / 2, CURVE_POINTS);
    int spikes = 0;
    for (const Point *point = curve->points; point < curve->points + curve->count; point++) {
        spikes += point->low == -1;
        assert_true(point->low == -1 || fabs(point->y - 2 * point->x) < 1e-3);
    }
    assert_int_equal(spikes, 1);
    assert_true(curve->points[0].low == 0 && curve->points[curve->count - 1].high == 2.0 * (VALUES - 2));
}

static void confusion_pages_are_bounded_and_name_the_worst(void **state) {
    static const int sizes[] = {2, 10, 20, 128, 1000};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        RunLog *log = start_run(*state, 0, (LogMarks){0});
        add_confusion(*state, log, sizes[i], 10);
        end_run(log, 10, "completed");
        const char *page = read_page(*state, "report.html");
        char worst[200];
        snprintf(worst, sizeof worst,
                 "</tr>\n<tr><td class=\"words\">class1</td><td class=\"words\">%s</td><td>777<", escaped);
        assert_has(page, sizes[i] > 2 ? worst : ">777</td>");
        assert_true((strstr(page, "Confusion matrix") != NULL) == (sizes[i] < 1000));
    }
}

static void the_page_reloads_only_while_the_run_goes(void **state) {
    RunLog *log = start_run(*state, 0, (LogMarks){0});
    assert_has(read_page(*state, "report.html"), "\"refresh\"");
    add_epoch(log, 10, 1e300);
    add_epoch(log, 20, 0);
    add(log, "{'event': 'epoch', 'step': 30, 'train_loss': null, 'val_loss': null}");
    fail("the disk is full");
    run_log_close(log);
    assert_string_equal(error_last()->message, "the disk is full");
    assert_lacks(read_page(*state, "report.html"), "\"refresh\"");
    assert_has(read_page(*state, "report.html"), ">failed<");
}

static void a_resume_keeps_what_came_before_its_checkpoint(void **state) {
    RunLog *log = start_run(*state, 0, (LogMarks){0});
    add_confusion(*state, log, 3, 10);
    add_epoch(log, 10, 0.25);
    add(log, "{'event': 'validation', 'step': 5, 'val_loss': 0.125, 'background': true, 'device': 'cpu'}");
    LogMarks marks = end_run(log, 10, "paused");
    assert_has(read_file(*state, "events.out.tfevents.trainer"), "background/val_loss");

    log = start_run(*state, 10, marks);
    add(log, "{'event': 'progress', 'step': 15, 'train_loss': 0.75}");
    end_run(log, 15, "paused");
    const char *page = read_page(*state, "report.html");
    assert_has(page, "best, at step 10");
    assert_has(page, "background sample");
    assert_has(page, "validation at step 10");

    log = start_run(*state, 10, marks);
    add_confusion(*state, log, 3, 20);
    add_epoch(log, 20, 0.5);
    end_run(log, 20, "paused");
    assert_has(read_page(*state, "report.html"), "validation at step 20");
    end_run(start_run(*state, 10, marks), 10, "paused");
    assert_lacks(read_page(*state, "report.html"), "at step 20");
    assert_string_equal(strchr(read_file(*state, "metrics.csv"), '\n'),
                        "\nepoch,,10,0.1,0.25,0.25,1,,\nvalidation,,5,,,0.125,,1,cpu\n");
}

static void a_finished_run_keeps_its_page(void **state) {
    RunLog *log = start_run(*state, 0, (LogMarks){0});
    add_epoch(log, 10, 0.25);
    LogMarks marks = end_run(log, 10, "early_stop");
    const char *before = read_page(*state, "report.html");
    assert_has(before, "3.0s (75%)");
    log = start_run(*state, 10, marks);
    add(log, "{'event': 'done', 'step': 10, 'reason': 'early_stop'}");
    run_log_close(log);
    assert_string_equal(read_page(*state, "report.html"), before);
}

static void an_older_table_goes_on_with_its_own_columns(void **state) {
    static const char older[] = "event,epoch,step\nepoch,1,5\nnonsense\nepoch,x,,,,,,,,,,,,,,,,,,\n";
    assert_ok(file_replace(path_in(*state, "metrics.csv"), older));
    RunLog *log = start_run(*state, 5, (LogMarks){sizeof older - 1});
    add_epoch(log, 10, 0.25);
    end_run(log, 10, "completed");
    assert_string_equal(read_file(*state, "metrics.csv") + strlen(older), "epoch,,10\n");
}

static int notes;

static void count_note(const char *text) {
    notes += strstr(text, "report.html") != NULL;
}

static void a_page_that_cannot_be_written_is_one_note(void **state) {
    assert_int_equal(mkdir(path_in(*state, "report.html"), 0777), 0);
    notice_listen((Listener){count_note});
    RunLog *log = start_run(*state, 0, (LogMarks){0});
    add_epoch(log, 10, 0.25);
    fail("training diverged");
    end_run(log, 10, "diverged");
    notice_listen((Listener){0});
    assert_int_equal(notes, 1);
    assert_string_equal(error_last()->message, "training diverged");
    assert_int_not_equal(access(path_in(*state, "report.html.partial"), F_OK), 0);
}

static void a_sweep_says_the_same_in_each_form(void **state) {
    Scratch *scratch = *state;
    json_t
        *planned = json_array(),
        *trials = parse(
            "[{'settings': {'device': 'auto', 'x': [1, 2]}, 'status': 'failed', 'message': '=<script>\\nno'},"
            " {'settings': {'device': 'cpu', 'x': 'é'}, 'status': 'ok', 'device': 'cpu', 'samples_per_s': "
            "1500.5,"
            "  'epoch_seconds': 0.25, 'memory_bytes': 2048, 'seconds': 2.5, 'val_loss': null, 'val_rmse': "
            "0.5, 'metrics': [{'name': 'rmse', 'is_drawn': true, 'leads_validation': true}]}]");
    for (size_t i = 0; i < 2; i++)
        json_array_append(planned, json_object_get(json_array_get(trials, i), "settings"));
    for (size_t i = 0; i < 2; i++)
        sweep_print_row(scratch->out, planned, json_array_get(trials, i), i == 0, true);
    assert_string_equal(
        printed(scratch),
        "device  x        samples/s      epoch     memory       time   val loss      score\n"
        "auto    [1, 2]           -          -          -          -          -          -  failed: "
        "=<script> no\n"
        "cpu     é            1,501      250ms     2.0 KB       2.5s          -     0.5000\n");
    assert_ok(sweep_write(&(SweepResults){scratch->folder, markup, trials, .advice = markup}));
    assert_string_equal(
        read_file(scratch, "sweep.csv"),
        "device,x,status,used_device,samples_per_s,epoch_seconds,memory_bytes,seconds,val_loss,"
        "val_rmse,message\n"
        "auto,\"[1, 2]\",failed,,,,,,,,\"'=<script>\nno\"\n"
        "cpu,é,ok,cpu,1500.5,0.25,2048,2.5,,0.5,\n");
    assert_has(read_page(scratch, "sweep.html"), "<td class=\"top\">1,501</td>");
    assert_false(sweep_write(&(SweepResults){path_in(scratch, "missing"), "", trials}));
    json_decref(planned);
    json_decref(trials);
}

static void a_sweep_over_numbers_has_lines_until_colours_run_out(void **state) {
    Scratch *scratch = *state;
    json_t *trials = json_array();
    for (int line = 0; line <= CHART_COLOURS; line++) {
        for (int size = 1; size <= 100; size *= 10)
            json_array_append_new(trials,
                                  json_pack("{s:{s:i, s:s}, s:s, s:i}", "settings", "batch_size", size,
                                            "name", pool_format(&scratch->pool, "%s%d", markup, line),
                                            "status", "ok", "samples_per_s", size + line));
        assert_ok(sweep_write(&(SweepResults){scratch->folder, "net", trials}));
        assert_has(read_page(scratch, "sweep.html"),
                   line < CHART_COLOURS ? ">batch_size</text>" : "class=\"bars\"");
    }
    json_decref(trials);
}

static void rate_plots_fit_the_terminal_whatever_the_losses(void **state) {
    static const char *const searches[] = {
        "{'rates': [1e-7, 1e-3, 0.1, 1, 10], 'losses': [2, 1, 0.5, 1e300, null], 'suggested_lr': 1e-3}",
        "{'rates': [1e-7, 10], 'losses': [1.23456e-200, 1.23466e-200], 'suggested_lr': 10}",
        "{'rates': [1e-7, 10], 'losses': [1, 1], 'suggested_lr': 1e-8, 'diverged': true}",
        "{'rates': [1], 'losses': [0], 'suggested_lr': null}",
        "{'rates': [1], 'losses': [null]}",
        "{'rates': [], 'losses': []}"};
    Scratch *scratch = *state;
    for (int i = 0; i < COUNT_OF(searches); i++) {
        json_t *fields = parse(searches[i]);
        rate_plot_print(scratch->out, fields);
        assert_ok(rate_page_write(path_in(scratch, "rates.html"), markup, fields));
        assert_true((strstr(read_page(scratch, "rates.html"), ">suggested ") != NULL) == (i < 3));
        json_decref(fields);
    }
    const char *text = printed(scratch);
    for (const char *line = text; *line; line += strcspn(line, "\n") + 1)
        assert_in_range(strcspn(line, "\n"), 0, 80);
    assert_has(text, "suggested 0.001 ^");
    assert_has(text, "1.5 +"); // the exploded loss does not set the scale
}

int test_report(void) {
#define WITH_SCRATCH(test) cmocka_unit_test_setup_teardown(test, open_scratch, close_scratch)
    const struct CMUnitTest report[] = {
        WITH_SCRATCH(csv_cells_stay_text),
        WITH_SCRATCH(long_names_are_cut_between_characters),
        cmocka_unit_test(any_two_values_get_an_axis_with_distinct_labels),
        WITH_SCRATCH(a_thinned_curve_keeps_its_shape_and_its_spikes),
        WITH_SCRATCH(confusion_pages_are_bounded_and_name_the_worst),
        WITH_SCRATCH(the_page_reloads_only_while_the_run_goes),
        WITH_SCRATCH(a_resume_keeps_what_came_before_its_checkpoint),
        WITH_SCRATCH(a_finished_run_keeps_its_page),
        WITH_SCRATCH(an_older_table_goes_on_with_its_own_columns),
        WITH_SCRATCH(a_page_that_cannot_be_written_is_one_note),
        WITH_SCRATCH(a_sweep_says_the_same_in_each_form),
        WITH_SCRATCH(a_sweep_over_numbers_has_lines_until_colours_run_out),
        WITH_SCRATCH(rate_plots_fit_the_terminal_whatever_the_losses),
    };
    return cmocka_run_group_tests(report, NULL, NULL);
}
