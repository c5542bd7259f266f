// vqtc for C++17: a header-only layer over vqtc.h, whose rules it keeps.
//
// Objects end with their scope, failures are exceptions, and callbacks are lambdas, which may
// throw. get() gives an object's C handle, for whatever this layer leaves to vqtc.h.
#ifndef VQTC_HPP
#define VQTC_HPP

#if !defined(VQTC_NO_MPI) && __has_include(<mpi.h>)
#include <mpi.h>
#endif

#include "vqtc/blocks.hpp"
#include "vqtc/einsum.hpp"
#include "vqtc/rows.hpp"
#include "vqtc/streams.hpp"

namespace vqtc {

// May differ between ranks. vqtc_context_options has the defaults.
struct Options {
    Bytes memory_limit = 0;
    int threads = 0;
    double timeout = 0;  // seconds
    std::string device = "cpu";
    Bytes device_memory_limit = 0;
    std::string kernel{};
};

class Context {
public:
    // A context of one rank that touches no MPI.
    explicit Context(const Options &options = {}) { open(options, vqtc_context_create_serial); }

#ifdef MPI_VERSION
    // Collective. The context works on its own duplicate of comm.
    explicit Context(MPI_Comm comm, const Options &options = {}) {
        // Outside MPI's lifetime, converting a communicator would end the program.
        int started = 0, ended = 0;
        MPI_Initialized(&started);
        MPI_Finalized(&ended);
        int32_t number = 0;
#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION >= 1
        if (started && !ended) number = MPI_Comm_toint(comm);
#else
        if (started && !ended) number = MPI_Comm_c2f(comm);
#endif
        open(options, [number](const vqtc_context_options *native, vqtc_context **handle) {
            return vqtc_context_create(number, native, handle);
        });
    }
#endif

    Context(Context &&other) noexcept
        : shared_(other.shared_), owns_(std::exchange(other.owns_, false)) {}
    Context &operator=(Context &&other) noexcept {
        if (this != &other) {
            end();
            shared_ = other.shared_;
            owns_ = std::exchange(other.owns_, false);
        }
        return *this;
    }

    // Collective. While an exception unwinds it abandons instead, so that no rank is left waiting.
    ~Context() { end(); }

    void close() {
        check(vqtc_context_close(get(), nullptr));
        owns_ = false;
    }

    // Closes on a rank that cannot go on. The others get a FatalError with this reason.
    void abandon(const std::string &reason) {
        check(vqtc_context_abandon(get(), reason.c_str(), nullptr));
        owns_ = false;
    }

    int rank() const noexcept { return shared_->rank; }
    int ranks() const noexcept { return shared_->ranks; }
    vqtc_context *get() const noexcept { return owns_ ? shared_->handle : nullptr; }

    vqtc_context_info info() const {
        auto info = detail::sized<vqtc_context_info>();
        check(vqtc_context_describe(get(), &info));
        return info;
    }

    // This rank's account of the latest operation.
    vqtc_record record() const {
        auto record = detail::sized<vqtc_record>();
        check(vqtc_context_record(get(), &record));
        return record;
    }

    // Is called about every 100 ms of each later operation, and at its end. nullptr stops that.
    void on_progress(std::function<void(const vqtc_progress &)> observer) {
        vqtc_progress_callback *const relay = [](void *user,
                                                 const vqtc_progress *progress) noexcept {
            auto &context = *static_cast<detail::Shared *>(user);
            context.catcher.run([&] { context.progress(*progress); });
        };
        check(vqtc_context_set_progress(get(), observer ? relay : nullptr, shared_.get()));
        shared_->progress = std::move(observer);
    }

    // Makes each later call wait for what a cudaStream_t has queued by then.
    void follow(void *stream) { check(vqtc_context_follow(get(), stream)); }

    // Collective. local is this rank's part, which is not copied, or std::nullopt if it has none.
    Tensor tensor(const std::optional<Array> &local, const Placement &placement = {}) {
        const vqtc_array *part = shared_->prepare([&] { return local ? &local->get() : nullptr; });
        vqtc_tensor *handle;
        check(vqtc_tensor_create(get(), part, &placement.get(), &handle));
        return Tensor(handle, !local || local->writable());
    }

    // Collective. Any block may be on any one rank. Its values are not copied.
    Blocks blocks(const std::vector<Axis> &axes, const std::vector<Block> &mine) {
        const auto tables = shared_->prepare([&] { return detail::BlockTables(axes, mine); });
        const vqtc_block_list list = tables.list();
        vqtc_blocks *handle;
        check(vqtc_blocks_create(get(), &list, &handle));
        return Blocks(handle, tables.writable);
    }

    // Collective. out = alpha * einsum(subscripts, operands) + beta * out.
    void einsum(const std::string &subscripts, std::vector<Operand> operands, const Operand &out,
                const RunOptions &run = {}, const EinsumOptions &options = {}) {
        const auto arguments = collect(std::move(operands), out, options);
        if (arguments->has_blocks)
            einsum_on_blocks(subscripts, *arguments, run);
        else
            shared_->prepare([&] { return Einsum(shared_, subscripts, arguments); })(run);
    }

