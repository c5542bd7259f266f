package sim_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/tensor"
)

type operation = core.Operation

// call is one contraction, with hooks for a host's misbehaviour and a record of how it ended.
type call struct {
	op      operation
	values  matrices
	want    []float64
	maxRows int
	// lend has the provider point to its own memory, which it spoils at the next request.
	lend bool

	// prepare may change a rank's session. Its error makes that rank decline the call.
	prepare func(h *host, op *operation, options *core.SessionOptions) error
	// onRows runs once the rows are filled in.
	onRows func(h *host, rows *core.Rows) error
	poll   func(h *host) error
	// onResult, if set, takes the result over.
	onResult func(*core.Result)

	// einsum, if set, is run in place of op. Of the hooks above, only poll applies to it.
	einsum     *einsum
	prepareRun func(h *host, m *memory, options *core.RunOptions) error
	// onSlab runs after each callback of an einsum's streams, which are counted from 1.
	onSlab func(h *host, call int) error

	endings []ending
}

type ending struct {
	rows     []int // that the provider was asked for
	returned bool
	at       time.Duration
	err      *fault.Error
	lanes    []float64 // nil without a result
	value    tensor.ValueRef
	memory   *memory // of an einsum
	streams  streams
	report   core.Report
	cap      int
	held     int
	// resultOnDevice says that the device's census has the new result, and not the host's.
	resultOnDevice bool
}

func newCall(op operation, values matrices) *call {
	return &call{op: op, values: values, want: oracle(op, values), endings: make([]ending, op.Ranks)}
}

// again is the same call, not yet made.
func (c call) again() *call {
	c.endings = make([]ending, len(c.endings))
	return &c
}

func (h *host) contract(c *call) {
	e := &c.endings[h.id]
	result, err := h.attempt(c, e)
	e.returned, e.at, e.err, e.held = !h.Ended(), h.Now(), fault.From(err, 0), h.context.Info().HeldBytes
	if result == nil {
		return
	}
	e.lanes, e.value = lanesOf(result), result.Value
	if c.onResult != nil {
		c.onResult(result)
	} else {
		result.Release()
	}
}

func lanesOf(r *core.Result) []float64 {
	return append([]float64{}, unsafe.Slice((*float64)(r.Data), r.Rows*r.Columns*r.DType.Lanes())...)
}

func (h *host) attempt(c *call, e *ending) (*core.Result, error) {
	if c.einsum != nil {
		return nil, h.runEinsum(c, e)
	}
	op, options := c.op, core.SessionOptions{Rank: h.id, Cap: core.NoCap}
	if c.prepare != nil {
		if err := c.prepare(h, &op, &options); err != nil {
			return nil, h.context.Decline(err)
		}
	}
	session, err := core.NewSession(op, options)
	if err != nil {
		return nil, h.context.Decline(err)
	}
	defer session.Close()
	var lent [2][]float64
	provider := core.Provider{MaxRows: c.maxRows, Provide: func(rows *core.Rows) error {
		if c.maxRows > 0 && rows.Count > c.maxRows || rows.Count < 1 {
			panic(fmt.Sprintf("asked for %d rows with max_rows %d", rows.Count, c.maxRows))
		}
		for i := range rows.Count {
			e.rows = append(e.rows, rows.First+i*rows.Step)
		}
		c.fill(0, &rows.Left, op.Left, rows, &lent[0])
		c.fill(1, &rows.Right, op.Right, rows, &lent[1])
		if c.onRows != nil {
			return c.onRows(h, rows)
		}
		return nil
	}}
	if c.poll != nil {
		provider.Poll = func() error { return c.poll(h) }
	}
	result, err := h.context.Contract(session, provider)
	e.report, _ = session.Report() // there is none after a refusal
	e.cap = options.Cap
	return result, err
}

