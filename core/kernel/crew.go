package kernel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"vqtc/core/fault"
)

// resetRounding gives the thread the default floating-point settings: round to nearest, keep
// subnormals, no traps. Go's threads otherwise keep whatever the host had when it loaded us.
func resetRounding()

// spinTime is how long a thread looks for more work before it sleeps. Waking takes about as long
// as a small batch of rows does.
const spinTime = 200 * time.Microsecond

// Crew runs numbered tasks on the calling thread and on helper threads. Whoever is free claims the
// next task, so the caller never waits for a helper to wake.
type Crew struct {
	task                  func(index int, onCaller bool)
	unclaimed, unfinished atomic.Int32
	finished              chan struct{}
	failure               atomic.Pointer[error]
}

// helpers are shared by the whole process and never end.
var helpers = struct {
	sync.Mutex
	count int
	calls chan *Crew
}{calls: make(chan *Crew, MaxThreads)}

func hire(count int) {
	helpers.Lock()
	defer helpers.Unlock()
	for ; helpers.count < count; helpers.count++ {
		go func() {
			runtime.LockOSThread()
			resetRounding()
			for {
				await(helpers.calls).work(false)
			}
		}()
	}
}

func await[T any](from chan T) T {
	for start := time.Now(); time.Since(start) < spinTime; {
		select {
		case value := <-from:
			return value
		default:
			// Threads may outnumber the CPUs, as when mpiexec binds a rank to one core.
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
	return <-from
}

// Run returns once that many tasks are over.
func (c *Crew) Run(tasks int, task func(index int, onCaller bool)) error {
	if tasks == 1 {
		task(0, true)
		return nil
	}
	if c.task = task; c.finished == nil {
		c.finished = make(chan struct{}, 1)
	}
	hire(tasks - 1)
	c.unfinished.Store(int32(tasks))
	c.unclaimed.Store(int32(tasks))
	for range tasks - 1 {
		select {
		case helpers.calls <- c:
		default:
		}
	}
	c.work(true)
	await(c.finished)
	if failure := c.failure.Swap(nil); failure != nil {
		return *failure
	}
	return nil
}

func (c *Crew) work(onCaller bool) {
	for left := c.unclaimed.Load(); left > 0; left = c.unclaimed.Load() {
		if !c.unclaimed.CompareAndSwap(left, left-1) {
			continue
		}
		if err := c.attempt(int(left-1), onCaller); err != nil {
			failure := err
			c.failure.Store(&failure)
		}
		if c.unfinished.Add(-1) == 0 {
			c.finished <- struct{}{}
		}
	}
}

func (c *Crew) attempt(index int, onCaller bool) (err error) {
	defer fault.Recover(&err)
	c.task(index, onCaller)
	return nil
}
