// Pascal VOC: an XML file for each photo, with the corners of its boxes in pixels.
#include <expat.h>
#include <string.h>
#include <strings.h>

#include "datasets/boxes/annotations.h"
#include "datasets/common/numeral.h"

// Expat 2.9 gave the function this name, and deprecated the old one.
#if XML_MAJOR_VERSION == 2 && XML_MINOR_VERSION < 9
#define XML_GetCurrentLineNumber64 XML_GetCurrentLineNumber
#endif

// The elements that matter. Each counts only in its parent, so that a person's <part> is no object.
typedef enum { DOCUMENT, ROOT, SIZE, OBJECT, CORNERS, NAME, WIDTH, HEIGHT, XMIN, YMIN, XMAX, YMAX, TAGS } Tag;

static const struct {
    const char *name;
    Tag parent;
} tags[TAGS] = {
    [ROOT] = {"annotation", DOCUMENT}, [SIZE] = {"size", ROOT},    [OBJECT] = {"object", ROOT},
    [CORNERS] = {"bndbox", OBJECT},    [NAME] = {"name", OBJECT},  [WIDTH] = {"width", SIZE},
    [HEIGHT] = {"height", SIZE},       [XMIN] = {"xmin", CORNERS}, [YMIN] = {"ymin", CORNERS},
    [XMAX] = {"xmax", CORNERS},        [YMAX] = {"ymax", CORNERS},
};

typedef struct {
    Pool *pool;
    XML_Parser parser;
    Annotation *annotation;
    Tag open;    // the innermost of those that matter
    int ignored; // elements that are open inside it
    char text[LONGEST_NAME + 2];
    size_t length;
    const char *label;
    double numbers[TAGS];
    bool is_seen[TAGS]; // in the object at hand
    bool has_failed;
} Reader;

static bool open_element(Reader *reader, const char *name) {
    Tag tag = ROOT;
    while (tag < TAGS && (tags[tag].parent != reader->open || strcasecmp(tags[tag].name, name) != 0))
        tag++;
    if (tag == TAGS && reader->open == DOCUMENT)
        return refuse("expected Pascal VOC's <annotation>, but found <%.100s>", name);
    if (tag == TAGS || reader->ignored) {
        reader->ignored++;
        return true;
    }
    if (tag == OBJECT)
        memset(reader->is_seen, 0, sizeof reader->is_seen);
    if (reader->is_seen[tag])
        return refuse("<%s> comes twice in one <%s>", tags[tag].name, tags[reader->open].name);
    reader->is_seen[tag] = true;
    reader->open = tag;
    reader->length = 0;
    return true;
}

static bool add_object(Reader *reader) {
    const double *at = reader->numbers;
    for (Tag tag = CORNERS; tag < TAGS; tag++)
        if (tags[tag].parent != SIZE && !reader->is_seen[tag])
            return refuse("an <object> has no <%s>", tags[tag].name);
    return annotation_add(reader->pool, reader->annotation,
                          (DrawnBox){at[XMIN], at[YMIN], at[XMAX], at[YMAX], reader->label});
}

// Some tools leave the size empty.
static bool read_number(Reader *reader, Tag tag) {
    const char *text = trim_blanks(reader->text);
    Numeral numeral = {0};
    if ((*text || tags[tag].parent != SIZE) && !numeral_read(text, &numeral))
        return refuse("expected a number in <%s>, but found '%.100s'", tags[tag].name, text);
    reader->numbers[tag] = numeral.value;
    return true;
}

static bool close_element(Reader *reader) {
    const Tag tag = reader->open;
    if (reader->ignored) {
        reader->ignored--;
        return true;
    }
    reader->open = tags[tag].parent;
    reader->text[reader->length] = '\0';
    if (tag == OBJECT)
        return add_object(reader);
    if (tag == NAME)
        return (reader->label = label_copy(reader->pool, reader->text)) != NULL;
    return tag < WIDTH || read_number(reader, tag);
}

static void stop(Reader *reader) {
    reader->has_failed = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes) {
    (void)attributes;
    if (!open_element(context, name))
        stop(context);
}

// Expat still ends an empty element whose start has stopped it.
static void on_end(void *context, const char *name) {
    Reader *reader = context;
    (void)name;
    if (!reader->has_failed && !close_element(reader))
        stop(reader);
}

static void on_text(void *context, const char *text, int length) {
    Reader *reader = context;
    const size_t kept = (size_t)min64(length, (int64_t)(sizeof reader->text - 1 - reader->length));
    memcpy(reader->text + reader->length, text, kept);
    reader->length += kept;
}

bool voc_parse(Pool *pool, const char *text, Annotation *annotation) {
    Reader reader = {.pool = pool, .parser = XML_ParserCreate("UTF-8"), .annotation = annotation};
    if (!reader.parser)
        return fail("out of memory");
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    const bool ok = XML_Parse(reader.parser, text, (int)strlen(text), XML_TRUE) == XML_STATUS_OK;
    const enum XML_Error problem = XML_GetErrorCode(reader.parser);
    if (!ok && !reader.has_failed)
        error_set(problem == XML_ERROR_NO_MEMORY ? ERROR_SYSTEM : ERROR_INPUT, "cannot read it as XML: %s",
                  XML_ErrorString(problem));
    if (!ok)
        error_prepend("line %lu: ", (unsigned long)XML_GetCurrentLineNumber64(reader.parser));
    XML_ParserFree(reader.parser);
    annotation->width = reader.numbers[WIDTH];
    annotation->height = reader.numbers[HEIGHT];
    return ok;
}
