#include "core/report/page.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/encoding.h"

static const char frame_style[] =
    ":root{color-scheme:light dark;--back:#f5f6f8;--card:#fff;--ink:#1b2230;--dim:#626c7d;--rule:#e3e6ec;"
    "--c0:#2f6fde;--c1:#e06c1a;--c2:#17935c;--c3:#9256d9;--c4:#d23c55;--c5:#0f95a8}\n"
    "@media(prefers-color-scheme:dark){:root{--back:#11141a;--card:#1a1f28;--ink:#e5e9f0;--dim:#97a1b2;"
    "--rule:#2c3340;--c0:#5f9bff;--c1:#f59448;--c2:#3fc487;--c3:#b58af2;--c4:#f2708a;--c5:#3fc0d2}}\n"
    "*{box-sizing:border-box}\n"
    "body{max-width:1160px;margin:0 auto;padding:24px 20px;background:var(--back);color:var(--ink);"
    "font:14px/1.45 Inter,system-ui,sans-serif;overflow-wrap:anywhere}\n"
    "header{display:flex;flex-wrap:wrap;align-items:center;gap:4px 12px}\n"
    "h1{margin:0;font-size:24px}h2{margin:0 0 8px;font-size:15px;font-weight:600}\n"
    "p{margin:4px 0 14px}p,small,footer,th{color:var(--dim)}small,footer{font-size:12px}\n"
    "h2 small{margin-left:8px;font-weight:400}\n"
    ".status{padding:1px 10px;border:1px solid;border-radius:12px;color:var(--dim);font-size:13px}\n"
    ".good{color:var(--c2)}.bad{color:var(--c4)}.busy{color:var(--c0)}\n"
    ".tiles,.cards{display:flex;flex-wrap:wrap;gap:12px;margin-bottom:12px}\n"
    ".tiles div,section,.advice{min-width:0;padding:12px 16px;border:1px solid var(--rule);"
    "border-radius:8px;background:var(--card)}\n"
    ".tiles div{flex:1 1 auto}.tiles b{display:block;font-size:22px;font-weight:600}\n"
    "section{flex:1 1 440px;overflow-x:auto}section.wide{flex-basis:100%}\n"
    "@media(min-width:940px){.even section{max-width:calc(50% - 6px)}}\n"
    ".advice{margin:0 0 12px;border-left:4px solid var(--c0);color:var(--ink)}\n"
    "pre{margin:0;columns:320px;font:12px/1.5 ui-monospace,monospace;white-space:pre-wrap}\n";

static const char figure_style[] =
    ".c0{color:var(--c0)}.c1{color:var(--c1)}.c2{color:var(--c2)}.c3{color:var(--c3)}.c4{color:var(--c4)}"
    ".c5{color:var(--c5)}\n"
    "svg{display:block;width:100%;max-width:620px;margin:auto}svg text{fill:var(--dim);font-size:11px}\n"
    ".rule{fill:none;stroke:var(--rule)}.mark{stroke:var(--dim);stroke-dasharray:3 3}\n"
    ".line,.dots{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round;stroke-linecap:round}\n"
    ".dots{stroke-width:6}.band{fill:currentColor;opacity:.15}\n"
    ".faint{opacity:.55}.faint .line{stroke-width:1.3}.faint .dots{stroke-width:4}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:0 14px;min-height:18px}\n"
    ".legend i{display:inline-block;width:14px;margin:0 5px 3px 0;border-top:3px solid}\n"
    "table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 8px;border-bottom:1px solid var(--rule);text-align:right;white-space:nowrap}\n"
    "th{font-size:12px;font-weight:500}.words{text-align:left}td.words{white-space:normal}\n"
    "td{overflow-wrap:break-word}.top{color:var(--c2);font-weight:600}\n"
    ".bars td{padding:4px 8px 4px 0;border:0}.bars .bar{width:50%}\n"
    ".bar i{display:block;min-width:1px;height:14px;border-radius:3px;background:currentColor}\n"
    ".matrix{width:auto;margin:auto;font-size:12px}.matrix th{border:0}\n"
    ".matrix td{min-width:36px;padding:5px 4px;border:1px solid var(--card);text-align:center}\n"
    ".matrix.few td{min-width:76px;height:56px;font-size:15px}\n"
    ".matrix thead th{padding:4px;text-align:center;vertical-align:bottom}\n"
    ".matrix thead span{display:inline-block;writing-mode:vertical-rl;transform:rotate(180deg)}\n"
    ".hit{--hue:var(--c0)}.miss{--hue:var(--c1)}path.hit,path.miss{fill:var(--hue)}\n"
    "td.hit,td.miss{background:color-mix(in srgb,var(--hue) var(--share),transparent)}\n"
    ".heat{margin:auto}.heat text{font-size:9px}\n";

void page_short_text(FILE *out, const char *text, int most) {
    bool cut = count_characters(text) > most;
    for (int count = 0; *text; text++) {
        count += !is_continuation(*text);
        if (cut && count == most)
            break;
        if (strchr("&<>\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc((unsigned char)*text < ' ' && *text != '\n' && *text != '\t' ? '?' : *text, out);
    }
    fputs(cut ? "&hellip;" : "", out);
}

void page_text(FILE *out, const char *text) {
    page_short_text(out, text, INT_MAX);
}

void page_tile(FILE *out, const char *label, const char *value, const char *detail) {
    fprintf(out, "<div><small>%s</small><b>", label);
    page_text(out, value);
    fputs("</b><small>", out);
    page_text(out, detail);
    fputs("</small></div>\n", out);
}

void page_advice(FILE *out, const char *text) {
    if (!text || !*text)
        return;
    fputs("<p class=\"advice\">", out);
    page_text(out, text);
    fputs("</p>\n", out);
}

bool page_begin(Page *page, const char *path, PageHead head) {
    *page = (Page){.path = path};
    if (snprintf(page->partial, sizeof page->partial, "%s.partial", path) >= (int)sizeof page->partial)
        return refuse("the path %.200s... is too long", path);
    FILE *out = page->out = fopen(page->partial, "we");
    if (!out)
        return fail("cannot write %s: %s", path, strerror(errno));
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'",
          out);
    fputs(head.image_style ? "; img-src data:\">\n" : "\">\n", out);
    fprintf(out, "%s<title>", head.reloads ? "<meta http-equiv=\"refresh\" content=\"5\">\n" : "");
    page_text(out, head.name);
    fprintf(out, "</title>\n<style>\n%s%s%s</style></head><body>\n<header><h1>", frame_style, figure_style,
            head.image_style ? head.image_style : "");
    page_text(out, head.name);
    fprintf(out, "</h1><span class=\"status %s\">", head.tone);
    page_text(out, head.status);
    fputs("</span></header>\n", out);
    return true;
}

static void write_footer(FILE *out) {
    char when[64] = "";
    struct tm local;
    if (localtime_r(&(time_t){time(NULL)}, &local))
        strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S %z", &local);
    fprintf(out, "<footer>Written by trainer %s at %s</footer>\n</body></html>\n", TRAINER_VERSION, when);
}

bool page_finish(Page *page, bool written) {
    write_footer(page->out);
    const bool is_whole = written && !ferror(page->out);
    if (fclose(page->out) == 0 && is_whole && rename(page->partial, page->path) == 0)
        return true;
    if (written)
        fail("cannot write %s: %s", page->path, strerror(errno));
    unlink(page->partial);
    return false;
}
