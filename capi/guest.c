#define _GNU_SOURCE
#include "guest.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* ---- Rounding, flushing and traps ---- */

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { DEFAULT_FLOAT_CONTROL = 0x1F80, RAISED_FLAGS = 0x3F };
static uint64_t float_control(void) { return _mm_getcsr(); }
static void set_float_control(uint64_t control) { _mm_setcsr((unsigned)control); }
#elif defined(__aarch64__)
enum { DEFAULT_FLOAT_CONTROL = 0, RAISED_FLAGS = 0 };
static uint64_t float_control(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}
static void set_float_control(uint64_t control) {
    __asm__ volatile("msr fpcr, %0" : : "r"(control));
}
#else
#error "vqtc runs on x86-64 and arm64"
#endif

/* A change stalls the processor, and is seldom needed. */
static void use_default_floats(guest_call *call) {
    call->host_float_control = float_control();
    if ((call->host_float_control & ~(uint64_t)RAISED_FLAGS) != DEFAULT_FLOAT_CONTROL) {
        set_float_control(DEFAULT_FLOAT_CONTROL);
    }
}

static void use_host_floats(const guest_call *call) {
    if (float_control() != call->host_float_control) {
        set_float_control(call->host_float_control);
    }
}

/* ---- Loading ---- */

static int forked;
static pthread_key_t error_key;
static int have_error_key;
static guest_call loading;

static void note_fork(void) { forked = 1; }

/* Go's constructor runs between these two, and its threads inherit the settings that it sees. */
__attribute__((constructor(101))) static void before_go_starts(void) {
    pthread_atfork(NULL, NULL, note_fork);
    have_error_key = pthread_key_create(&error_key, free) == 0;
    use_default_floats(&loading);
}

__attribute__((constructor)) static void after_go_starts(void) { use_host_floats(&loading); }

/* ---- Calls ---- */

/* Beside Go's own few bytes of static TLS, where it is reached without a call to the loader. */
static _Thread_local guest_call *current_call __attribute__((tls_model("initial-exec")));
static _Thread_local char has_entered __attribute__((tls_model("initial-exec")));

/* Checking the signal handlers takes a system call for each signal, too much for every small call.
 */
static void repair_signals_now_and_then(void) {
    enum { INTERVAL_MS = 100 };
    static _Atomic int64_t due_ms;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (now_ms >= due_ms) {
        due_ms = now_ms + INTERVAL_MS;
        guest_repair_signals();
    }
}

int guest_enter(guest_call *call) {
    if (!forked) {
        repair_signals_now_and_then();
        call->outer = current_call;
        current_call = call;
        has_entered = 1;
        use_default_floats(call);
    }
    return !forked;
}

void guest_leave(guest_call *call) {
    current_call = call->outer;
    use_host_floats(call);
}

void guest_provide(guest_call *call) {
    call->message[0] = '\0';
    call->rows.message = call->message;
    use_host_floats(call);
    call->provider.provide(call->provider.user, &call->rows);
    use_default_floats(call);
}

void guest_slab(guest_call *call) {
    call->message[0] = '\0';
    call->slab.message = call->message;
    call->slab.shape = call->slab_shape;
    use_host_floats(call);
    (call->slab.stream ? call->run.provide : call->run.consume)(call->run.user, &call->slab);
    use_default_floats(call);
}

int32_t guest_poll(guest_call *call) {
    int32_t cancel = 0;
    use_host_floats(call);
    call->provider.poll(call->provider.user, &cancel);
    use_default_floats(call);
    return cancel;
}

void guest_report_progress(uintptr_t callback, uintptr_t user, vqtc_progress progress,
                           const char *operation) {
    progress.operation = operation;
    use_host_floats(current_call);
    ((vqtc_progress_callback *)callback)((void *)user, &progress);
    use_default_floats(current_call);
}

/* Not _Thread_local: Go puts the library in static TLS, where a kilobyte can make dlopen fail. */
vqtc_error *guest_error(void) {
    static vqtc_error when_out_of_memory;
    vqtc_error *error = have_error_key ? pthread_getspecific(error_key) : &when_out_of_memory;
    if (error) {
        return error;
    }
    error = malloc(sizeof *error);
    if (!error || pthread_setspecific(error_key, error) != 0) {
        free(error);
        return &when_out_of_memory;
    }
    *error = (vqtc_error){.rank = -1, .row = -1};
    return error;
}

void guest_repair_signals(void) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN && !(action.sa_flags & SA_ONSTACK)) {
            action.sa_flags |= SA_ONSTACK;
            sigaction(number, &action, NULL);
        }
    }
}

/* A thread that is new to Go is lent nothing, since Go would keep it and makes its own otherwise. */
void guest_with_signal_stack(void (*function)(void *), void *argument) {
    char room[64 << 10];
    stack_t hosts, lent = {.ss_sp = room, .ss_size = sizeof room};
    int lends = has_entered && sigaltstack(NULL, &hosts) == 0 && hosts.ss_flags & SS_DISABLE &&
                sigaltstack(&lent, NULL) == 0;
    function(argument);
    if (lends) {
        sigaltstack(&hosts, NULL);
    }
}
