package caller

// #include "handles.h"
import "C"

import (
	"math"
	"unsafe"

	"vqtc/core/plan"
)

type call struct {
	name string
	make func(*host) C.vqtc_status
}

var calls []call

// The table is filled here because providers refer back to it.
func init() {
	calls = []call{
		{"context_create_serial", (*host).createContext},
		{"session_create", (*host).createSession},
		{"contract", (*host).contract},
		{"session_produce", (*host).produce},
		{"session_consume", (*host).consume},
		{"session_retire", (*host).retire},
		{"session_publish", (*host).publish},
		{"all the steps", (*host).allSteps},
		{"session_manifest", func(h *host) C.vqtc_status {
			manifest := out[C.vqtc_packet](&h.script)
			return h.copyPacket(C.vqtc_session_manifest(h.session(), manifest), manifest, &h.manifest)
		}},
		{"session_check_manifest", func(h *host) C.vqtc_status {
			data, size := h.damage(h.manifest)
			return C.vqtc_session_check_manifest(h.session(), data, size)
		}},
		{"session_contribution", func(h *host) C.vqtc_status {
			return C.vqtc_session_contribution(h.session(), h.number(0), out[C.vqtc_contribution](&h.script))
		}},
		{"session_report", func(h *host) C.vqtc_status {
			return C.vqtc_session_report(h.session(), sized(&h.script, C.vqtc_report{}))
		}},
		{"session_required_bytes", func(h *host) C.vqtc_status {
			return C.vqtc_session_required_bytes(sized(&h.script, h.operation()), h.number(0), h.number(0), out[C.int64_t](&h.script))
		}},
		{"session_preferred_bytes", func(h *host) C.vqtc_status {
			return C.vqtc_session_preferred_bytes(sized(&h.script, h.operation()), h.number(0), h.number(0), h.number(0),
				out[C.int64_t](&h.script))
		}},
		{"close or destroy", func(h *host) C.vqtc_status {
			kind := kind(h.choose(int(kinds)))
			return h.end(kind, h.pick(kind))
		}},
		{"context_abandon", (*host).abandon},
		{"context_describe", func(h *host) C.vqtc_status {
			return C.vqtc_context_describe(h.context(), sized(&h.script, C.vqtc_context_info{}))
		}},
		{"context_create without MPI", func(h *host) C.vqtc_status {
			return refusal(keep(h, object{}, func(slot **C.vqtc_context) C.vqtc_status {
				return C.vqtc_context_create(C.int32_t(h.number(0)), h.options(), slot)
			}), C.VQTC_ERROR_STATE)
		}},
		{"contract_decline", (*host).decline},
		{"result_matrix", (*host).readResult},
		{"result_value", func(h *host) C.vqtc_status {
			return C.vqtc_result_value(h.result(), out[C.vqtc_value_ref](&h.script))
		}},
		{"registry_create", func(h *host) C.vqtc_status {
			return keep(h, object{kind: registryKind}, func(slot **C.vqtc_registry) C.vqtc_status { return C.vqtc_registry_create(slot) })
		}},
		{"registry_add", func(h *host) C.vqtc_status {
			return C.vqtc_registry_add(h.registry(), h.leftDescriptor(), h.unsigned(1), h.unsigned(1))
		}},
		{"registry_epochs", func(h *host) C.vqtc_status {
			return C.vqtc_registry_epochs(h.registry(), h.tensor(), out[C.uint64_t](&h.script), out[C.uint64_t](&h.script))
		}},
		{"registry_begin_write", func(h *host) C.vqtc_status { return C.vqtc_registry_begin_write(h.registry(), h.tensor()) }},
		{"registry_end_write", func(h *host) C.vqtc_status {
			return C.vqtc_registry_end_write(h.registry(), h.tensor(), h.unsigned(1+h.choose(2)), h.unsigned(1))
		}},
		{"descriptor_block", func(h *host) C.vqtc_status {
			return C.vqtc_descriptor_block(h.leftDescriptor(), h.ordinals(0), h.ordinals(1), h.unsigned(1), out[C.vqtc_value_ref](&h.script))
		}},
		{"einsum", (*host).einsum},
		{"tensor_describe", (*host).describeTensor},
		{"plan_create", (*host).createPlan},
		{"plan_run", (*host).runPlan},
		{"plan_output", func(h *host) C.vqtc_status { return C.vqtc_plan_output(h.plan(), out[C.vqtc_layout](&h.script)) }},
		{"plan_census", func(h *host) C.vqtc_status { return C.vqtc_plan_census(h.plan(), h.question()) }},
		{"plan_fewest_ranks", func(h *host) C.vqtc_status {
			return C.vqtc_plan_fewest_ranks(h.plan(), h.question(), out[C.int64_t](&h.script))
		}},
		{"layout_local", (*host).localShape},
		{"parse_bytes", func(h *host) C.vqtc_status {
			return C.vqtc_parse_bytes(h.text([]string{"2GiB", "4e9", "1.5 kb"}[h.choose(3)]), out[C.int64_t](&h.script))
		}},
	}
}

