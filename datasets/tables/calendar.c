#include "datasets/tables/calendar.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "datasets/tables/cells.h"
#include "datasets/tables/dates.h"
#include "datasets/tables/kinds.h"

enum { DAY = 24 * 3600, MOST_SERIES = 10000 };

static const char *const time_names[] = {"date",       "time",   "timestamp", "date?time", "datetime",
                                         "time [[(]*", "time_s", "time_ms",   "time_idx",  "open?time",
                                         "ts",         "unix*",  "time*step", NULL};

static bool is_date(const char *text) {
    return date_read(text, &(Date){0});
}

static bool is_compact_date(const char *text) {
    return date_read_compact(text, &(Date){0});
}

// NaN for what is no time of day.
static double seconds_of_day(const char *text) {
    double seconds = NAN;
    return strchr(text, ':') && clock_read(text, &seconds, &(int){0}) ? seconds : NAN;
}

static bool is_clock(const char *text) {
    return !isnan(seconds_of_day(text));
}

static bool looks_like_date(const char *text) {
    return fnmatch("*[0-9]*[-/.: ]*[0-9]*", text, 0) == 0 && !cell_is_number(text);
}

static bool is_whole_day(const char *text) {
    Date date;
    return (date_read(text, &date) || date_read_compact(text, &date)) &&
           fmod(fmax(date.day_first, date.month_first), DAY) == 0;
}

// Of the first rows' cells that are not missing. A few slips are left for their own rows to report.
static bool all_are(const Table *table, const Dialect *dialect, const TableColumn *column,
                    bool (*is)(const char *text)) {
    int count = 0, slips = 0;
    for (const SampleRow *row = dialect->rows;
         row < dialect->rows + dialect->row_count && 50 * slips <= dialect->row_count; row++) {
        const char *text = row->count == table->width ? row->cells[column - table->columns].text : "";
        if (!table_is_missing(table, column, text) &&
            !(table->header && strcmp(text, table->header[column - table->columns]) == 0)) {
            const bool fits = is(text);
            count += fits;
            slips += !fits;
        }
    }
    return count > 0 && 50 * slips <= count + slips;
}

// From each of the first rows to the next.
static Steps steps_of(const Table *table, const Dialect *dialect, const TableColumn *column) {
    Steps steps = {0};
    Numeral before = {NAN}, own;
    for (const SampleRow *row = dialect->rows; row < dialect->rows + dialect->row_count; row++)
        if (row->count == table->width && numeral_read(row->cells[column - table->columns].text, &own)) {
            steps_add(&steps, own.value - before.value);
            before = own;
        }
    return steps;
}

// Numbers are times only if they keep one direction, except where they start again.
static bool keep_direction(Steps steps) {
    return 5 * min64(steps.rises, steps.falls) < max64(steps.rises, steps.falls);
}

static bool never_turn(Steps steps) {
    return !steps.repeats && !(steps.rises && steps.falls);
}

// A year that stays for some rows is of use only where it shows that the newest come first.
static bool are_row_counts(Steps steps) {
    return keep_direction(steps) && (5 * steps.repeats < steps.rises || steps.falls > steps.rises);
}

static bool is_named(const TableColumn *column, const char *const *patterns) {
    return !column->target && name_matches(column->name, patterns, FNM_CASEFOLD);
}

// Plain numbers must be known to be times.
static bool take_time(Table *table, const Dialect *dialect, TableColumn *column, bool takes_numbers) {
    Calendar *calendar = &table->calendar;
    calendar->kind = all_are(table, dialect, column, is_date)           ? TIME_DATE
                     : !takes_numbers                                   ? TIME_NONE
                     : all_are(table, dialect, column, is_compact_date) ? TIME_COMPACT_DATE
                     : all_are(table, dialect, column, cell_is_number)  ? TIME_NUMBER
                                                                        : TIME_NONE;
    calendar->time = calendar->kind ? column : NULL;
    return calendar->time != NULL;
}

// Each needs the one before it.
static void find_parts(Table *table, const Dialect *dialect, int first) {
    static const char *const names[CALENDAR_PARTS][3] = {
        {"year"}, {"month"}, {"day"}, {"hour", "hr"}, {"minute"}};
    Calendar *calendar = &table->calendar;
    for (int part = first; part < CALENDAR_PARTS && (part == first || calendar->parts[part - 1]); part++)
        for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
            if (is_named(column, names[part]) && all_are(table, dialect, column, cell_is_number))
                calendar->parts[part] = column;
}