    // Collective. The result is new blocks, which are shared out among the ranks.
    Blocks einsum_to_blocks(const std::string &subscripts, std::vector<Operand> operands,
                            const RunOptions &run = {}, const EinsumOptions &options = {}) {
        return einsum_on_blocks(subscripts, *collect(std::move(operands), std::nullopt, options),
                                run)
            .value();
    }

    // An einsum without Blocks, to be asked about or run many times.
    Einsum prepare(const std::string &subscripts, std::vector<Operand> operands, const Operand &out,
                   const EinsumOptions &options = {}) const {
        return {shared_, subscripts,
                std::make_shared<detail::Arguments>(std::move(operands), out, options)};
    }

    // Collective. The same with Blocks. Without an out, each run gives new blocks.
    BlocksEinsum prepare_blocks(const std::string &subscripts, std::vector<Operand> operands,
                                const std::optional<Operand> &out = std::nullopt,
                                const EinsumOptions &options = {}) {
        return {shared_, subscripts, collect(std::move(operands), out, options)};
    }

    // Collective. provide(Rows<Element> &) is asked for each of this rank's rows once, in order.
    template <class Element, class Provider>
    Result<Element> contract(const Operation &operation, Provider &&provide,
                             const ContractOptions &options = {}) {
        const auto session = shared_->prepare([&] {
            const Operation complete = completed<Element>(operation);
            vqtc_session *handle;
            check(vqtc_session_create(&complete, rank(), options.cap.count(),
                                      options.provider_bytes, options.registry, &handle));
            return std::shared_ptr<vqtc_session>(handle, vqtc_session_destroy);
        });
        detail::Call call{*shared_, options.cancelled, [&](vqtc_rows &native) {
                              Rows<Element> rows(native);
                              provide(rows);
                          }};
        auto provider = detail::sized<vqtc_provider>();
        call.attach(provider);
        provider.max_rows = options.max_rows;
        provider.provide = [](void *user, vqtc_rows *rows) noexcept {
            rows->provided = decltype(call)::serve(user, *rows) ? rows->count : 0;
        };
        vqtc_result *handle = nullptr;
        const vqtc_status status = vqtc_contract(get(), session.get(), &provider, &handle);
        Result<Element> result(handle);
        shared_->catcher.finish(status);
        return result;
    }

    // The smallest cap with which this rank would run that contraction.
    template <class Element>
    int64_t required_bytes(const Operation &operation, int64_t provider_bytes = 0) const {
        const Operation complete = completed<Element>(operation);
        int64_t bytes;
        check(vqtc_session_required_bytes(&complete, rank(), provider_bytes, &bytes));
        return bytes;
    }

private:
    template <class Create>
    void open(const Options &options, Create create) {
        auto native = detail::sized<vqtc_context_options>();
        native.threads = options.threads;
        native.timeout = options.timeout;
        native.kernel = options.kernel.c_str();
        native.device = options.device.c_str();
        vqtc_error refusal;
        try {
            native.memory_limit = options.memory_limit.count();
            native.device_memory_limit = options.device_memory_limit.count();
        } catch (const Error &error) {
            native.refusal = &(refusal = error.get());
        }
        check(create(&native, &shared_->handle));
        const vqtc_context_info opened = info();
        shared_->rank = static_cast<int>(opened.rank);
        shared_->ranks = static_cast<int>(opened.ranks);
    }

    std::shared_ptr<const detail::Arguments> collect(std::vector<Operand> operands,
                                                     const std::optional<Operand> &out,
                                                     const EinsumOptions &options) {
        return shared_->prepare(
            [&] { return std::make_shared<detail::Arguments>(std::move(operands), out, options); });
    }

    std::optional<Blocks> einsum_on_blocks(const std::string &subscripts,
                                           const detail::Arguments &given,
                                           const RunOptions &options) {
        return detail::run_on_blocks(*shared_, options, [&](auto run, auto result) {
            return vqtc_blocks_einsum(get(), subscripts.c_str(), given.operands.data(),
                                      given.count(), &given.out, &given.options, run, nullptr,
                                      result);
        });
    }

    void end() noexcept {
        if (std::uncaught_exceptions() > exceptions_at_birth_)
            vqtc_context_abandon(get(), "a C++ exception left the context's scope", nullptr);
        else
            vqtc_context_close(get(), nullptr);
    }

    template <class Element>
    Operation completed(Operation operation) const {
        operation.ranks = ranks();
        operation.dtype = dtype_of<Element>();
        return operation;
    }

    std::shared_ptr<detail::Shared> shared_ = std::make_shared<detail::Shared>();
    bool owns_ = true;
    int exceptions_at_birth_ = std::uncaught_exceptions();
};

}  // namespace vqtc

#endif
