// The host's process: floating-point state, signals, fork and the environment. With an argument,
// the floating-point state is disturbed before any library starts.
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <atomic>
#include <cfenv>

#include "hosting.hpp"

namespace {

// Rounding upwards, with subnormals flushed.
#if defined(__x86_64__)
constexpr uint64_t usual = 0x1F80, disturbed = usual | 0xC040;
uint64_t float_control() { return __builtin_ia32_stmxcsr() & ~0x3Fu; }
void set_float_control(uint64_t control) { __builtin_ia32_ldmxcsr(control); }
#else
constexpr uint64_t usual = 0, disturbed = 1 << 24 | 1 << 22;
uint64_t float_control() { return __builtin_aarch64_get_fpcr(); }
void set_float_control(uint64_t control) { __builtin_aarch64_set_fpcr(control); }
#endif

void before_libraries_start(int count, char **, char **) {
    if (count > 1) set_float_control(disturbed);
}
__attribute__((used, section(".preinit_array"))) auto *const preinit = before_libraries_start;

// Large enough for three threads, with products around the smallest normal number.
Operands tiny_operands() {
    Operands operands = random_operands(1500, 96, 96);
    for (double &value : operands.left_values) value *= 0x1p-560;
    for (double &value : operands.right_values) value *= 0x1p-550;
    return operands;
}

void same_bits_under_any_float_control() {
    const Operands operands = tiny_operands();
    for (int64_t summation : summations) {
        const vqtc_operation operation = operands.operation(summation, VQTC_OWNERS_BLOCK);
        const std::vector<double> expected = reference(operands, operation);
        CHECK(std::fpclassify(expected[0]) == FP_SUBNORMAL);
        for (uint64_t control : {disturbed, usual})
            for (int64_t threads : {1, 3}) {
                set_circumstances("summation %ld, control %#lx, %ld threads", summation, control,
                                  threads);
                set_float_control(control);
                Context context({sizeof(vqtc_context_options), 0, 0, threads});
                Host host = {[&](vqtc_rows &request) {
                    CHECK(float_control() == control);
                    operands.point(request);
                }};
                host.wants_to_cancel = [&] { return float_control() != control; };
                const Outcome outcome = contract(context, operation, host);
                OK(outcome.error.status);
                CHECK(float_control() == control);
                CHECK(outcome.report.threads == threads);
                CHECK(!outcome.published || same_bits(outcome.values, expected));
            }
    }
}

void float_traps_and_flags_stay_the_hosts() {
    Operands huge = fixture;
    huge.left_values[0] = huge.right_values[0] = 1e300;
    Context context;
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_OVERFLOW | FE_INVALID);
    CHECK(contract(context, huge.operation(), huge.filling()).error.status == VQTC_ERROR_NONFINITE);
    fedisableexcept(FE_ALL_EXCEPT);
    CHECK(!fetestexcept(FE_OVERFLOW | FE_INVALID));
}

void a_providers_change_of_rounding_is_kept() {
    vqtc_context *context = serial();
    expect_fixture(context, providing_after([] { set_float_control(disturbed); }));
    CHECK(float_control() == disturbed);
    set_float_control(usual);
    OK(vqtc_context_close(context, nullptr));
}

std::atomic<int> alarms;

// On a goroutine's stack, this would overwrite its neighbours.
void hungry_handler(int) {
    volatile char frame[16384];
    for (volatile char &byte : frame) byte = 1;
    ++alarms;
}

void handlers_move_to_the_signal_stack() {
    const auto is_on_stack = [] {
        struct sigaction action;
        sigaction(SIGALRM, nullptr, &action);
        return action.sa_handler == hungry_handler && action.sa_flags & SA_ONSTACK;
    };
    signal(SIGALRM, hungry_handler);
    CHECK(!is_on_stack());
    Context context({sizeof(vqtc_context_options), 0, 0, 2});
    CHECK(is_on_stack());

    const Operands operands = random_operands(4096, 256, 256, VQTC_FLOAT64);
    const vqtc_operation operation = operands.operation(VQTC_PAIRWISE, VQTC_OWNERS_BLOCK);
    const Outcome calm = contract(context, operation, operands.pointing());
    signal(SIGALRM, hungry_handler);
    const Host host = {[&](vqtc_rows &request) {
        CHECK(is_on_stack());
        const itimerval every_millisecond = {{0, 1000}, {0, 1}};
        setitimer(ITIMER_REAL, &every_millisecond, nullptr);
        operands.point(request);
    }};
    const Outcome interrupted = contract(context, operation, host);
    const itimerval off = {};
    setitimer(ITIMER_REAL, &off, nullptr);
    OK(interrupted.error.status);
    CHECK(alarms > 0 && same_bits(interrupted.values, calm.values));
}

// Python's faulthandler takes the thread's signal stack away before mpi4py finalises MPI.
void communicators_are_freed_without_a_signal_stack() {
    sigevent preemption = {};
    preemption.sigev_notify = SIGEV_SIGNAL;
    preemption.sigev_signo = SIGURG;
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &preemption, &timer) == 0);
    for (int cycle = 0; cycle < 200; ++cycle) {
        MPI_Comm comm = duplicate(MPI_COMM_SELF);
        cached(comm);
        stack_t none = {nullptr, SS_DISABLE}, own;
        const itimerspec often = {{0, 100'000}, {0, 1000 + 250 * cycle}}, never = {};
        sigaltstack(&none, &own);
        timer_settime(timer, 0, &often, nullptr);
        MPI_Comm_free(&comm);
        timer_settime(timer, 0, &never, nullptr);
        sigaltstack(&own, &none);
        CHECK(none.ss_flags == SS_DISABLE);
    }
    timer_delete(timer);
}

void forked_children_are_refused() {
    Context context;
    vqtc_session *session = session_for(fixture.operation(), rank);
    const pid_t child = fork();
    if (child == 0) {
        vqtc_context *another;
        vqtc_result *result;
        bool refused = true;
        for (vqtc_status status :
             {vqtc_context_create_serial(nullptr, &another),
              vqtc_contract(context, session, &fixture_provider, &result),
              vqtc_session_destroy(session), vqtc_context_close(context, nullptr)})
            refused &= status == VQTC_ERROR_FORKED;
        _exit(refused && contains(vqtc_last_error()->message, "spawn") ? 0 : 1);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(vqtc_session_destroy(session));
    expect_fixture(context);
}

void variables_set_after_loading_count() {
    setenv("VQTC_NUM_THREADS", "5", 1);
    CHECK(describe(Context()).threads == 5);
    unsetenv("VQTC_NUM_THREADS");
}

}  // namespace

int main(int count, char **) {
    CHECK(float_control() == (count > 1 ? disturbed : usual));
    set_float_control(usual);
    return run_tests({
        TEST(same_bits_under_any_float_control),
        TEST(float_traps_and_flags_stay_the_hosts),
        TEST(a_providers_change_of_rounding_is_kept),
        TEST(handlers_move_to_the_signal_stack),
        TEST(communicators_are_freed_without_a_signal_stack),
        TEST(forked_children_are_refused),
        TEST(variables_set_after_loading_count),
    });
}
