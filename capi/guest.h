/* What the library does in C to live inside another program. */
#ifndef VQTC_CAPI_GUEST_H
#define VQTC_CAPI_GUEST_H

#include "../include/vqtc.h"

/* One call into the library. It lies on the C stack, where Go neither moves nor scans it. */
typedef struct guest_call {
    uint64_t host_float_control;
    struct guest_call *outer; /* the call whose callback made this one, if any */
    /* Only for calls that run callbacks. */
    vqtc_run_options run;
    vqtc_provider provider;
    vqtc_rows rows;
    vqtc_slab slab;
    int64_t slab_shape[VQTC_MAX_AXES];
    char message[VQTC_TEXT_BYTES];
} guest_call;

/* Returns 0 in a forked child, where Go's threads are gone and entering Go would hang. */
int guest_enter(guest_call *call);
void guest_leave(guest_call *call);

/* The host's callbacks, under the host's floating-point settings. */
void guest_provide(guest_call *call);
void guest_slab(guest_call *call);
int32_t guest_poll(guest_call *call);
void guest_report_progress(uintptr_t callback, uintptr_t user, vqtc_progress progress,
                           const char *operation);

/* The calling thread's last error. */
vqtc_error *guest_error(void);

/* Adds SA_ONSTACK to every signal handler: one without it would overrun a Go stack. */
void guest_repair_signals(void);

/* Go looks for a signal stack at a thread's first call only, and dies of a signal if the host has
 * since removed it. Python's faulthandler does that just before mpi4py finalises MPI. */
void guest_with_signal_stack(void (*function)(void *), void *argument);

/* An MPI_Comm_delete_attr_function. */
int guest_attribute_deleted(uintptr_t comm, int keyval, void *value, void *state);

#endif
