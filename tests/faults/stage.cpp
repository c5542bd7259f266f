// Usage: stage LOGS TIMEOUT VICTIM STAGE FAULT
// One contraction and a close, during which the victim stops itself (FAULT is "stop"), kills itself
// ("kill") or sleeps (seconds). The library has no hook for this: the MPI profiling interface shows
// which stage it has reached. Each rank writes to LOGS/RANK, since mpiexec may drop the last
// output.
#include <csignal>
#include <ctime>
#include <map>

#include "../cpp/operands.hpp"

namespace {

// Tag 0 carries notes, whose first byte is a kind of core/group/note.go. The other tags carry data.
enum Kind : char { data = 0, vote = 1, ready = 5, stop = 6, ack = 7 };
enum Moment { sending, received, providing, entering_barrier };
using Event = std::pair<Moment, Kind>;

struct Stage {
    Event on_worker, on_coordinator;
};

const std::map<std::string, Stage> stages = {
    {"admission", {{sending, vote}, {sending, vote}}},
    {"produce", {{providing, data}, {providing, data}}},
    {"transfer", {{sending, data}, {sending, data}}},
    {"consume", {{received, data}, {received, data}}},
    {"READY", {{sending, ready}, {sending, ready}}},
    {"clean-up", {{received, stop}, {sending, stop}}},
    {"ACK", {{sending, ack}, {received, ack}}},
    {"barrier", {{entering_barrier, data}, {entering_barrier, data}}},
};

const Event *armed;
std::string fault;

void reach(Event event) {
    if (!armed || event != *armed) return;
    armed = nullptr;
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    std::fprintf(stderr, "struck: %.3f\n", now.tv_sec + 1e-9 * now.tv_nsec);
    if (fault == "stop" || fault == "kill") {
        raise(fault == "stop" ? SIGSTOP : SIGKILL);
        pause();  // a launcher may send SIGCONT before it ends the job
    } else {
        const long nanoseconds = 1e9 * std::stod(fault);
        for (timespec left = {nanoseconds / 1000000000, nanoseconds % 1000000000};
             nanosleep(&left, &left);) {
        }
    }
}

Kind kind_of(const void *message, int tag) {
    return tag == 0 ? *static_cast<const Kind *>(message) : data;
}

struct Receive {
    const void *buffer;
    int tag;
};
std::map<MPI_Request, Receive> receives;

}  // namespace

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
    reach({sending, kind_of(buffer, tag)});
    return PMPI_Isend(buffer, count, type, peer, tag, comm, request);
}

// Strikes with the data in flight.
int MPI_Issend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
               MPI_Request *request) {
    const int code = PMPI_Issend(buffer, count, type, peer, tag, comm, request);
    reach({sending, kind_of(buffer, tag)});
    return code;
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
    const int code = PMPI_Irecv(buffer, count, type, peer, tag, comm, request);
    receives[*request] = {buffer, tag};
    return code;
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *done, MPI_Status *status) {
    const std::vector<MPI_Request> before(requests, requests + count);
    const int code = PMPI_Testany(count, requests, index, done, status);
    if (*done && *index != MPI_UNDEFINED)
        if (const auto receive = receives.extract(before[*index]))
            reach({received, kind_of(receive.mapped().buffer, receive.mapped().tag)});
    return code;
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request) {
    reach({entering_barrier, data});
    return PMPI_Ibarrier(comm, request);
}

int main(int argc, char **argv) {
    start_mpi();
    CHECK(argc == 6);
    CHECK(std::freopen((argv[1] + ("/" + std::to_string(rank))).c_str(), "a", stderr));
    std::setbuf(stderr, nullptr);
    std::fprintf(stderr, "pid: %d\n", getpid());

    // A compensated sum of this size is shared by output blocks, so every rank sends and receives.
    const Operands operands = random_operands(2400, 72, 48);
    const vqtc_operation operation = operands.operation(VQTC_COMPENSATED, VQTC_OWNERS_CYCLIC);
    const std::vector<double> expected =
        rank == 0 ? reference(operands, operation) : std::vector<double>();
    broadcast("start together", 0);

    bool failed;
    {
        vqtc_context_options options = {sizeof options};
        options.timeout = std::stod(argv[2]);
        Context context(options);
        const Stage &stage = stages.at(argv[4]);
        if (rank == std::stoi(argv[3]))
            armed = rank == 0 ? &stage.on_coordinator : &stage.on_worker;
        fault = argv[5];

        const Host host = {[&](vqtc_rows &request) {
            if (request.first >= operands.rows / 2) reach({providing, data});
            operands.fill(request);
        }};
        const Outcome outcome = contract(context, operation, host);
        failed = outcome.error.status != VQTC_OK;
        if (failed)
            std::fprintf(stderr, "error: %d %d %s\n", outcome.error.status, outcome.error.rank,
                         outcome.error.message);
        if (outcome.published)
            std::fprintf(stderr, "result: %s\n",
                         same_bits(outcome.values, expected) ? "right" : "wrong");
    }
    std::fprintf(stderr, "closed: cleanly\n");
    MPI_Finalize();
    return failed ? 3 : 0;
}
