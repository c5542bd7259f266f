package sim_test

import (
	"errors"
	"math"
	"slices"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sim"
)

// trial is one run of a scenario. A trouble sets it up and says what may come of it.
type trial struct {
	*job
	dice
	calls []*call
	// calm is the same scenario's run without trouble, from which a message or a step is picked.
	calm *trial
	sent []*sim.Message

	struck bool
	// mayFail lists the recoverable errors that may end one call. mustFail says that one does.
	mayFail  []fault.Code
	mustFail bool
	// mayBreak allows fatal errors, and with them an unclean close.
	mayBreak bool
	// cutOff is the ranks that may miss a verdict, and then end with a fatal error of their own.
	cutOff func(rank int) bool
	// hasFailed says that the judging has met a call that failed.
	hasFailed bool
}

const trialTimeout = 5 * time.Second

// smallGroup is the most ranks that all hear each other's votes.
const smallGroup = 4

var troubles = []struct {
	name  string
	apply func(*trial)
}{
	{"a late rank", (*trial).lateRank},
	{"a held message", (*trial).heldMessage},
	{"a failing provider", (*trial).failingProvider},
	{"a non-finite value", (*trial).nonFinite},
	{"a refusal", (*trial).refusal},
	{"cancellation", (*trial).cancellation},
	{"a damaged payload", func(t *trial) { t.spoilData(t.damage()) }},
	{"a stale payload", (*trial).stalePayload},
	{"a duplicated payload", (*trial).duplicatedPayload},
	{"a lost payload", func(t *trial) { t.lose(isData) }},
	{"a repeated note", (*trial).repeatedNote},
	{"many stale notes", (*trial).staleNotes},
	{"a damaged note", (*trial).damagedNote},
	{"a lost note", func(t *trial) { t.lose(isAnyNote) }},
	{"a silent rank", func(t *trial) { t.disable((*sim.Rank).Freeze) }},
	{"a transport error", func(t *trial) { t.disable((*sim.Rank).Fail) }},
	{"a rank later than the timeout", (*trial).tooLateRank},
}

func isAnyNote(m *sim.Message) bool { return m.Tag == noteTag }

func (t *trial) anyHost() *host { return t.hosts[t.IntN(len(t.hosts))] }
func (t *trial) anyCall() *call { return t.calls[t.IntN(len(t.calls))] }

// pick returns a matcher for one of the messages of that sort that the calm run sent.
func (t *trial) pick(sort matcher) matcher {
	count := 0
	for _, m := range t.calm.sent {
		if sort(m) {
			count++
		}
	}
	picked := nth(t.IntN(max(count, 1)), sort)
	return func(m *sim.Message) bool {
		if !picked(m) {
			return false
		}
		t.struck = true
		if isNote(verdict)(m) {
			t.cutOff = subtree(m.To)
		} else if t.mayBreak && isAnyNote(m) && len(t.hosts) <= smallGroup { // some ranks may need no more
			t.cutOff = subtree(0)
		}
		return true
	}
}

// subtree is a rank and those that hear their verdict through it.
func subtree(root int) func(rank int) bool {
	return func(rank int) bool {
		for rank > root {
			rank = (rank - 1) / treeFanIn
		}
		return rank == root
	}
}

func (t *trial) atAnyStep(h *host, action func()) {
	h.AtStep(t.IntN(max(t.calm.hosts[h.id].Steps(), 1)), func() {
		t.struck = true
		action()
	})
}

func (t *trial) lateRank() {
	h, delay := t.anyHost(), time.Millisecond<<t.IntN(15)
	t.atAnyStep(h, func() { h.Sleep(delay) })
}

func (t *trial) heldMessage() {
	gate := t.Hold(sim.Stage(t.IntN(4)), t.pick(everything))
	t.After(t.calm.Now()+time.Millisecond<<t.IntN(15), gate.Release)
}

// failAt has the provider of a random row act, in a way that must end the call with that code.
func (t *trial) failAt(code fault.Code, act func(c *call, rows *core.Rows, index int) error) {
	c := t.anyCall()
	row := t.IntN(max(c.op.Rows, 1))
	t.mayFail = []fault.Code{code}
	c.onRows = func(_ *host, rows *core.Rows) error {
		index := (row - rows.First) / rows.Step
		if index < 0 || index >= rows.Count || rows.First+index*rows.Step != row {
			return nil
		}
		t.struck, t.mustFail = true, true
		return act(c, rows, index)
	}
}

var errHost = errors.New("the host's own error")

func (t *trial) failingProvider() {
	if t.failingSlab() {
		return
	}
	t.failAt(fault.Provider, func(*call, *core.Rows, int) error { return errHost })
}

func (t *trial) nonFinite() {
	t.failAt(fault.NonFinite, func(c *call, rows *core.Rows, index int) error {
		view, columns := rows.Left, c.op.Left
		if columns == 0 || c.op.Right > 0 && t.oneIn(2) {
			view, columns = rows.Right, c.op.Right
		}
		*(*float64)(view.At(index, t.IntN(columns), c.op.DType)) = []float64{math.NaN(), math.Inf(-1)}[t.IntN(2)]
		return nil
	})
}

