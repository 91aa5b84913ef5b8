#include "datasets/fetch/retry.h"

#include <math.h>
#include <time.h>

#include "core/base/notice.h"
#include "core/base/text.h"

enum { MOST_TRIES = 6, LONGEST_WAIT_SECONDS = 300 }; // the hub counts requests over five minutes

bool retry_wait(Retry *retry, const Reply *reply) {
    retry->was_reached |= reply->trouble != TROUBLE_UNREACHABLE;
    // A server that has never answered most often means a machine without a network, which should say so now.
    bool may_pass = reply->trouble == TROUBLE_LASTING ? reply_is_busy(reply) : retry->was_reached;
    if (!may_pass || error_last()->kind != ERROR_INPUT)
        return false;
    bool is_told = reply_is_busy(reply) && reply->retry_after >= 0;
    double seconds = is_told ? (double)reply->retry_after : ldexp(0.5, retry->failures);
    if (++retry->failures == MOST_TRIES)
        return error_append(", after %d tries; try again later", MOST_TRIES), false;
    if (seconds > LONGEST_WAIT_SECONDS)
        return error_append("; try again in %s, as it asks", format_duration(seconds).text), false;
    note("%s: %s; trying again in %s", retry->name, error_last()->message, format_duration(seconds).text);
    struct timespec wait = {.tv_sec = (time_t)seconds, .tv_nsec = (long)(1e9 * fmod(seconds, 1))};
    nanosleep(&wait, NULL);
    return true;
}
