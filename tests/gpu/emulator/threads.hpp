// The threads of one block, as fibers. A warp runs as far as it can before the next one does, so a
// missing barrier shows.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include <functional>
#include <vector>

constexpr int MaxThreads = 512;

class Threads {
    static constexpr size_t StackBytes = 64 << 10;

    struct Fiber {
        std::vector<char> stack = std::vector<char>(StackBytes);
        jmp_buf resume;
        bool started, finished;
    };

    std::vector<Fiber> fibers = std::vector<Fiber>(MaxThreads);
    std::function<void()> body;
    jmp_buf scheduler;
    bool moved;

    static void enter();

    // Only the start needs a context. Jumps are faster, since they leave the signal mask alone.
    void resume(Fiber &fiber) {
        if (_setjmp(scheduler)) {
            return;
        }
        if (fiber.started) {
            _longjmp(fiber.resume, 1);
        }
        ucontext_t start;
        getcontext(&start);
        start.uc_stack = {fiber.stack.data(), 0, StackBytes};
        makecontext(&start, enter, 0);
        fiber.started = moved = true;
        setcontext(&start);
    }

public:
    int current;

    template <class Condition>
    void wait_until(Condition holds) {
        while (!holds()) {
            yield();
        }
        moved = true;
    }

    [[gnu::noinline]] void yield() {
        if (!_setjmp(fibers[current].resume)) {
            _longjmp(scheduler, 1);
        }
    }

    // Gives false on a deadlock.
    bool run(int count, std::function<void()> kernel) {
        body = std::move(kernel);
        for (Fiber &fiber : fibers) {
            fiber.started = fiber.finished = false;
        }
        for (int left = count; left > 0;) {
            bool any_moved = false;
            for (int warp = 0; warp < count; warp += moved ? 0 : 32) {
                moved = false;
                for (current = warp; current < warp + 32; current++) {
                    if (!fibers[current].finished) {
                        resume(fibers[current]);
                        left -= fibers[current].finished;
                    }
                }
                any_moved |= moved;
            }
            if (!any_moved) {
                return false;
            }
        }
        return true;
    }
};

inline Threads threads;

inline void Threads::enter() {
    threads.body();
    threads.fibers[threads.current].finished = threads.moved = true;
    _longjmp(threads.scheduler, 1);
}