// refusal has one rank decline, ask for something else, or fall one byte short.
func (t *trial) refusal() {
	c, culprit := t.anyCall(), t.anyHost()
	code := []fault.Code{fault.Provider, fault.Admission, fault.Disagreement}[t.IntN(min(len(t.hosts)+1, 3))]
	t.struck, t.mayFail, t.mustFail = true, []fault.Code{code}, true
	c.prepareRun = func(h *host, _ *memory, options *core.RunOptions) error {
		switch {
		case h != culprit:
		case code == fault.Provider:
			return errHost
		case code == fault.Disagreement:
			*options.Alpha += 1
		default:
			h.resident &^= outOnDevice // where the limit would not count it
			options.MemoryLimit = c.einsum.census(h.id, 0).RequiredBytes - 1
		}
		return nil
	}
	c.prepare = func(h *host, op *operation, options *core.SessionOptions) error {
		switch {
		case h != culprit:
		case code == fault.Provider:
			return errHost
		case code == fault.Disagreement:
			op.Adjoint = !op.Adjoint
		default:
			required, err := core.RequiredBytes(*op, h.id, 0)
			options.Cap = required - 1
			return err
		}
		return nil
	}
}

// cancellation slows the ranks down, since the host is asked only every 20 ms.
func (t *trial) cancellation() {
	c, culprit, patience := t.anyCall(), t.anyHost(), t.IntN(3)
	t.mayFail = []fault.Code{fault.Cancelled}
	if c.einsum != nil {
		patience = 0
		for range 8 {
			h := t.anyHost()
			h.AtStep(t.IntN(t.calm.hosts[h.id].Steps()+1), func() { h.Sleep(25 * time.Millisecond) })
		}
	}
	c.onRows = func(h *host, _ *core.Rows) error {
		if !t.struck {
			h.Sleep(time.Duration(t.IntN(40)) * time.Millisecond)
		}
		return nil
	}
	c.onSlab = func(h *host, _ int) error { return c.onRows(h, nil) }
	c.poll = func(h *host) error {
		if h == culprit {
			if patience--; patience < 0 {
				t.struck = true
				return errHost
			}
		}
		return nil
	}
}

func (t *trial) damage() sim.Tamper {
	return []sim.Tamper{sim.Corrupt(t.Int()), sim.Corrupt(t.Int()), sim.Truncate(t.Int()), sim.Extend(t.from(1, 9000))}[t.IntN(4)]
}

func (t *trial) spoilData(damage sim.Tamper) {
	t.mayFail = []fault.Code{fault.Message}
	t.Tamper = sim.Once(t.pick(isData), func(m *sim.Message) [][]byte {
		arrivals := damage(m)
		t.struck = !slices.Equal(arrivals[0], m.Data)
		t.mustFail = t.struck
		return arrivals
	})
}

// earlier returns a message that was sent on m's route before, of the same length if there is one.
func (t *trial) earlier(m *sim.Message) []byte {
	var candidates [][]byte
	for _, old := range t.sent {
		if old.From == m.From && old.To == m.To && old.Tag == m.Tag && !slices.Equal(old.Data, m.Data) {
			candidates = append(candidates, old.Data)
		}
	}
	t.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	candidates = append(candidates, m.Data)
	if at := slices.IndexFunc(candidates, func(old []byte) bool { return len(old) == len(m.Data) }); at < len(candidates)-1 {
		return candidates[at]
	}
	return candidates[0]
}

func (t *trial) stalePayload() {
	t.spoilData(func(m *sim.Message) [][]byte { return [][]byte{t.earlier(m)} })
}

// duplicatedPayload fails whichever call next receives on that route, if any does.
func (t *trial) duplicatedPayload() {
	t.mayFail = []fault.Code{fault.Message}
	t.Tamper = sim.Once(t.pick(isData), sim.Duplicate)
}

// repeatedNote must do no harm, whether the copy is of this note or of one from an earlier call.
func (t *trial) repeatedNote() {
	t.Tamper = sim.Once(t.pick(isAnyNote), func(m *sim.Message) [][]byte {
		return [][][]byte{{m.Data, m.Data}, {m.Data, t.earlier(m)}, {t.earlier(m), m.Data}}[t.IntN(3)]
	})
}

// staleNotes follows many notes with one that was sent on that route before.
func (t *trial) staleNotes() {
	history := map[[2]int][][]byte{}
	t.Tamper = func(m *sim.Message) [][]byte {
		arrivals, key := [][]byte{m.Data}, [2]int{m.From, m.To}
		if isAnyNote(m) {
			if history[key] = append(history[key], m.Data); t.oneIn(2) {
				t.struck, arrivals = true, append(arrivals, history[key][t.IntN(len(history[key]))])
			}
		}
		return arrivals
	}
}

func (t *trial) allowBreaking() {
	t.mayBreak = true
	t.setTimeout(trialTimeout)
}

func (t *trial) damagedNote() {
	t.allowBreaking()
	t.mayFail = []fault.Code{fault.Message} // a short message may follow the note
	t.Tamper = sim.Once(t.pick(isAnyNote), t.damage())
}

// lose drops a message, or lets the next one overtake it.
func (t *trial) lose(sort matcher) {
	t.allowBreaking()
	t.mayFail = []fault.Code{fault.Message}
	if t.Tamper = sim.Once(t.pick(sort), sim.Lose); t.oneIn(2) {
		t.Tamper = sim.Overtake(t.pick(sort))
	}
}

func (t *trial) disable(how func(*sim.Rank)) {
	h := t.anyHost()
	t.allowBreaking()
	if t.cutOff = subtree(h.id); len(t.hosts) <= smallGroup { // its vote may reach only some
		t.cutOff = subtree(0)
	}
	t.atAnyStep(h, func() { how(h.Rank) })
}

func (t *trial) tooLateRank() {
	delay := trialTimeout + time.Duration(t.from(-500, 2500))*time.Millisecond
	t.disable(func(r *sim.Rank) { r.Sleep(delay) })
}