static bool take_parts(Table *table, const Dialect *dialect) {
    Calendar *calendar = &table->calendar;
    find_parts(table, dialect, YEAR);
    calendar->kind = calendar->parts[MONTH] ? TIME_PARTS : TIME_NONE;
    calendar->time = calendar->kind ? calendar->parts[YEAR] : NULL;
    return calendar->time != NULL;
}

static bool take_dates(Table *table, const Dialect *dialect, const char *const *names) {
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (is_named(column, names) && take_time(table, dialect, column, false))
            return true;
    return false;
}

static bool take_numbers(Table *table, const Dialect *dialect, const char *const *names,
                         bool (*suit)(Steps steps)) {
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (is_named(column, names) && suit(steps_of(table, dialect, column)) &&
            take_time(table, dialect, column, true))
            return true;
    return false;
}

static bool guess_time(Table *table, const Dialect *dialect) {
    static const char *const counters[] = {"step", "cycle", "year", NULL}, *const any[] = {"*", NULL};
    TableColumn *id = table->id_column;
    return (id && take_time(table, dialect, id, all_are(table, dialect, id, is_compact_date))) ||
           take_dates(table, dialect, time_names) || take_dates(table, dialect, any) ||
           take_numbers(table, dialect, time_names, never_turn) || take_parts(table, dialect) ||
           take_numbers(table, dialect, time_names, keep_direction) ||
           take_numbers(table, dialect, counters, are_row_counts) ||
           (id && take_time(table, dialect, id, are_row_counts(steps_of(table, dialect, id))));
}

// Whether a row has the same cell as the one before it.
static bool ever_repeats(const Table *table, const Dialect *dialect, const TableColumn *column) {
    const ptrdiff_t place = column - table->columns;
    for (const SampleRow *row = dialect->rows + 1; row < dialect->rows + dialect->row_count; row++)
        if (row->count == table->width && row[-1].count == table->width &&
            strcmp(row->cells[place].text, row[-1].cells[place].text) == 0)
            return true;
    return false;
}

static void find_time_of_day(Table *table, const Dialect *dialect) {
    Calendar *calendar = &table->calendar;
    memset((void *)calendar->parts, 0, sizeof calendar->parts);
    if (!all_are(table, dialect, calendar->time, is_whole_day) ||
        !ever_repeats(table, dialect, calendar->time))
        return;
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (is_named(column, (const char *[]){"time", "hour", NULL}) &&
            all_are(table, dialect, column, is_clock))
            calendar->clock = column;
    if (!calendar->clock)
        find_parts(table, dialect, HOUR);
}

