// A host that carries a session's packets itself; identities and the registry; stale handles.
#include "operands.hpp"

namespace {

std::string bytes_of(const vqtc_packet &packet) {
    return packet.size ? std::string(static_cast<const char *>(packet.data), packet.size) : "";
}

vqtc_operation wire_operation(const Operands &operands) {
    vqtc_operation operation = operands.operation();
    operation.executor = VQTC_EXECUTOR_OWNER;
    return operation;
}

vqtc_session *open_session(const vqtc_operation &operation, int for_rank,
                           vqtc_registry *registry = nullptr) {
    vqtc_session *session;
    OK(vqtc_session_create(&operation, for_rank, required_bytes(operation, for_rank), 0, registry,
                           &session));
    return session;
}

// Carries the sender's packet to the rank that it names, and gives that rank's next packet.
vqtc_packet deliver(vqtc_session *session, const vqtc_packet &packet, int sender, int receiver) {
    if (rank == sender) CHECK(packet.receiver == receiver);
    const std::string bytes = broadcast(rank == sender ? bytes_of(packet) : "", sender);
    vqtc_packet next = {};
    if (rank == receiver) OK(vqtc_session_consume(session, bytes.data(), bytes.size(), &next));
    return next;
}

void steps_over_the_hosts_transport() {
    const Operands operands = random_operands(11, 3, 5);
    for (int shift : {0, 1 % ranks}) {
        set_circumstances("shift %ld", shift);
        vqtc_operation operation = wire_operation(operands);
        operation.adjoint = 1;
        operation.executor_shift = shift;
        operation.output_owner = ranks - 1;
        vqtc_session *session = open_session(operation, rank);

        vqtc_packet manifest;
        OK(vqtc_session_manifest(session, &manifest));
        const std::string theirs = broadcast(bytes_of(manifest), 0);
        OK(vqtc_session_check_manifest(session, theirs.data(), theirs.size()));

        for (int64_t row = 0; row < operands.rows; ++row) {
            vqtc_contribution work;
            OK(vqtc_session_contribution(session, row, &work));
            CHECK(work.input_owner == row % ranks && work.executor == (row + shift) % ranks);
            CHECK(work.left.begin[0] == uint64_t(row) && work.left.end[0] == uint64_t(row + 1));
            vqtc_packet packet = {};
            if (rank == work.input_owner)
                OK(vqtc_session_produce(session, row, operands.left_row(row),
                                        operands.right_row(row), &packet));
            if (shift) packet = deliver(session, packet, work.input_owner, work.executor);
            CHECK(deliver(session, packet, work.executor, work.output_owner).size == 0);
            OK(vqtc_session_retire(session, row));
        }

        vqtc_result *result;
        OK(vqtc_session_publish(session, &result));
        OK(vqtc_session_destroy(session));
        CHECK((result != nullptr) == (rank == ranks - 1));
        if (result) CHECK(same_bits(take_values(result), reference(operands, operation)));
    }
}

// A one-rank session of the fixture, with row 0 produced.
struct Started {
    vqtc_session *session;
    std::string packet;

    Started() {
        vqtc_operation operation = wire_operation(fixture);
        operation.ranks = 1;
        session = open_session(operation, 0);
        vqtc_packet produced;
        OK(vqtc_session_produce(session, 0, fixture.left_row(0), fixture.right_row(0), &produced));
        packet = bytes_of(produced);
    }

    vqtc_status consume() {
        return vqtc_session_consume(session, packet.data(), packet.size(), nullptr);
    }

