#include "datasets/tables/calendar.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "datasets/tables/cells.h"
#include "datasets/tables/dates.h"

static bool is_date(const char *text) {
    return date_read(text, &(Date){0});
}

static bool is_compact_date(const char *text) {
    return date_read_compact(text, &(Date){0});
}

static bool is_clock(const char *text) {
    Quantity quantity;
    return quantity_read(text, &quantity) && strcmp(quantity.unit, CLOCK_UNIT) == 0;
}

// Of the first rows' cells that are not missing, of which there must be some.
static bool all_are(const Table *table, const Dialect *dialect, const TableColumn *column,
                    bool (*is)(const char *text)) {
    int count = 0;
    for (const SampleRow *row = dialect->rows; row < dialect->rows + dialect->row_count; row++) {
        const char *text = row->count == table->width ? row->cells[column - table->columns].text : "";
        if (table_is_missing(table, column, text) ||
            (table->header && strcmp(text, table->header[column - table->columns]) == 0))
            continue;
        if (!is(text))
            return false;
        count++;
    }
    return count > 0;
}

// Numbers that name rows are times only if they keep one direction.
static bool keeps_direction(const Table *table, const Dialect *dialect, const TableColumn *column) {
    int rises = 0, falls = 0;
    Numeral before = {NAN}, own;
    for (const SampleRow *row = dialect->rows; row < dialect->rows + dialect->row_count; row++)
        if (row->count == table->width && numeral_read(row->cells[column - table->columns].text, &own)) {
            rises += own.value >= before.value;
            falls += own.value <= before.value;
            before = own;
        }
    return !rises || !falls;
}

static bool is_named(const TableColumn *column, const char *const *names) {
    for (; *names; names++)
        if (strcasecmp(column->name, *names) == 0)
            return true;
    return false;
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

static bool take_parts(Table *table, const Dialect *dialect) {
    static const char *const names[CALENDAR_PARTS][2] = {{"year"}, {"month"}, {"day"}, {"hour"}, {"minute"}};
    Calendar *calendar = &table->calendar;
    for (int part = 0; part < CALENDAR_PARTS && (!part || calendar->parts[part - 1]); part++)
        for (TableColumn *column = table->columns; column < table->columns + table->width; column++)
            if (is_named(column, names[part]) && all_are(table, dialect, column, cell_is_number))
                calendar->parts[part] = column;
    calendar->kind = calendar->parts[MONTH] ? TIME_PARTS : TIME_NONE;
    calendar->time = calendar->kind ? calendar->parts[YEAR] : NULL;
    return calendar->time != NULL;
}

static bool guess_time(Table *table, const Dialect *dialect) {
    static const char *const names[] = {"date", "time", "timestamp", "datetime", NULL};
    TableColumn *id = table->id_column, *end = table->columns + table->width;
    if (id && take_time(table, dialect, id, all_are(table, dialect, id, is_compact_date)))
        return true;
    for (TableColumn *column = table->columns; column < end; column++)
        if (!column->target && take_time(table, dialect, column,
                                         is_named(column, names) && keeps_direction(table, dialect, column)))
            return true;
    return take_parts(table, dialect) ||
           (id && take_time(table, dialect, id, keeps_direction(table, dialect, id)));
}

void calendar_find_times(Table *table, const Dialect *dialect, TableColumn *named) {
    Calendar *calendar = &table->calendar;
    if (named && !take_time(table, dialect, named, true)) { // the first cell that is no date will be refused
        calendar->kind = TIME_DATE;
        calendar->time = named;
    }
    if (!named && !guess_time(table, dialect))
        return;
    calendar->time->has_dates |= calendar->kind == TIME_DATE;
    for (TableColumn *column = table->columns;
         calendar->kind <= TIME_COMPACT_DATE && column < table->columns + table->width; column++)
        if (strcasecmp(column->name, "time") == 0 && all_are(table, dialect, column, is_clock))
            calendar->clock = column;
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
    return (double)timegm(&(struct tm){.tm_year = (int)parts[YEAR] - 1900,
                                       .tm_mon = (int)parts[MONTH] - 1,
                                       .tm_mday = (int)parts[DAY_OF_MONTH],
                                       .tm_hour = (int)parts[HOUR],
                                       .tm_min = (int)parts[MINUTE]});
}

static RowStatus read_time(const Table *table, double *time) {
    const Calendar *calendar = &table->calendar;
    Date date = {0};
    Quantity clock = {0};
    RowStatus status = ROW_READ;
    if (calendar->kind == TIME_DATE)
        status = read_date(table, calendar->time, time, &date.zone);
    else if (calendar->kind == TIME_COMPACT_DATE)
        *time = date_read_compact(table_cell(table, calendar->time)->text, &date) ? date.day_first : NAN;
    else
        *time = calendar->kind == TIME_PARTS ? time_of_parts(table) : number_in(table, calendar->time, 0);
    if (calendar->clock)
        *time += quantity_read(table_cell(table, calendar->clock)->text, &clock)
                     ? round(3600 * clock.numeral.value)
                     : NAN;
    *time -= date.zone;
    return status;
}

static bool read_group(Table *table, int32_t *group) {
    Calendar *calendar = &table->calendar;
    uint64_t key = 0;
    for (int i = 0; i < calendar->group_count; i++)
        key = 3 * key + hash_of(table_cell(table, calendar->groups[i])->text,
                                (size_t)table_cell(table, calendar->groups[i])->length);
    const int found = dictionary_find(&calendar->group_numbers, (const char *)&key, sizeof key);
    *group = found < 0 ? calendar->group_numbers.count : found;
    return found >= 0 ||
           dictionary_add(table->pool, &calendar->group_numbers, (const char *)&key, sizeof key);
}

RowStatus calendar_read_moment(Table *table, Moment *moment) {
    double time = NAN;
    moment->is_usable = false;
    if (table->rows.count != table->width)
        return ROW_READ;
    if (!read_group(table, &moment->group))
        return ROW_FAILED;
    const RowStatus status = read_time(table, &time);
    moment->is_usable = status == ROW_READ && isfinite(time);
    moment->time = moment->is_usable ? time : moment->time;
    return status;
}

TimelineBuilder calendar_timeline(const Table *table) {
    const Calendar *calendar = &table->calendar;
    return (TimelineBuilder){.path = table->path,
                             .time_name = calendar->time ? calendar->time->name : NULL,
                             .has_dates = calendar->kind != TIME_NUMBER,
                             .has_groups = calendar->group_count > 0};
}
