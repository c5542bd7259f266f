// Part of vqtc.hpp: exceptions, and how they are kept out of C.
#ifndef VQTC_ERRORS_HPP
#define VQTC_ERRORS_HPP

#include <cstdio>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "../vqtc.h"

namespace vqtc {

// A collective call throws the same one on every rank. On the rank whose callback threw, that
// exception is nested in it: see std::rethrow_if_nested.
class Error : public std::runtime_error {
public:
    explicit Error(const vqtc_error &error) : std::runtime_error(error.message), error_(error) {}

    vqtc_status status() const noexcept { return error_.status; }
    int rank() const noexcept { return error_.rank; }  // where it went wrong, or -1
    int64_t row() const noexcept { return error_.row; }
    const vqtc_error &get() const noexcept { return error_; }

private:
    vqtc_error error_;
};

struct AdmissionError : Error {
    using Error::Error;
    int64_t required_bytes() const noexcept { return get().required_bytes; }
    int64_t cap() const noexcept { return get().cap; }
};

// After this, the context can only be closed.
struct FatalError : Error {
    using Error::Error;
};

namespace detail {

template <class Kind>
[[noreturn]] void raise(const vqtc_error &error, std::exception_ptr cause) {
    if (!cause) throw Kind(error);
    try {
        std::rethrow_exception(cause);
    } catch (...) {
        std::throw_with_nested(Kind(error));
    }
}

[[noreturn]] inline void raise_last_error(std::exception_ptr cause = nullptr) {
    const vqtc_error &error = *vqtc_last_error();
    switch (error.status) {
        case VQTC_ERROR_ADMISSION:
            raise<AdmissionError>(error, cause);
        case VQTC_ERROR_ABANDONED:
        case VQTC_ERROR_TIMEOUT:
        case VQTC_ERROR_TRANSPORT:
            raise<FatalError>(error, cause);
        default:
            raise<Error>(error, cause);
    }
}

inline vqtc_error argument_error(const char *message) noexcept {
    vqtc_error error{VQTC_ERROR_ARGUMENT, -1, -1, 0, 0, {}};
    std::snprintf(error.message, sizeof error.message, "%s", message);
    return error;
}

inline void require(bool holds, const char *otherwise) {
    if (!holds) throw Error(argument_error(otherwise));
}

// The exception that is being handled, as the other ranks will hear of it.
inline vqtc_error current_error() noexcept {
    try {
        throw;
    } catch (const Error &error) {
        return error.get();
    } catch (const std::exception &error) {
        return argument_error(error.what());
    } catch (...) {
        return argument_error("an exception that is no std::exception was thrown");
    }
}

// Holds the first exception of a call's callbacks until the call has returned from C.
class Catcher {
public:
    // Says whether the body returned. If not, the reason goes to message, unless that is null.
    template <class Body>
    bool run(Body &&body, char *message = nullptr) noexcept {
        try {
            body();
            return true;
        } catch (...) {
            if (!caught_) caught_ = std::current_exception();
            if (message) std::snprintf(message, VQTC_TEXT_BYTES, "%s", current_error().message);
            return false;
        }
    }

    bool caught() const noexcept { return bool(caught_); }

    void finish(vqtc_status status) {
        const std::exception_ptr cause = std::exchange(caught_, nullptr);
        if (status != VQTC_OK) raise_last_error(cause);
        if (cause) std::rethrow_exception(cause);  // it came too late to stop the call
    }

private:
    std::exception_ptr caught_;
};

// A C struct with its defaults.
template <class Struct>
Struct sized() noexcept {
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

}  // namespace detail

// Turns the status of any function in vqtc.h into an exception.
inline void check(vqtc_status status) {
    if (status != VQTC_OK) detail::raise_last_error();
}

}  // namespace vqtc

#endif
