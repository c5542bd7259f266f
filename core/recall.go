package core

import (
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/plan"
)

// A context keeps its latest small calls, so that a loop pays once for their checks and their tables.
// It keeps none of their memory: the ledger is at its baseline between calls.
const (
	keptCalls, keptSteps = 32, 4
	// Above this many flops, making the tables anew takes under a hundredth of the time.
	smallWork = 1 << 26
	// keptControlBytes rules out tables that grow with the ranks or the threads.
	keptControlBytes = plan.RunBytes + 2*plan.ThreadBytes + 16<<10
)

// form is all of an array but its address.
type form struct {
	Array
	hasData bool
}

func formsOf(operands []Array, out *Array) []form {
	forms := make([]form, len(operands)+1)
	for i := range forms {
		a := out
		if i < len(operands) {
			a = &operands[i]
		}
		forms[i] = form{Array{DType: a.DType, Shape: slices.Clone(a.Shape), Strides: slices.Clone(a.Strides)}, a.Data != nil}
	}
	return forms
}

func (f *form) at(data unsafe.Pointer) Array {
	return Array{Data: data, DType: f.DType, Shape: f.Shape, Strides: f.Strides}
}

// fits reports whether an array passes every check that one of this form has passed.
func (f *form) fits(a *Array) bool {
	same := func(x, y []int) bool { return slices.Equal(x, y) && (x == nil) == (y == nil) }
	return f.DType == a.DType && same(f.Shape, a.Shape) && same(f.Strides, a.Strides) && f.hasData == (a.Data != nil) && uintptr(a.Data)%8 == 0
}

// reach is the offsets of the lowest byte of a checked array, and of the one past its highest.
type reach struct{ low, high int }

func reachOf(a *Array) (r reach) {
	r.high = a.DType.Bytes() * ints.Bit(a.Data != nil)
	for axis, extent := range a.Shape {
		last := (extent - 1) * a.Stride(axis)
		r.low, r.high = r.low+min(last, 0), r.high+max(last, 0)
	}
	return r
}

// memo is what tells whether a kept call can stand for a new one.
type memo struct {
	// Each has the operands' and then out's. reaches is nil until the call is kept.
	forms   []form
	reaches []reach
	twins   []int
}

// twinOf is the first operand that starts where one does. Some programs take the two for one array.
func twinOf(operands []Array, operand int) (twin int) {
	for operands[twin].Data != operands[operand].Data {
		twin++
	}
	return twin
}

// recall takes a kept call whose checks, choices and tables hold for these arguments, if there is one.
func (c *Context) recall(p *Plan, operands []Array, out *Array, o *RunOptions) *call {
	for i, k := range slices.Backward(c.recent) {
		if k.plan == p && k.resembles(operands, out, o) && k.adopt(operands, out, o) {
			c.recent = slices.Delete(c.recent, i, i+1)
			return k
		}
	}
	return nil
}

func (k *call) resembles(operands []Array, out *Array, o *RunOptions) bool {
	was, last := &k.given, len(k.operands)
	if len(operands) != last || was.MemoryLimit != o.MemoryLimit || was.Threads != o.Threads || was.HeldBytes != o.HeldBytes ||
		was.DeviceHeldBytes != o.DeviceHeldBytes || was.NewOutput != o.NewOutput || !k.forms[last].fits(out) {
		return false
	}
	for i := range operands {
		if !k.forms[i].fits(&operands[i]) || k.twins[i] != twinOf(operands, i) || k.meetsOut(i, operands[i].Data, out.Data) {
			return false
		}
	}
	return true
}

// meetsOut reports whether the addresses that an operand spans meet those that out does.
func (k *call) meetsOut(operand int, data, out unsafe.Pointer) bool {
	gap, its, outs := int(uintptr(data)-uintptr(out)), k.reaches[operand], k.reaches[len(k.operands)]
	return its.high > 0 && outs.high > 0 && gap+its.low < outs.high && outs.low < gap+its.high
}

// adopt gives the call the new addresses and scalars, unless those call for an out of another dtype.
func (k *call) adopt(operands []Array, out *Array, o *RunOptions) bool {
	dtype := k.target.DType
	k.given = *o
	if k.readScalars(); k.target.DType != dtype {
		k.target.DType, k.given.Poll = dtype, nil
		return false
	}
	k.report.SentBytes, k.report.ReceivedBytes = 0, 0
	for i := range operands {
		if k.reaches[i].high > 0 {
			k.operands[i].Data = operands[i].Data
		}
	}
	if k.reaches[len(operands)].high > 0 {
		k.out.Data = out.Data
	}
	return true
}

func (c *Context) isSmall(e *execution) bool {
	return c.device == nil && e.flops <= smallWork && e.Census[plan.ItemControl].Bytes <= keptControlBytes
}

// worthKeeping leaves out calls with callbacks, whose checks depend on more than the forms.
func (k *call) worthKeeping() bool {
	if e := k.plan.einsum; k.staged || e.Provided() || e.Options.StreamedOutput {
		return false
	} else if k.program != nil {
		for i := range k.program.steps {
			if k.program.steps[i].run != nil {
				return true
			}
		}
		return false
	}
	return k.isSmall(&k.single.execution)
}

func (e *execution) forget() {
	e.Arrays[plan.Left].Data, e.Arrays[plan.Right].Data, e.Arrays[plan.Out].Data, e.Provider.Poll = nil, nil, nil, nil
}

// keep takes a call that has succeeded, if it is small, without its pointers into the caller's memory.
func (c *Context) keep(k *call) {
	if !k.worthKeeping() {
		return
	}
	if k.reaches == nil {
		for i := range k.operands {
			k.reaches = append(k.reaches, reachOf(&k.operands[i]))
		}
		k.reaches = append(k.reaches, reachOf(&k.out))
	}
	for i := range k.operands {
		k.operands[i].Data = nil
	}
	k.out.Data, k.given.Poll, k.given.Provide, k.given.Consume = nil, nil, nil, nil
	if k.single.forget(); k.program != nil {
		clear(k.program.arrays)
		k.program.result = Array{}
		for i := range k.program.steps {
			k.program.steps[i].forget()
		}
	}
	if len(c.recent) == keptCalls {
		c.recent = slices.Delete(c.recent, 0, 1)
	}
	c.recent = append(c.recent, k)
}