    ~Started() {
        vqtc_result *result = nullptr;
        CHECK(vqtc_session_publish(session, &result) != VQTC_OK && !result);
        OK(vqtc_session_destroy(session));
    }
};

void bad_steps_publish_nothing() {
    Started damaged, truncated, duplicated, unconsumed, unfinished;
    damaged.packet.back() ^= 1;
    CHECK(damaged.consume() == VQTC_ERROR_MESSAGE);
    truncated.packet.pop_back();
    CHECK(truncated.consume() == VQTC_ERROR_MESSAGE);
    OK(duplicated.consume());
    CHECK(duplicated.consume() == VQTC_ERROR_MESSAGE);
    CHECK(vqtc_session_retire(unconsumed.session, 0) != VQTC_OK);
    OK(unfinished.consume());
    OK(vqtc_session_retire(unfinished.session, 0));
}

void manifests_name_the_difference() {
    vqtc_operation operation = wire_operation(fixture);
    vqtc_session *transpose = open_session(operation, rank);
    operation.adjoint = 1;
    vqtc_session *adjoint = open_session(operation, rank);
    vqtc_packet manifest;
    OK(vqtc_session_manifest(adjoint, &manifest));
    CHECK(vqtc_session_check_manifest(transpose, manifest.data, manifest.size) ==
          VQTC_ERROR_DISAGREEMENT);
    CHECK(contains(vqtc_last_error()->message, "adjoint"));
    OK(vqtc_session_destroy(transpose));
    OK(vqtc_session_destroy(adjoint));
}

vqtc_token token(uint64_t serial) { return {0, 1, serial, 1}; }
vqtc_domain domain(uint64_t serial, uint64_t extent) {
    return {token(serial), {}, 0, extent, 0, 1};
}

vqtc_descriptor matrix(uint64_t serial, const vqtc_domain *axes) {
    return {token(serial), token(1), token(1), token(1), VQTC_COMPLEX128, 2, axes};
}

const vqtc_domain p = domain(1, 3), a = domain(2, 2), b = domain(3, 3);
const vqtc_domain left_axes[] = {p, a}, right_axes[] = {p, b}, output_axes[] = {a, b};
const vqtc_identity fixture_identity = {
    token(1), 7, 1, matrix(1, left_axes), matrix(2, right_axes), matrix(3, output_axes),
};

void registry_fences_writes_from_reads() {
    vqtc_registry *registry;
    OK(vqtc_registry_create(&registry));
    vqtc_identity identity = fixture_identity;
    const vqtc_token *inputs[] = {&identity.left.tensor, &identity.right.tensor};
    vqtc_operation operation = fixture.operation();
    operation.identity = &identity;
    Context context;
    Host host = {[&](vqtc_rows &request) {
        for (auto *input : inputs)
            CHECK(vqtc_registry_begin_write(registry, input) == VQTC_ERROR_CONFLICT);
        fixture.fill(request);
    }};
    host.registry = registry;
    expect_product(context, operation, fixture, host);

    for (auto *input : inputs) OK(vqtc_registry_begin_write(registry, input));
    CHECK(contract(context, operation, host).error.status == VQTC_ERROR_CONFLICT);
    CHECK(vqtc_registry_end_write(registry, inputs[0], 6, 1) != VQTC_OK);
    for (auto *input : inputs) OK(vqtc_registry_end_write(registry, input, 8, 1));
    uint64_t value_epoch, placement_epoch;
    OK(vqtc_registry_epochs(registry, inputs[0], &value_epoch, &placement_epoch));
    CHECK(value_epoch == 8 && placement_epoch == 1);

    CHECK(contract(context, operation, host).error.status ==
          VQTC_ERROR_CONFLICT);  // epoch 7 is stale
    identity.value_epoch = 8;
    expect_product(context, operation, fixture, host);

    OK(vqtc_registry_add(registry, &identity.left, 8, 1));
    const vqtc_descriptor impostor = matrix(1, right_axes);
    CHECK(vqtc_registry_add(registry, &impostor, 8, 1) == VQTC_ERROR_CONFLICT);
    OK(vqtc_registry_destroy(registry));
}

void result_names_its_block_and_outlives_its_context() {
    vqtc_operation operation = fixture.operation();
    operation.ranks = 1;
    operation.identity = &fixture_identity;
    vqtc_context *context;
    OK(vqtc_context_create_serial(nullptr, &context));
    vqtc_session *session = open_session(operation, 0);
    const vqtc_provider provider = {sizeof provider,
                                    [](void *, vqtc_rows *rows) { fixture.fill(*rows); }};
    vqtc_result *result, *second;
    OK(vqtc_contract(context, session, &provider, &result));
    CHECK(vqtc_contract(context, session, &provider, &second) == VQTC_ERROR_STATE && !second);
    OK(vqtc_session_destroy(session));
    OK(vqtc_context_close(context, nullptr));

    const uint64_t begin[] = {0, 0}, end[] = {2, 3};
    vqtc_value_ref value, whole;
    OK(vqtc_result_value(result, &value));
    OK(vqtc_descriptor_block(&fixture_identity.output, begin, end, 7, &whole));
    CHECK(std::memcmp(&value, &whole, sizeof value) == 0);
    CHECK(value.tensor.serial == 3 && value.value_epoch == 7 && value.end[1] == 3);
    CHECK(take_values(result) == fixture_transpose);

    vqtc_matrix matrix;
    vqtc_report report = {sizeof report};
    vqtc_context_info info = {sizeof info};
    CHECK(vqtc_result_matrix(result, &matrix) == VQTC_ERROR_STATE);
    CHECK(vqtc_result_destroy(result) == VQTC_ERROR_STATE);
    CHECK(vqtc_session_report(session, &report) == VQTC_ERROR_STATE);
    CHECK(vqtc_session_destroy(session) == VQTC_ERROR_STATE);
    CHECK(vqtc_context_describe(context, &info) == VQTC_ERROR_STATE);
    CHECK(vqtc_context_close(context, nullptr) == VQTC_ERROR_STATE);
}

void handles_are_not_reused_or_confused() {
    vqtc_registry *first, *second;
    OK(vqtc_registry_create(&first));
    OK(vqtc_registry_destroy(first));
    OK(vqtc_registry_create(&second));
    CHECK(vqtc_registry_destroy(first) == VQTC_ERROR_STATE);
    CHECK(vqtc_session_destroy(reinterpret_cast<vqtc_session *>(second)) != VQTC_OK);
    OK(vqtc_registry_destroy(second));

    OK(vqtc_registry_destroy(nullptr));
    OK(vqtc_session_destroy(nullptr));
    OK(vqtc_result_destroy(nullptr));
    OK(vqtc_context_close(nullptr, nullptr));
}

}  // namespace

int main() {
    return run_tests({TEST(steps_over_the_hosts_transport), TEST(bad_steps_publish_nothing),
                      TEST(manifests_name_the_difference), TEST(registry_fences_writes_from_reads),
                      TEST(result_names_its_block_and_outlives_its_context),
                      TEST(handles_are_not_reused_or_confused)});
}
