/* The public symbols of records and progress. */
#include "entry.h"

ENTRY(vqtc_context_record(vqtc_context *context, vqtc_record *record),
      goContextRecord(HANDLE(context), record))
ENTRY(vqtc_context_set_progress(vqtc_context *context, vqtc_progress_callback *callback,
                                void *user),
      goContextSetProgress(HANDLE(context), HANDLE(callback), HANDLE(user)))
ENTRY(vqtc_context_available_bytes(vqtc_context *context, int64_t *bytes),
      goContextAvailableBytes(HANDLE(context), bytes))
