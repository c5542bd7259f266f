package main

// #include "guest.h"
import "C"

import (
	"vqtc/core"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

var sessions = newTable[*core.Session]("session")

func onSession(h handle, body func(*core.Session) error) C.vqtc_status {
	return guard(func() error { return sessions.use(h, body) })
}

// readOperation checks only what it must to read safely. The core checks the values.
func readOperation(from *C.vqtc_operation) (op core.Operation, err error) {
	var given C.vqtc_operation
	if err := readSized("operation", from, &given); err != nil {
		return op, err
	}
	op = core.Operation{
		Rows: int(given.rows), Left: int(given.left), Right: int(given.right), Ranks: int(given.ranks),
		Adjoint: given.adjoint != 0, DType: tensor.DType(given.dtype), Summation: tensor.Summation(given.summation),
		Owners: tensor.Owners(given.owners), Active: int(given.active), OutputOwner: int(given.output_owner),
		Executor: plan.Executor(given.executor), ExecutorShift: int(given.executor_shift),
		WorkLimit: uint64(given.work_limit),
	}
	if op.Owners == tensor.Counted && op.Ranks > 0 && op.Ranks <= plan.MaxRanks {
		if op.RowCounts, err = integers("operation.row_counts", given.row_counts, op.Ranks); err != nil {
			return op, err
		}
	} else if given.row_counts != nil {
		op.RowCounts = []int{0} // left unread, for the core to refuse
	}
	if given.identity != nil {
		op.Identity, err = readIdentity(given.identity)
	}
	return op, err
}

func census(given *C.vqtc_operation, out *C.int64_t, count func(core.Operation) (int, error)) C.vqtc_status {
	return guard(func() error {
		return answer("bytes", out, func() (C.int64_t, error) {
			op, err := readOperation(given)
			if err != nil {
				return 0, err
			}
			bytes, err := count(op)
			return C.int64_t(bytes), err
		})
	})
}

//export goSessionRequiredBytes
func goSessionRequiredBytes(given *C.vqtc_operation, rank, providerBytes C.int64_t, out *C.int64_t) C.vqtc_status {
	return census(given, out, func(op core.Operation) (int, error) {
		return core.RequiredBytes(op, int(rank), int(providerBytes))
	})
}

//export goSessionPreferredBytes
func goSessionPreferredBytes(given *C.vqtc_operation, rank, providerBytes, threads C.int64_t,
	out *C.int64_t,
) C.vqtc_status {
	return census(given, out, func(op core.Operation) (_ int, err error) {
		count := int(threads)
		if count == 0 {
			if count, err = core.DefaultThreads(getenv); err != nil {
				return 0, err
			}
		}
		return core.PreferredBytes(op, int(rank), int(providerBytes), count)
	})
}

//export goSessionCreate
func goSessionCreate(given *C.vqtc_operation, rank, capBytes, providerBytes C.int64_t, registry handle,
	out *handle,
) C.vqtc_status {
	return guard(func() error {
		return create("session", out, func() (handle, error) {
			op, err := readOperation(given)
			if err != nil {
				return 0, err
			}
			options := core.SessionOptions{Rank: int(rank), Cap: int(capBytes), ProviderBytes: int(providerBytes)}
			if registry != 0 {
				found, err := registries.find(registry)
				if err != nil {
					return 0, err
				}
				options.Registry = found.value
			}
			session, err := core.NewSession(op, options)
			if err != nil {
				return 0, err
			}
			return sessions.add(session), nil
		})
	})
}

//export goSessionDestroy
func goSessionDestroy(h handle) C.vqtc_status {
	return guard(func() error { return sessions.destroy(h, (*core.Session).Close) })
}

//export goSessionReport
func goSessionReport(h handle, out *C.vqtc_report) C.vqtc_status {
	return onSession(h, func(s *core.Session) error {
		return answerSized("report", out, func() (C.vqtc_report, error) {
			report, err := s.Report()
			return reportOf(report), err
		})
	})
}

func reportOf(r core.Report) C.vqtc_report {
	report := C.vqtc_report{
		census_bytes: C.int64_t(r.CensusBytes), peak_bytes: C.int64_t(r.PeakBytes),
		sent_bytes: C.int64_t(r.SentBytes), received_bytes: C.int64_t(r.ReceivedBytes), threads: C.int64_t(r.Threads),
		device_bytes: C.int64_t(r.DeviceBytes),
	}
	putText(report.route[:], r.Route)
	putText(report.census[:], r.Census)
	return report
}
