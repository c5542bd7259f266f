// What the C interface checks before it trusts its caller. Runs on one rank.
#include <algorithm>
#include <cstddef>
#include <thread>

#include "hosting.hpp"

namespace {

void input_structs_may_be_shorter_or_longer() {
    struct {
        vqtc_operation operation;
        int64_t later_field;
    } grown = {fixture.operation(), 0};
    const int64_t expected = required_bytes(grown.operation, 0);
    int64_t bytes;
    const auto ask = [&](uint64_t struct_size) {
        grown.operation.struct_size = struct_size;
        return vqtc_session_required_bytes(&grown.operation, 0, 0, &bytes);
    };
    CHECK(ask(sizeof grown) == VQTC_OK && bytes == expected);
    grown.later_field = 1;
    REFUSED(ask(sizeof grown), VQTC_ERROR_UNSUPPORTED, "does not know");

    grown.operation.dtype = 99;
    CHECK(ask(offsetof(vqtc_operation, dtype)) == VQTC_OK && bytes == expected);
    for (uint64_t nonsense : {uint64_t{0}, uint64_t{12}, UINT64_MAX - 7})
        REFUSED(ask(nonsense), VQTC_ERROR_ARGUMENT, "struct_size");
}

void output_structs_get_only_their_size() {
    Context context;
    vqtc_context_info info = {offsetof(vqtc_context_info, threads), -1, -1, -1};
    OK(vqtc_context_describe(context, &info));
    CHECK(info.struct_size == offsetof(vqtc_context_info, threads));
    CHECK(info.ranks == 1 && info.threads == -1);

    struct {
        vqtc_context_info info;
        int64_t later_field;
    } grown = {{sizeof grown}, -1};
    OK(vqtc_context_describe(context, &grown.info));
    CHECK(grown.info.threads > 0 && grown.later_field == -1);
}

void null_and_misaligned_pointers() {
    const vqtc_operation operation = fixture.operation();
    int64_t words[2];
    auto *misaligned = reinterpret_cast<int64_t *>(reinterpret_cast<char *>(words) + 1);
    REFUSED(vqtc_session_required_bytes(nullptr, 0, 0, words), VQTC_ERROR_ARGUMENT, "operation");
    REFUSED(vqtc_session_required_bytes(&operation, 0, 0, nullptr), VQTC_ERROR_ARGUMENT, "bytes");
    REFUSED(vqtc_parse_bytes("1", misaligned), VQTC_ERROR_ARGUMENT, "aligned");
    REFUSED(vqtc_parse_bytes(nullptr, words), VQTC_ERROR_ARGUMENT, "2GiB");
    const vqtc_operation counted = fixture.operation(VQTC_PAIRWISE, VQTC_OWNERS_COUNTS);
    REFUSED(vqtc_session_required_bytes(&counted, 0, 0, words), VQTC_ERROR_ARGUMENT, "row_counts");
    OK(vqtc_context_close(nullptr, nullptr));
    OK(vqtc_session_destroy(nullptr));
    OK(vqtc_result_destroy(nullptr));
    OK(vqtc_registry_destroy(nullptr));
}

void providers_replies_are_checked() {
    const struct {
        void (*spoil)(vqtc_rows &);
        const char *text;
    } replies[] = {
        {[](vqtc_rows &r) { r.left = nullptr; }, "left is NULL"},
        {[](vqtc_rows &r) { r.right = reinterpret_cast<void *>(8); }, "right is 0x8"},
        {[](vqtc_rows &r) { r.right = static_cast<char *>(r.right) + 4; }, "aligned"},
        {[](vqtc_rows &r) { r.left_stride = INT64_MIN; }, "outside memory"},
        {[](vqtc_rows &r) { r.right_stride = int64_t{1} << 60; }, "outside memory"},
        {[](vqtc_rows &r) { r.right_stride = 1000; }, "outside vqtc's buffer"},
        {[](vqtc_rows &r) { r.provided = r.count + 1; }, "was asked for"},
        {[](vqtc_rows &r) { r.provided = INT64_MIN, r.message = nullptr; }, "row 0"},
        {[](vqtc_rows &r) { r.provided = 0, std::fill_n(r.message, VQTC_TEXT_BYTES, 'x'); }, "xxx"},
    };
    Context context;
    for (const auto &reply : replies) {
        circumstances = reply.text;
        const Host host = {[&](vqtc_rows &request) {
            fixture.fill(request);
            reply.spoil(request);
        }};
        REFUSED(contract(context, fixture.operation(), host).error.status, VQTC_ERROR_PROVIDER,
                reply.text);
    }
    expect_fixture(context);
}

void objects_in_use_are_refused() {
    static vqtc_context *context = serial();
    static vqtc_session *session = session_for(fixture.operation());
    static const auto intrude = [] {
        vqtc_result *result;
        vqtc_context *other = serial();
        REFUSED(vqtc_contract(context, session, nullptr, &result), VQTC_ERROR_STATE, "in use");
        REFUSED(vqtc_contract(other, session, nullptr, &result), VQTC_ERROR_STATE, "in use");
        REFUSED(vqtc_context_close(context, nullptr), VQTC_ERROR_STATE, "in use");
        REFUSED(vqtc_session_destroy(session), VQTC_ERROR_STATE, "in use");
        expect_fixture(other);
        OK(vqtc_context_close(other, nullptr));
    };
    // The user pointer need not be an address.
    vqtc_provider provider = {sizeof provider, nullptr, reinterpret_cast<void *>(1)};
    provider.provide = [](void *, vqtc_rows *request) {
        intrude();
        std::thread(intrude).join();
        fixture.fill(*request);
    };
    vqtc_result *result;
    OK(vqtc_contract(context, session, &provider, &result));
    CHECK(take_values(result) == fixture_transpose);
    OK(vqtc_session_destroy(session));
    OK(vqtc_context_close(context, nullptr));
}

void each_thread_has_its_own_last_error() {
    int64_t bytes;
    REFUSED(vqtc_parse_bytes("mine", &bytes), VQTC_ERROR_ARGUMENT, "mine");
    std::thread([&] {
        CHECK(vqtc_last_error()->status == VQTC_OK);
        REFUSED(vqtc_parse_bytes("theirs", &bytes), VQTC_ERROR_ARGUMENT, "theirs");
    }).join();
    OK(vqtc_parse_bytes("2GiB", &bytes));
    CHECK(contains(vqtc_last_error()->message, "mine"));
}

void declining_passes_an_error_on_unchanged() {
    Context context;
    const Host host = {[](vqtc_rows &request) { std::strcpy(request.message, "no rows today"); }};
    const vqtc_error first = contract(context, fixture.operation(), host).error;
    CHECK(vqtc_contract_decline(context, vqtc_last_error()) == VQTC_ERROR_PROVIDER);
    CHECK(std::string(vqtc_last_error()->message) == first.message);
    const vqtc_error success = {};
    REFUSED(vqtc_contract_decline(context, &success), VQTC_ERROR_ARGUMENT, "why.status");
    REFUSED(vqtc_contract_decline(context, nullptr), VQTC_ERROR_ARGUMENT, "why is NULL");
}

}  // namespace

int main() {
    return run_tests({
        TEST(input_structs_may_be_shorter_or_longer),
        TEST(output_structs_get_only_their_size),
        TEST(null_and_misaligned_pointers),
        TEST(providers_replies_are_checked),
        TEST(objects_in_use_are_refused),
        TEST(each_thread_has_its_own_last_error),
        TEST(declining_passes_an_error_on_unchanged),
    });
}