// Names lists what a Tally can count.
func Names() (names []string) {
	for _, c := range calls {
		names = append(names, c.name)
	}
	return names
}

// refusal is for a call that must fail: the expected failure counts as its success.
func refusal(status, expected C.vqtc_status) C.vqtc_status {
	switch status {
	case C.VQTC_OK:
		panic("a call that must fail succeeded")
	case expected:
		return C.VQTC_OK
	}
	return status
}

func (h *host) tensor() *C.vqtc_token { return orNull(&h.script, new(h.token(1))) }

func (h *host) ordinals(usual int) *C.uint64_t {
	ordinals := zeroed[C.uint64_t](&h.script, 8)
	ordinals[0], ordinals[1] = h.unsigned(usual), h.unsigned(usual)
	return orNull(&h.script, &ordinals[0])
}

// unlessSlow lowers a count of threads or ranks that could be valid but would take long.
func unlessSlow(count, most C.int64_t) C.int64_t {
	if count > plan.MaxRanks {
		return count
	}
	return min(count, most)
}

func (h *host) threads() C.int64_t { return unlessSlow(h.number(h.choose(3)), 8) }

func (h *host) options() *C.vqtc_context_options {
	return sized(&h.script, C.vqtc_context_options{
		memory_limit: h.number(maxBytes), threads: h.threads(), kernel: h.text([]string{"", "portable"}[h.choose(2)]),
		timeout: C.double(math.Float64frombits(uint64(h.number(0)))),
	})
}

func (h *host) createContext() C.vqtc_status {
	return keep(h, object{kind: contextKind}, func(slot **C.vqtc_context) C.vqtc_status {
		return C.vqtc_context_create_serial(h.options(), slot)
	})
}

func (h *host) abandon() C.vqtc_status {
	o := h.pick(contextKind)
	status := C.vqtc_context_abandon(C.as_vqtc_context(o.handle), h.text("why not"), sized(&h.script, C.vqtc_shutdown{}))
	// A malformed outcome is reported after the close.
	o.dead = o.dead || status != C.VQTC_ERROR_STATE
	return status
}

func (h *host) createSession() C.vqtc_status {
	op := h.operation()
	limit := min(h.number(maxBytes>>h.choose(3)), maxBytes)
	if limit == C.VQTC_NO_CAP && max(op.left, op.right) > 300 {
		limit = maxBytes
	}
	var registry *C.vqtc_registry
	if op.identity != nil {
		registry = h.registry()
	}
	return keep(h, object{kind: sessionKind, left: op.left, right: op.right}, func(slot **C.vqtc_session) C.vqtc_status {
		return C.vqtc_session_create(sized(&h.script, op), h.number(h.choose(2)&int(op.ranks-1)), limit, h.number(0), registry, slot)
	})
}

func (h *host) contract() C.vqtc_status {
	return keep(h, object{kind: resultKind}, func(slot **C.vqtc_result) C.vqtc_status {
		return C.vqtc_contract(h.context(), h.session(), h.provider(), slot)
	})
}

func (h *host) decline() C.vqtc_status {
	why := C.vqtc_error{
		status: C.vqtc_status(h.number(C.VQTC_ERROR_PROVIDER)), rank: C.int32_t(h.number(-1)), row: h.number(-1),
		required_bytes: h.number(0), cap: h.number(0),
	}
	if why.status == C.VQTC_ERROR_FORKED || why.status == C.VQTC_ERROR_INTERNAL {
		why.status = C.VQTC_ERROR_PROVIDER // these would come back, and look like faults
	}
	for i := range min(5*h.choose(256), len(why.message)) {
		why.message[i] = C.char(i | 1)
	}
	return refusal(C.vqtc_contract_decline(h.context(), orNull(&h.script, &why)), C.VQTC_ERROR_PROVIDER)
}

// readResult touches every element. Only finite ones may be published.
func (h *host) readResult() C.vqtc_status {
	matrix := out[C.vqtc_matrix](&h.script)
	status := C.vqtc_result_matrix(h.result(), matrix)
	if status == C.VQTC_OK {
		for _, value := range unsafe.Slice((*float64)(matrix.data), matrix.rows*matrix.columns*(2-matrix.dtype)) {
			if math.IsNaN(value) || math.IsInf(value, 0) {
				panic("a result is not finite")
			}
		}
	}
	return status
}
