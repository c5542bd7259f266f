/* How a public symbol checks for a fork, sets the floating-point state and enters Go. */
#include "_cgo_export.h"

static inline vqtc_status refuse_forked_child(void) {
    *guest_error() = (vqtc_error){
        .status = VQTC_ERROR_FORKED,
        .rank = -1,
        .row = -1,
        .message =
            "vqtc cannot run in a process that was forked after the library was loaded; "
            "start children with spawn or exec (in Python: multiprocessing.get_context(\"spawn\"))",
    };
    return VQTC_ERROR_FORKED;
}

#define ENTRY(signature, in_go)           \
    vqtc_status signature {               \
        guest_call call;                  \
        if (!guest_enter(&call)) {        \
            return refuse_forked_child(); \
        }                                 \
        vqtc_status status = in_go;       \
        guest_leave(&call);               \
        return status;                    \
    }

/* Handles are numbers, which Go must not take for pointers. Go's prototypes have no const. */
#define HANDLE(handle) ((uintptr_t)(handle))
#define HANDLE_OUT(slot) ((uintptr_t *)(slot))
#define IN(pointer) ((void *)(pointer))