func (c *call) fill(side int, view *tensor.View, columns int, rows *core.Rows, lent *[]float64) {
	dtype := c.op.DType
	if c.lend {
		for i := range *lent {
			(*lent)[i] = math.NaN()
		}
		*lent = make([]float64, (rows.Count+1)*(columns+1)*dtype.Lanes())
		*view = tensor.View{Data: unsafe.Pointer(&(*lent)[0]), RowStride: 1, Stride: rows.Count}
	}
	for i := range rows.Count {
		for column := range columns {
			value := c.values(side, rows.First+i*rows.Step, column)
			copy(unsafe.Slice((*float64)(view.At(i, column, dtype)), dtype.Lanes()), []float64{real(value), imag(value)})
		}
	}
}

// ownedRows lists a rank's rows by the header's definition.
func ownedRows(op operation, rank int) (rows []int) {
	active := cmp.Or(op.Active, op.Ranks)
	first, end, step := rank, op.Rows, active
	switch {
	case rank >= active:
		return nil
	case op.Owners == tensor.Block:
		start := func(rank int) int { return rank*(op.Rows/active) + min(rank, op.Rows%active) }
		first, end, step = start(rank), start(rank+1), 1
	case op.Owners == tensor.Counted:
		first = 0
		for _, count := range op.RowCounts[:rank] {
			first += count
		}
		end, step = first+op.RowCounts[rank], 1
	}
	for row := first; row < end; row += step {
		rows = append(rows, row)
	}
	return rows
}

func (e *ending) fatal() bool { return e.err != nil && e.err.Code.Fatal() }

func sameBits(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }

// checkRank requires what must hold of one rank's ending, whatever has gone wrong.
func (c *call) checkRank(rank int) error {
	switch e := &c.endings[rank]; {
	case e.err != nil && (e.err.Code == 0 || strings.Contains(e.err.Text, "internal fault")):
		return e.err
	case e.held != 0 && !e.fatal():
		return fmt.Errorf("its ledger still holds %d bytes", e.held)
	case e.report.PeakBytes != e.report.CensusBytes || e.cap != core.NoCap && e.report.PeakBytes > e.cap:
		return fmt.Errorf("it held %d bytes, with a census of %d and a cap of %d", e.report.PeakBytes, e.report.CensusBytes, e.cap)
	case e.streams.broken != nil:
		return e.streams.broken
	case c.einsum != nil && e.err == nil && !e.resultOnDevice:
		return cmp.Or(c.einsum.checkMemory(e), c.einsum.checkCensus(rank, e.report))
	case c.einsum != nil:
		return c.einsum.checkMemory(e)
	default:
		return c.checkRows(rank, e)
	}
}

func (c *call) checkRows(rank int, e *ending) error {
	switch owned := ownedRows(c.op, rank); {
	case (e.lanes != nil) != (e.err == nil && rank == c.op.OutputOwner):
		return fmt.Errorf("it has the result %v with the error %q", e.lanes, fmt.Sprint(e.err))
	case e.lanes != nil && !slices.EqualFunc(e.lanes, c.want, sameBits):
		return fmt.Errorf("wrong bits: %.300v, not %.300v", fmt.Sprint(e.lanes), fmt.Sprint(c.want))
	case len(e.rows) > len(owned) || !slices.Equal(e.rows, owned[:len(e.rows)]) || e.err == nil && len(e.rows) < len(owned):
		return fmt.Errorf("its provider was asked for rows %v, but it owns %v", e.rows, owned)
	}
	return nil
}

// agreed checks every rank that returned, and gives the one error, or nil, with which all ended.
// A rank that is cut off may end with a fatal error of its own instead.
func (c *call) agreed(cutOff func(rank int) bool) (failure *fault.Error, err error) {
	first := -1
	for rank := range c.endings {
		e := &c.endings[rank]
		if !e.returned {
			continue
		}
		if err := c.checkRank(rank); err != nil {
			return nil, fmt.Errorf("rank %d: %w", rank, err)
		}
		switch {
		case e.fatal() && cutOff != nil && cutOff(rank):
		case first < 0:
			first, failure = rank, e.err
		case (e.err == nil) != (failure == nil) || failure != nil && *e.err != *failure:
			return nil, fmt.Errorf("no agreement: rank %d got %q but rank %d got %q", first, fmt.Sprint(failure), rank, fmt.Sprint(e.err))
		}
	}
	return failure, c.checkDeliveries(first >= 0 && failure == nil)
}
