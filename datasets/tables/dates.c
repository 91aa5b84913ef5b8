#include "datasets/tables/dates.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DAY = 24 * 3600 };

static int64_t divide_down(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

// January is month 0. Years start in March here, which puts a leap day last, and every five months then have
// 153 days.
static int64_t days_since_1970(int year, int month, int day) {
    enum { DAYS_TO_1970 = 719468 };
    const int64_t months = 12 * (int64_t)year + month - 2, years = divide_down(months, 12),
                  leap_days = divide_down(years, 4) - divide_down(years, 100) + divide_down(years, 400);
    return 365 * years + leap_days + (153 * (months - 12 * years) + 2) / 5 + day - 1 - DAYS_TO_1970;
}

int64_t seconds_since_1970(const struct tm *time) {
    return DAY * days_since_1970(1900 + time->tm_year, time->tm_mon, time->tm_mday) +
           3600 * (int64_t)time->tm_hour + 60 * (int64_t)time->tm_min + time->tm_sec;
}

// A name such as EST is passed over, since most have several meanings.
static bool read_zone(const char *text, int *zone) {
    struct tm time = {0};
    const bool is_name = !fnmatch(" [A-Z][A-Z][TC]", text, 0) || !fnmatch(" [A-Z][A-Z]ST", text, 0);
    const char *end = !*text || is_name ? "" : strptime(text, "%z", &time);
    *zone = (int)time.tm_gmtoff;
    return end && !*end;
}

bool clock_read(const char *text, double *seconds, int *zone) {
    static const char *const formats[] = {"%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I-%p", "%H%M%S"};
    *seconds = DAY;
    if (strcmp(text, "24:00") == 0 || strcmp(text, "24:00:00") == 0)
        return true;
    for (int i = 0; i < COUNT_OF(formats); i++) {
        struct tm time = {0};
        const char *end = strptime(text, formats[i], &time);
        *seconds = 3600.0 * time.tm_hour + 60 * time.tm_min + time.tm_sec;
        if (end && i == 0 && (*end == '.' || *end == ','))
            for (double worth = 1; *++end >= '0' && *end <= '9';)
                *seconds += (*end - '0') * (worth /= 10);
        if (end && read_zone(end, zone))
            return true;
    }
    return false;
}

// What follows the day: nothing, or a time.
static bool read_time(const char *text, double *seconds, int *zone) {
    return !*text || (strchr("T ,", *text) && clock_read(text + 1, seconds, zone));
}

// strptime takes the 30th of February for a day, and 20 for a year.
static double read_as(const char *text, const char *format, int *zone) {
    struct tm day = {.tm_mday = 1};
    const char *end = strptime(text, format, &day);
    double seconds = 0;
    if (!end || day.tm_year < 1500 - 1900 || day.tm_year > 2300 - 1900 || !read_time(end, &seconds, zone))
        return NAN;
    const int64_t whole = seconds_since_1970(&day);
    return whole < DAY * days_since_1970(1900 + day.tm_year, day.tm_mon + 1, 1) ? seconds + (double)whole
                                                                                : NAN;
}

// The first day of 2024Q1 or 2024-W05; NaN for any other text.
static double read_period(const char *text) {
    char *end = NULL;
    const long year = strtol(text, &end, 10);
    if (end != text + 4 || year < 1500 || year > 2300)
        return NAN;
    end += *end == '-' || *end == ' ';
    if (fnmatch("Q[1-4]", end, 0) == 0)
        return (double)(DAY * days_since_1970((int)year, 3 * (end[1] - '1'), 1));
    if (fnmatch("W[0-5][0-9]", end, 0) != 0)
        return NAN;
    // The first week has the 4th of January, and the 5th was a Monday in 1970.
    const int64_t days = days_since_1970((int)year, 0, 4 + 7 * ((int)strtol(end + 1, NULL, 10) - 1));
    return (double)(DAY * (4 + 7 * divide_down(days - 4, 7)));
}

static const char *skip_weekday(const char *text) {
    const char *end = *text > '9' ? strptime(text, "%a", &(struct tm){0}) : NULL;
    return end ? end + strspn(end, ", ") : text;
}

bool date_read(const char *text, Date *date) {
    static const char *const formats[][2] = {
        {"%Y-%m-%d"},
        {"%Y/%m/%d"},
        {"%Y.%m.%d"},
        {"%d.%m.%Y"},
        {"%d/%m/%Y", "%m/%d/%Y"},
        {"%d-%m-%Y", "%m-%d-%Y"},
        {"%d/%m/%y", "%m/%d/%y"},
        {"%d %b %Y"},
        {"%d %b %y"},
        {"%d/%b/%Y"},
        {"%Y-%b-%d"},
        {"%Y年%m月%d日"},
        {"%d-%b-%Y"},
        {"%d-%b-%y"},
        {"%d%b%Y"},
        {"%b %d, %Y"},
        {"%b %d %Y"},
        {"%Y-%m"},
        {"%b %Y"},
        {"%b-%Y"},
        {"%b-%y"},
        {"%Y %b"},
        {"%m/%Y"},
        {"%Y/%m"},
        {"%YM%m"},
    };
    *date = (Date){0};
    text = skip_weekday(text);
    const bool is_dotted = fnmatch("??.??.??*", text, 0) == 0; // with fewer digits it is a version
    date->day_first = date->month_first =
        is_dotted ? read_as(text, "%d.%m.%y", &date->zone) : read_period(text);
    if (!isnan(date->day_first))
        return true;
    for (int i = 0; strnlen(text, 6) == 6 && i < COUNT_OF(formats); i++) {
        date->day_first = read_as(text, formats[i][0], &date->zone);
        date->month_first = formats[i][1] ? read_as(text, formats[i][1], &date->zone) : date->day_first;
        date->has_two_orders = formats[i][1] != NULL;
        if (!isnan(date->day_first) || !isnan(date->month_first))
            return true;
    }
    return false;
}

bool date_read_compact(const char *text, Date *date) {
    char format[] = "%Y%m%d%H%M%S";
    const size_t digits = strspn(text, "0123456789");
    if (digits < 6 || digits > 14 || digits % 2)
        return false;
    format[digits - 2] = '\0';
    *date = (Date){0};
    date->day_first = date->month_first = read_as(text, format, &date->zone);
    return !isnan(date->day_first);
}

DateOrder date_shown_order(const Date *date) {
    return isnan(date->month_first) ? DATES_DAY_FIRST
           : isnan(date->day_first) ? DATES_MONTH_FIRST
                                    : DATES_UNSETTLED;
}

void date_features(double seconds, float features[DATE_FEATURES]) {
    const double periods[] = {365.2425, 7, 1}, days = seconds / DAY - 10957;
    features[0] = (float)days;
    for (int i = 0; i < COUNT_OF(periods); i++) {
        const double angle = 2 * M_PI * (days / periods[i] - floor(days / periods[i]));
        features[1 + 2 * i] = (float)sin(angle);
        features[2 + 2 * i] = (float)cos(angle);
    }
}
