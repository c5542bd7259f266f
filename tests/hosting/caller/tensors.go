package caller

/*
#include "handles.h"

void callerPoll(void *user, int32_t *cancel);
*/
import "C"

import (
	"math"
	"strings"
	"unsafe"
)

// maxElements bounds an array and the reach of its strides. A larger one gets no data.
const maxElements = 1 << 12

var subscripts = []string{
	"ab,bc->ac", "ab->ba", "ab,ab->", "aa->a", "aab->b", "abc,abd->acd", "ab,cd->dacb", "a,a->a", ",->", "ab,ac->bc",
	"abc,cb->a", "abc->", "abc,d->da",
}

// einsum is one of the subscripts, with an extent for each label and a type for each term.
type einsum struct {
	text    string
	extents [4]C.int64_t
	dtypes  [3]C.int64_t
}

func (h *host) chooseEinsum() einsum {
	e := einsum{text: subscripts[h.choose(len(subscripts))]}
	for i := range e.extents {
		e.extents[i] = h.number([]int{2, 3, 1, 7, 0, 5, 19, 300}[h.choose(8)])
	}
	e.dtypes[0], e.dtypes[1] = h.number(h.choose(2)), h.number(h.choose(2))
	e.dtypes[2] = h.number(int(min(e.dtypes[0], e.dtypes[1])))
	if len(e.terms()) == 2 {
		e.dtypes[1] = h.number(int(e.dtypes[0]))
	}
	return e
}

// terms are the operands, then the output.
func (e einsum) terms() []string { return strings.Split(strings.Replace(e.text, "->", ",", 1), ",") }

func (h *host) subscripts(e einsum) *C.char {
	if h.choose(8) == 7 {
		return h.text(strings.ReplaceAll(e.text, "a", []string{"...", " A", ""}[h.choose(3)]))
	}
	return h.text(e.text)
}

func (h *host) split(axes, ranks int) C.vqtc_split {
	split := C.vqtc_split{
		axis: h.number(h.choose(max(axes, 1))), label: h.number(0), parts: h.number(h.choose(min(ranks, 2) + 1)),
	}
	switch h.choose(8) {
	case 4, 5:
		split.block, split.source = h.number(1+h.choose(3)), h.number(h.choose(min(ranks, 2)))
	case 6:
		split.axis, split.label = 0, h.number('a'+h.choose(4))
	case 7:
		if sizes := zeroed[C.int64_t](&h.script, 8); ranks <= len(sizes) {
			sizes[0], sizes[1] = h.number(h.choose(4)), h.number(h.choose(4))
			split.sizes = &sizes[0]
		}
	}
	return split
}

func (h *host) placement(axes, ranks int) C.vqtc_placement {
	ranks = max(ranks, 1)
	return C.vqtc_placement{
		kind: h.number(h.choose(3 + min(axes, 2))), root: h.number(h.choose(ranks)),
		split: [2]C.vqtc_split{h.split(axes, ranks), h.split(axes, ranks)},
	}
}

func (h *host) layout(e einsum, term, ranks int) C.vqtc_layout {
	labels := e.terms()[term]
	layout := C.vqtc_layout{dtype: e.dtypes[term], axes: h.number(len(labels)), placement: h.placement(len(labels), ranks)}
	for axis := range layout.shape {
		if layout.shape[axis] = 1; axis < len(labels) {
			layout.shape[axis] = h.number(int(e.extents[labels[axis]-'a']))
		}
	}
	return layout
}

// array has data only if all that it can reach lies in h.pool, which the arrays share.
func (h *host) array(layout C.vqtc_layout) C.vqtc_array {
	shape, strides := zeroed[C.int64_t](&h.script, C.VQTC_MAX_AXES), zeroed[C.int64_t](&h.script, C.VQTC_MAX_AXES)
	copy(shape, layout.shape[:])
	array := C.vqtc_array{dtype: layout.dtype, axes: layout.axes, shape: orNull(&h.script, &shape[0])}
	elements, reach := 1.0, 0.0
	for axis, extent := range shape[:min(max(layout.axes, 0), C.VQTC_MAX_AXES)] {
		strides[axis] = h.number(int(min(elements, maxElements)) * []int{1, 1, -1, 1, 1, -1, 2, 0}[h.choose(8)])
		elements *= math.Abs(float64(extent))
		reach += math.Abs(float64(strides[axis]) * (float64(extent) - 1))
	}
	if h.choose(2) == 1 {
		array.strides = &strides[0]
	}
	if h.pool == nil {
		h.pool = zeroed[complex128](&h.script, 4*maxElements)
	}
	if elements <= maxElements && (reach <= maxElements || array.strides == nil) {
		array.data = unsafe.Pointer(orNull(&h.script, &h.pool[maxElements+h.choose(2)*h.choose(256)*8]))
	}
	return array
}

func inC[T any](h *host, values ...T) *T {
	memory := zeroed[T](&h.script, len(values)+1)
	copy(memory, values)
	return orNull(&h.script, &memory[0])
}

