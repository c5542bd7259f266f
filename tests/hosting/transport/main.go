// Command transport checks package mpi against the contract of group.Transport, on two or more
// ranks. It loads the MPI library that it is given outside the global scope, as mpi4py does.
package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

static void *library;

static int load(const char *path) { return (library = dlopen(path, RTLD_NOW | RTLD_LOCAL)) != NULL; }
static void init(void) { ((int (*)(int *, char ***))dlsym(library, "MPI_Init"))(NULL, NULL); }
static void finalize(void) { ((int (*)(void))dlsym(library, "MPI_Finalize"))(); }
*/
import "C"

import (
	"bytes"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"vqtc/core/group"
	"vqtc/mpi"
)

func init() { runtime.LockOSThread() }

func check(ok bool, format string, args ...any) {
	if !ok {
		log.Panicf(format, args...)
	}
}

func must(err error) { check(err == nil, "%v", err) }

func refused(err error, text string) {
	check(err != nil && strings.Contains(err.Error(), text), "got %v, want an error with %q", err, text)
}

func buffer(size int, fill byte) []byte {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	must(err)
	for i := range data {
		data[i] = fill
	}
	return data
}

type lengths = map[group.Request]int

type ring struct {
	*mpi.Transport
	next, previous int
}

// expect polls until exactly these requests have finished.
func (r ring) expect(want lengths) {
	got, start := lengths{}, r.Now()
	for polls := 1; len(got) < len(want); polls++ {
		done, ok, err := r.Poll()
		must(err)
		if ok {
			got[done.Request] = done.Bytes
			continue
		}
		check(r.Now()-start < 20*time.Second, "only %v of %v finished", got, want)
		r.Idle(polls, r.Now()-start)
	}
	check(maps.Equal(got, want), "got %v, want %v", got, want)
}

func (r ring) barrier() {
	must(r.Barrier(99))
	r.expect(lengths{99: 0})
}

func (r ring) messagesKeepTheirOrder() {
	const large = 1 << 20
	first, second := buffer(large, 0), buffer(large, 0)
	must(r.Receive(1, r.previous, 1, first))
	must(r.Receive(2, r.previous, 1, second))
	must(r.Receive(3, r.previous, 1, nil))
	must(r.SendMatched(4, r.next, 1, buffer(large, byte(r.Rank()+1))))
	must(r.Send(5, r.next, 1, buffer(3, 7)))
	must(r.Send(6, r.next, 1, nil))
	r.expect(lengths{1: large, 2: 3, 3: 0, 4: 0, 5: 0, 6: 0})
	check(bytes.Count(first, []byte{byte(r.previous + 1)}) == large, "the large message changed")
	check(bytes.Equal(second[:4], []byte{7, 7, 7, 0}), "the small message is %v", second[:4])
}

func (r ring) matchedSendsAwaitTheirReceive() {
	if r.Rank() == 0 {
		must(r.SendMatched(1, 1, 2, buffer(8, 1)))
	}
	r.barrier()
	r.barrier()
	switch r.Rank() {
	case 0:
		must(r.Send(2, 1, 0, nil))
		r.expect(lengths{1: 0, 2: 0})
	case 1:
		must(r.Receive(2, 0, 0, nil))
		r.expect(lengths{2: 0})
		must(r.Receive(1, 0, 2, buffer(8, 0)))
		r.expect(lengths{1: 8})
	}
}

func (r ring) longMessagesAreTruncated() {
	for request := range group.Request(3) {
		must(r.Send(request, r.next, 1, buffer(16, 1)))
	}
	r.expect(lengths{0: 0, 1: 0, 2: 0})
	r.barrier()
	for request := range group.Request(3) {
		must(r.Receive(request, r.previous, 1, buffer(8, 0)))
	}
	r.expect(lengths{0: group.Truncated, 1: group.Truncated, 2: group.Truncated})
}

func (r ring) withdrawnReceivesAllocateNothing() {
	into := buffer(8, 0)
	allocations := testing.AllocsPerRun(100, func() {
		err := r.Receive(1, r.previous, 0, into)
		_, early, _ := r.Poll()
		if err != nil || early || r.Cancel(1) != nil {
			log.Panic("a receive failed or finished with no message")
		}
		done, ok, err := r.Poll()
		for polls := 1; !ok && err == nil; polls++ {
			r.Idle(polls, 0)
			done, ok, err = r.Poll()
		}
		if done.Bytes != group.Withdrawn {
			log.Panic("a cancelled receive was not withdrawn")
		}
	})
	check(allocations == 0, "%v allocations per request", allocations)
}

func (r ring) allgatherIsInRankOrder() {
	all := buffer(2*r.Size(), 0)
	must(r.Allgather(1, buffer(2, byte(r.Rank())), all))
	r.expect(lengths{1: 0})
	for i, value := range all {
		check(int(value) == i/2, "gathered %v", all)
	}
}

// world tries the integers that the three ABIs give MPI_COMM_WORLD. Exactly one may be accepted.
func world(library *mpi.Library) mpi.Comm {
	var accepted []mpi.Comm
	for _, integer := range []int32{0, 0x44000000, 0x101} {
		if comm, err := library.Comm(integer); err == nil {
			accepted = append(accepted, comm)
		}
	}
	check(len(accepted) == 1, "%d integers were taken for MPI_COMM_WORLD", len(accepted))
	return accepted[0]
}

func main() {
	_, err := mpi.Bind()
	refused(err, "no MPI library")
	check(C.load(C.CString(os.Args[1])) != 0, "cannot load %s", os.Args[1])
	_, err = mpi.Bind()
	refused(err, "not initialised")
	C.init()
	library, err := mpi.Bind()
	must(err)
	transport, err := world(library).Duplicate(time.Minute, func(line string) { log.Panic(line) })
	must(err)
	rank, size := transport.Rank(), transport.Size()
	check(size > 1, "run this on two or more ranks")
	r := ring{transport, (rank + 1) % size, (rank + size - 1) % size}
	for _, test := range []func(){
		r.messagesKeepTheirOrder, r.matchedSendsAwaitTheirReceive, r.longMessagesAreTruncated,
		r.withdrawnReceivesAllocateNothing, r.allgatherIsInRankOrder,
	} {
		test()
		r.barrier()
	}
	refused(r.Send(1, size, 0, nil), "MPI failed while sending")
	transport.Free()
	C.finalize()
	refused(library.Check(), "finalised")
	if rank == 0 {
		fmt.Println("passed on", library.Version)
	}
	C.exit(0) // MPICH signs off from its launcher in an atexit handler, which Go's exit skips
}