static bool note_unread_dates(const Table *table, const Dialect *dialect) {
    for (const TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (is_named(column, (const char *[]){"date*", "timestamp", NULL}) &&
            all_are(table, dialect, column, looks_like_date))
            return notes_add(
                table->how.origin.notes,
                "%s: the dates of '%.100s' have an unknown form, so the rows must come oldest first "
                "and without gaps; write them as 2024-01-31, or set data.time=none",
                table->path, column->name);
    return true;
}

bool calendar_find_times(Table *table, const Dialect *dialect, TableColumn *named) {
    Calendar *calendar = &table->calendar;
    if (named && !take_time(table, dialect, named, true)) { // the first cell that is no date will be refused
        calendar->kind = TIME_DATE;
        calendar->time = named;
    }
    calendar->is_wanted = true;
    const bool has_time = named || guess_time(table, dialect);
    const TableColumn *id = table->id_column;
    calendar->watches_id = id && table->how.requests && !table->group_count && id != calendar->time &&
                           calendar->kind != TIME_PARTS && !all_are(table, dialect, id, is_clock);
    if (!has_time)
        return note_unread_dates(table, dialect);
    calendar->time->has_dates |= calendar->kind == TIME_DATE;
    if (calendar->kind <= TIME_COMPACT_DATE)
        find_time_of_day(table, dialect);
    return true;
}

static bool reads_dates(const Table *table, const TableColumn *column) {
    return column->role == COLUMN_DATE ||
           (column == table->calendar.time && table->calendar.kind == TIME_DATE);
}

static DateOrder order_shown(const char *text) {
    Date date;
    return date_read(text, &date) ? date_shown_order(&date) : DATES_UNSETTLED;
}

// A table of months has the first of each, whichever comes first.
static DateOrder order_of_months(const Dialect *dialect, int column, int width) {
    bool is_first[2] = {true, true};
    int years = 0;
    for (const SampleRow *row = dialect->rows; row < dialect->rows + dialect->row_count; row++) {
        Date date;
        if (row->count != width || !date_read(row->cells[column].text, &date))
            continue;
        struct tm day;
        gmtime_r(&(time_t){(time_t)date.day_first}, &day);
        is_first[0] &= day.tm_mday == 1;
        is_first[1] &= day.tm_mon == 0;
        years |= 1 << (day.tm_year & 7);
    }
    return is_first[0] == is_first[1] || __builtin_popcount((unsigned)years) < 2 ? DATES_UNSETTLED
           : is_first[0]                                                         ? DATES_DAY_FIRST
                                                                                 : DATES_MONTH_FIRST;
}

void calendar_study(Table *table, const Dialect *dialect) {
    for (int i = 0; i < table->width; i++) {
        TableColumn *column = &table->columns[i];
        DateOrder order = table->settings->date_order;
        bool is_ambiguous = false;
        if (!reads_dates(table, column))
            continue;
        for (const SampleRow *row = dialect->rows; !order && row < dialect->rows + dialect->row_count;
             row++) {
            Date date;
            if (row->count == table->width && date_read(row->cells[i].text, &date)) {
                order = date_shown_order(&date);
                is_ambiguous |= date.has_two_orders;
            }
        }
        order = order ? order : column->date_order; // the training table's
        column->date_order = order || !is_ambiguous ? order : order_of_months(dialect, i, table->width);
        column->has_open_order = !column->date_order && is_ambiguous;
    }
}

bool calendar_is_unsettled(const Table *table) {
    for (int i = 0; i < table->width; i++)
        if (table->columns[i].has_open_order && !table->columns[i].date_order)
            return true;
    return false;
}

void calendar_look(Table *table) {
    for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
        if (column->has_open_order && !column->date_order)
            column->date_order = order_shown(table_cell(table, column)->text);
}

// `*seconds` is NaN for a missing one.
static RowStatus read_date(const Table *table, const TableColumn *column, double *seconds, int *zone) {
    const char *text = table_cell(table, column)->text;
    const char *advice = column->role == COLUMN_DATE
                             ? "list it in data.missing, or list the column in data.ignore"
                             : "or set data.time=none";
    Date date;
    *seconds = NAN;
    if (table_is_missing(table, column, text))
        return ROW_READ;
    if (!date_read(text, &date))
        return refuse_cell(table, column, ROW_BAD, "'%.100s' is not a date; correct it, %s", text, advice);
    if (!column->date_order && date_is_ambiguous(&date))
        return refuse_cell(
            table, column, ROW_FAILED,
            "'%.100s' could have its day or its month first; set data.date_order to day_first or month_first",
            text);
    const DateOrder order = column->date_order ? column->date_order : date_shown_order(&date);
    *seconds = order == DATES_MONTH_FIRST ? date.month_first : date.day_first;
    *zone = date.zone;
    return isnan(*seconds)
               ? refuse_cell(table, column, ROW_BAD,
                             "'%.100s' does not have its %s first, as the column's other dates do", text,
                             order == DATES_DAY_FIRST ? "day" : "month")
               : ROW_READ;
}

RowStatus calendar_read_features(Table *table, TableColumn *column, float features[DATE_FEATURES]) {
    double seconds = NAN;
    const RowStatus status = read_date(table, column, &seconds, &(int){0});
    date_features(seconds, features);
    column->present += !isnan(seconds);
    return status;
}

static double number_in(const Table *table, const TableColumn *column, double otherwise) {
    Numeral numeral;
    return !column                                                   ? otherwise
           : numeral_read(table_cell(table, column)->text, &numeral) ? numeral.value
                                                                     : NAN;
}

static double time_of_parts(const Table *table) {
    double parts[CALENDAR_PARTS];
    for (int part = 0; part < CALENDAR_PARTS; part++) {
        parts[part] = number_in(table, table->calendar.parts[part], part == DAY_OF_MONTH);
        if (!(fabs(parts[part]) < 1e4))
            return NAN;
    }
    return (double)seconds_since_1970(&(struct tm){.tm_year = (int)parts[YEAR] - 1900,
                                                   .tm_mon = (int)parts[MONTH] - 1,
                                                   .tm_mday = (int)parts[DAY_OF_MONTH],
                                                   .tm_hour = (int)parts[HOUR],
                                                   .tm_min = (int)parts[MINUTE]});
}

static RowStatus read_time(const Table *table, double *time) {
    const Calendar *calendar = &table->calendar;
    Date date = {0};
    RowStatus status = ROW_READ;
    if (calendar->kind == TIME_DATE)
        status = read_date(table, calendar->time, time, &date.zone);
    else if (calendar->kind == TIME_COMPACT_DATE)
        *time = date_read_compact(table_cell(table, calendar->time)->text, &date) ? date.day_first : NAN;
    else
        *time = calendar->kind == TIME_PARTS ? time_of_parts(table) : number_in(table, calendar->time, 0);
    if (calendar->clock)
        *time += seconds_of_day(table_cell(table, calendar->clock)->text);
    else if (calendar->kind == TIME_DATE || calendar->kind == TIME_COMPACT_DATE)
        *time += 3600 * number_in(table, calendar->parts[HOUR], 0) +
                 60 * number_in(table, calendar->parts[MINUTE], 0);
    *time -= date.zone;
    return status;
}

static bool number_group(Table *table, uint64_t key, int32_t *group) {
    *group = dictionary_intern(table->pool, &table->calendar.group_numbers, (const char *)&key, sizeof key);
    return *group >= 0;
}

static bool count_id(Table *table, Key id) {
    Dictionary *ids = &table->calendar.ids;
    return ids->count == MOST_SERIES || dictionary_intern(table->pool, ids, id.bytes, id.length) >= 0;
}

bool calendar_note_ids(const Table *table, int64_t rows) {
    const int64_t count = table->calendar.ids.count;
    return count < 2 || count == MOST_SERIES || 4 * count > rows ||
           notes_add(
               table->how.origin.notes,
               "%s: the id '%.100s' has only %s values. If they are several series, windows will mix them "
               "unless data.group names it; data.time=none takes the rows as they are",
               table->path, table->id_column->name, format_count(count).text);
}

RowStatus calendar_read_time(const Table *table, RowTime *time) {
    *time = (RowTime){.is_read = table->rows.count == table->width};
    if (!time->is_read)
        return ROW_READ;
    time->group = table_hash_group(table);
    const RowStatus status = read_time(table, &time->time);
    time->is_usable = status == ROW_READ && isfinite(time->time);
    return status;
}

bool calendar_place_row(Table *table, const RowTime *time, Key id, Moment *moment) {
    moment->is_usable = time->is_usable;
    moment->time = time->is_usable ? time->time : moment->time;
    return !time->is_read || (number_group(table, time->group, &moment->group) &&
                              (!table->calendar.watches_id || count_id(table, id)));
}

RowStatus calendar_read_moment(Table *table, Moment *moment) {
    RowTime time;
    const RowStatus status = calendar_read_time(table, &time);
    const Key id =
        time.is_read && table->id_column ? cell_key(table_cell(table, table->id_column)) : (Key){0};
    return calendar_place_row(table, &time, id, moment) ? status : ROW_FAILED;
}

double calendar_guess_date(const Table *table) {
    for (const TableColumn *column = table->columns; column < table->columns + table->width; column++) {
        Date date;
        if ((column == table->id_column || is_named(column, time_names)) &&
            date_read(table_cell(table, column)->text, &date) &&
            (column->date_order || !date_is_ambiguous(&date)))
            return (column->date_order == DATES_MONTH_FIRST ? date.month_first : date.day_first) - date.zone;
    }
    return NAN;
}

TimelineBuilder calendar_timeline(const Table *table) {
    const Calendar *calendar = &table->calendar;
    return (TimelineBuilder){.path = table->path,
                             .time_name = calendar->time ? calendar->time->name : NULL,
                             .has_dates = calendar->kind != TIME_NUMBER,
                             .has_groups = table->group_count > 0};
}
