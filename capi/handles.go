package main

// #include <stdint.h>
import "C"

import (
	"sync"
	"sync/atomic"

	"vqtc/core/fault"
)

// A handle is a number that C sees as an opaque pointer. Zero is NULL.
type handle = C.uintptr_t

// One counter serves all kinds, so no handle is ever valid twice or as another kind.
var handlesIssued atomic.Uint64

func newHandle() handle {
	const base, alignment = 1 << 40, 16 // unlike a small integer passed by mistake
	return handle(base + alignment*handlesIssued.Add(1))
}

// table holds the live objects of one kind.
type table[T any] struct {
	kind    string
	mutex   sync.Mutex
	entries map[handle]*entry[T]
	// latest spares a loop on one object the lock and the map. It changes only under the lock.
	latest atomic.Pointer[entry[T]]
}

type entry[T any] struct {
	handle handle
	value  T
	busy   atomic.Bool
}

func newTable[T any](kind string) *table[T] {
	return &table[T]{kind: kind, entries: map[handle]*entry[T]{}}
}

func (t *table[T]) add(value T) handle {
	h := newHandle()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.entries[h] = &entry[T]{handle: h, value: value}
	return h
}

func (t *table[T]) find(h handle) (*entry[T], error) {
	if latest := t.latest.Load(); latest != nil && latest.handle == h {
		return latest, nil
	}
	t.mutex.Lock()
	found := t.entries[h]
	t.latest.Store(found)
	t.mutex.Unlock()
	switch {
	case h == 0:
		return nil, fault.New(fault.Argument, "the %s is NULL", t.kind)
	case found == nil:
		return nil, fault.New(fault.State, "this %s has been closed or destroyed, or is not a %[1]s", t.kind)
	}
	return found, nil
}

// acquire gives the caller sole use of an object until it calls release or remove.
func (t *table[T]) acquire(h handle) (*entry[T], error) {
	found, err := t.find(h)
	if err == nil && !found.busy.CompareAndSwap(false, true) {
		return nil, fault.New(fault.State,
			"this %s is in use, by another thread or by the call that is running this callback", t.kind)
	}
	return found, err
}

func (e *entry[T]) release() { e.busy.Store(false) }

// remove ends an acquired handle. Its entry stays busy for any thread that has just found it.
func (t *table[T]) remove(h handle) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.entries, h)
	t.latest.Store(nil)
}

// use runs body with sole use of the object.
func (t *table[T]) use(h handle, body func(T) error) error {
	acquired, err := t.acquire(h)
	if err != nil {
		return err
	}
	defer acquired.release()
	return body(acquired.value)
}

// share runs body on an object that is immutable or safe for concurrent use.
func (t *table[T]) share(h handle, body func(T) error) error {
	found, err := t.find(h)
	if err != nil {
		return err
	}
	return body(found.value)
}

// destroy ends a handle and then its object. NULL is ignored.
func (t *table[T]) destroy(h handle, end func(T)) error {
	if h == 0 {
		return nil
	}
	acquired, err := t.acquire(h)
	if err == nil {
		t.remove(h)
		end(acquired.value)
	}
	return err
}

// create stores the handle that build returns, or NULL if it fails.
func create(name string, out *handle, build func() (handle, error)) (err error) {
	if err = clearHandle(name, out); err == nil {
		*out, err = build()
	}
	return err
}

func clearHandle(name string, out *handle) error {
	err := checkPointer(name, out)
	if err == nil {
		*out = 0
	}
	return err
}
