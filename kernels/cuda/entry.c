// The plug-in's side of the border in plugin.h.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "generated/interface.h"
#include "kernels/cuda/device.h"

PluginHost plugin_host;

// So that the plug-in can fail(...) as the rest of the program does.
void error_set(ErrorKind kind, const char *format, ...) {
    Error error = {.kind = kind};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    *plugin_host.error_last() = error;
}

Error *error_last(void) {
    return plugin_host.error_last();
}

__attribute__((visibility("default"))) BackendOpener *trainer_cuda_plugin(const char *interface,
                                                                          const PluginHost *given) {
    if (strcmp(interface, PLUGIN_INTERFACE) != 0)
        return NULL;
    plugin_host = *given;
    return device_open;
}
