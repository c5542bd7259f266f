// What the C hosts of all suites share.
#include <vqtc.h>

#include <cstring>

extern "C" {

const char *last_message() { return vqtc_last_error()->message; }

vqtc_status open_context(int32_t comm, int64_t threads, vqtc_context **context, char *kernel) {
    vqtc_context_options options = {sizeof options};
    options.threads = threads;
    if (vqtc_status status = vqtc_context_create(comm, &options, context)) return status;
    vqtc_context_info info = {sizeof info};
    const vqtc_status status = vqtc_context_describe(*context, &info);
    std::strcpy(kernel, info.kernel);
    return status;
}

}  // extern "C"
