#include "cmd/predict/submission.h"

#include <strings.h>

#include "cmd/messages.h"
#include "cmd/predict/digits.h"
#include "core/base/notice.h"
#include "core/report/csv.h"
#include "datasets/tables/table.h"

// A grader will not know the apostrophe that keeps a spreadsheet from running a cell.
static void print_cell(FILE *out, const char *text) {
    if (csv_looks_like_formula(text))
        note("some cells start with =, +, - or @, and get a leading ' so that a spreadsheet keeps them as "
             "text; remove it before you submit the file, or use --json");
    csv_print_text(out, text);
}

bool submission_begin(Submission *submission, const Job *job) {
    const Columns *table = &job->data.dataset.schema.table;
    if (!table->count)
        return refuse("--submission is for a model that was trained on a table");
    const TableSettings *settings = job->data_settings.train.options;
    if (!settings->id)
        return refuse("--submission needs the column that names the rows; add data.id=COLUMN");
    const int number = column_number(settings->id, table->count);
    submission->id = number ? table->columns[number - 1].name : settings->id;
    for (int i = 0; i < table->count; i++)
        if (strcasecmp(table->columns[i].name, settings->id) == 0)
            submission->id = table->columns[i].name;
    submission->label_separator = settings->label_separator;
    messages_skip_repeats();
    return true;
}

// The training table's columns for this output's target.
static Names columns_of(const Submission *submission, const Head *head) {
    const Network *network = &submission->predictor->engine->network;
    const TargetRequests *targets = &network->heads.targets;
    Names columns = network->blueprint.schema->table.targets;
    for (int target = 0; target < head->target; target++)
        columns.names += targets->items[target].names.count;
    columns.count = targets->count > 1 ? targets->items[head->target].names.count : columns.count;
    return columns;
}

// Whether one cell names the class or lists the labels, as it did in the training table.
static bool is_in_words(const Submission *submission, const Head *head) {
    const bool lists_labels = head_type(head)->target == TARGET_LABELS && submission->label_separator &&
                              columns_of(submission, head).count == 1;
    return !submission->of_probabilities && (head->field->dtype == DTYPE_I32 || lists_labels);
}

// Of two classes, the second's probability says all.
static bool has_one_cell(const Submission *submission, const Head *head) {
    return is_in_words(submission, head) || (head->field->dtype == DTYPE_I32 && head_width(head) == 2);
}

void submission_print_header(FILE *out, const Submission *submission) {
    const Heads *heads = &submission->predictor->engine->network.heads;
    print_cell(out, submission->id);
    for (const Head *head = heads->items; head < heads->items + heads->count; head++) {
        const Names own = head->field->codec.names,
                    names = has_one_cell(submission, head) || !own.count ? columns_of(submission, head) : own;
        for (int i = 0; i < names.count; i++) {
            fputc(',', out);
            print_cell(out, names.names[i]);
        }
    }
    fputc('\n', out);
}

static bool print_words(FILE *out, const Submission *submission, const Answer *answer) {
    Pool pool = {0};
    const char *words = answer_is(answer, TARGET_CLASS)
                            ? answer->head->field->codec.names.names[answer_likeliest(answer)]
                            : answer_join_labels(&pool, answer, submission->label_separator);
    if (words)
        print_cell(out, words);
    pool_free(&pool);
    return words != NULL;
}

bool submission_print(FILE *out, const Submission *submission, const Query *query, int sample) {
    if (!query->name && !query->problem)
        return refuse("the table has no column '%.100s', which --submission needs for the rows' names",
                      submission->id);
    print_cell(out, query->name ? query->name : "");
    for (int output = 0; output < answer_count(submission->predictor); output++) {
        const Answer answer = answer_of(submission->predictor, output, sample);
        const int width = head_width(answer.head);
        const bool is_yes_or_no = answer_is(&answer, TARGET_LABELS) && !submission->of_probabilities;
        for (int i = has_one_cell(submission, answer.head) ? width - 1 : 0; i < width; i++) {
            fputc(',', out);
            if (query->problem)
                continue;
            if (!is_in_words(submission, answer.head))
                fputs(!is_yes_or_no                  ? format_float(answer.values[i]).text
                      : answer_has_label(&answer, i) ? "1"
                                                     : "0",
                      out);
            else if (!print_words(out, submission, &answer))
                return false;
        }
    }
    fputc('\n', out);
    return true;
}
