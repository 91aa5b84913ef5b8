#include "datasets/tables/dates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DAY = 24 * 3600 };

// What follows the day: nothing, or a time with perhaps a fraction of a second and a zone.
static bool read_time(const char *text, double *seconds, int *zone) {
    static const char *const formats[] = {"%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"};
    if (!*text || !strchr("T ,", *text))
        return !*text;
    for (int i = 0; i < COUNT_OF(formats); i++) {
        struct tm time = {0};
        char *end = strptime(text + 1, formats[i], &time);
        const double fraction = end && *end == '.' ? strtod(end, &end) : 0;
        if (end && *end)
            end = strcmp(end, " UTC") == 0 ? end + strlen(end) : strptime(end, "%z", &time);
        *seconds = 3600.0 * time.tm_hour + 60 * time.tm_min + time.tm_sec + fraction;
        *zone = (int)time.tm_gmtoff;
        if (end && !*end)
            return true;
    }
    return false;
}

// timegm makes the 30th of February a day in March, and strptime takes 20 for a year.
static double read_as(const char *text, const char *format, int *zone) {
    struct tm day = {.tm_mday = 1};
    const char *end = strptime(text, format, &day);
    const int month = day.tm_mon;
    double seconds = 0;
    if (!end || day.tm_year < 1500 - 1900 || day.tm_year > 2300 - 1900 || !read_time(end, &seconds, zone))
        return NAN;
    seconds += (double)timegm(&day);
    return day.tm_mon == month ? seconds : NAN;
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
        {"%d-%b-%Y"},
        {"%d-%b-%y"},
        {"%d%b%Y"},
        {"%b %d, %Y"},
        {"%b %d %Y"},
        {"%Y-%m"},
        {"%b %Y"},
        {"%b-%Y"},
    };
    *date = (Date){0};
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
    const size_t digits = strspn(text, "0123456789");
    *date = (Date){0};
    date->day_first = date->month_first =
        digits == 8 || digits == 6 ? read_as(text, digits == 8 ? "%Y%m%d" : "%Y%m", &date->zone) : NAN;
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