func (h *host) einsumOptions() *C.vqtc_einsum_options {
	options := C.vqtc_einsum_options{compensated: h.number(h.choose(2))}
	options.conjugate[0], options.conjugate[1] = h.number(h.choose(2)), h.number(0)
	if h.choose(8) == 7 {
		options.order = h.text([]string{"b", "ba", "a"}[h.choose(3)])
	}
	return sized(&h.script, options)
}

func (h *host) runOptions() *C.vqtc_run_options {
	run := C.vqtc_run_options{
		memory_limit: h.number(0), threads: h.threads(), held_bytes: h.number(0), new_output: h.number(h.choose(2)),
		poll: (*[0]byte)(C.callerPoll),
	}
	if h.choose(2) == 1 {
		run.alpha, run.beta = inC[C.double](h, 2, C.double(h.number(0))), inC(h, C.double(h.number(h.choose(2))), 0)
	}
	return sized(&h.script, run)
}

func (h *host) plan() *C.vqtc_plan { return C.as_vqtc_plan(h.pick(planKind).handle) }

func (h *host) question() *C.vqtc_census {
	return sized(&h.script, C.vqtc_census{
		rank: h.number(h.choose(2) - 1), memory_limit: h.number(maxBytes >> h.choose(12)), threads: h.number(h.choose(3)),
		held_bytes: h.number(0), new_output: h.number(h.choose(2)), same_array: h.number(h.choose(4) / 3),
	})
}

func (h *host) einsum() C.vqtc_status {
	e := h.chooseEinsum()
	var parts []*C.vqtc_tensor
	for term := range e.terms() {
		layout := h.layout(e, term, 1)
		status := keep(h, object{kind: tensorKind}, func(slot **C.vqtc_tensor) C.vqtc_status {
			return C.vqtc_tensor_create(h.context(), inC(h, h.array(layout)), inC(h, layout.placement), slot)
		})
		if status != C.VQTC_OK {
			return status
		}
		parts = append(parts, C.as_vqtc_tensor(h.pick(tensorKind).handle))
	}
	var right *C.vqtc_tensor
	if len(parts) == 3 {
		right = parts[1]
	}
	return C.vqtc_einsum(h.context(), h.subscripts(e), parts[0], right, parts[len(parts)-1], h.einsumOptions(), h.runOptions())
}

// describeTensor passes the description back in: a tensor's own layout must be valid.
func (h *host) describeTensor() C.vqtc_status {
	layout := out[C.vqtc_layout](&h.script)
	status := C.vqtc_tensor_describe(C.as_vqtc_tensor(h.pick(tensorKind).handle), layout, out[C.vqtc_array](&h.script))
	var local C.vqtc_layout
	if status == C.VQTC_OK && layout != nil && C.vqtc_layout_local(layout, 0, 1, &local.shape[0], &local.axes) != C.VQTC_OK {
		panic("a tensor's layout is refused: " + C.GoString(&C.vqtc_last_error().message[0]))
	}
	return status
}

func (h *host) ranks() C.int64_t { return unlessSlow(h.number([]int{1, 1, 4, 6}[h.choose(4)]), 4097) }

func (h *host) localShape() C.vqtc_status {
	ranks := h.ranks()
	return C.vqtc_layout_local(inC(h, h.layout(h.chooseEinsum(), 0, int(ranks))), h.number(h.choose(2)), ranks,
		orNull(&h.script, &zeroed[C.int64_t](&h.script, C.VQTC_MAX_AXES)[0]), out[C.int64_t](&h.script))
}

func (h *host) layouts(e einsum, ranks int) (operands []C.vqtc_layout, output C.vqtc_layout) {
	for term := range e.terms() {
		operands = append(operands, h.layout(e, term, ranks))
	}
	last := len(operands) - 1
	return operands[:last], operands[last]
}

func (h *host) createPlan() C.vqtc_status {
	e, ranks := h.chooseEinsum(), h.ranks()
	operands, output := h.layouts(e, int(ranks))
	return keep(h, object{kind: planKind, einsum: e}, func(slot **C.vqtc_plan) C.vqtc_status {
		return C.vqtc_plan_create(h.subscripts(e), inC(h, operands...), h.number(len(operands)), inC(h, output.placement),
			ranks, h.einsumOptions(), slot)
	})
}

func (h *host) runPlan() C.vqtc_status {
	plan := h.pick(planKind)
	e := plan.einsum
	if e.text == "" {
		e = h.chooseEinsum()
	}
	layouts, output := h.layouts(e, 1)
	var operands []C.vqtc_array
	for _, layout := range layouts {
		operands = append(operands, h.array(layout))
	}
	return C.vqtc_plan_run(h.context(), C.as_vqtc_plan(plan.handle), inC(h, operands...), inC(h, h.array(output)),
		h.runOptions(), sized(&h.script, C.vqtc_report{}))
}
