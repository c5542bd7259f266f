package sim_test

import (
	"fmt"
	"strings"
	"time"

	"vqtc/core"
	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/sim"
)

// job is a simulated program: each rank creates a context, runs a script and closes it.
type job struct {
	*sim.World
	hosts []*host
	env   map[string]string
	// leaked is the ledger memory that the run left mapped.
	leaked int
}

// host is one rank's program and what it saw.
type host struct {
	*sim.Rank
	id      int
	options core.Options
	machine sim.Machine
	context *core.Context
	// device is nil on the CPU, and resident has a bit for each array of an einsum that is on it.
	device   *sim.Device
	resident int

	createErr *fault.Error
	warnings  []string
	outcome   group.Outcome
	closedAt  time.Duration
}

func newJob(ranks int, seed uint64) *job {
	j := &job{World: sim.New(ranks, seed), env: map[string]string{}}
	for id := range ranks {
		h := &host{Rank: j.Rank(id), id: id, machine: sim.Machine{Node: uint64(id / 2)}}
		h.options = core.Options{Machine: &h.machine, Getenv: func(name string) string { return j.env[name] }}
		h.options.Warn = func(lines string) {
			if !h.Ended() {
				h.warnings = append(h.warnings, strings.Split(lines, "\n")...)
			}
		}
		j.hosts = append(j.hosts, h)
	}
	return j
}

func (j *job) setTimeout(timeout time.Duration) {
	for _, h := range j.hosts {
		h.options.Timeout = timeout
	}
}

func (j *job) run(script func(*host)) error {
	baseline := budget.MappedBytes()
	err := j.Run(func(r *sim.Rank) {
		h := j.hosts[r.Rank()]
		var err error
		if h.context, err = core.NewContext(r, h.options); err != nil {
			if h.createErr = fault.From(err, 0); !h.createErr.Code.Fatal() {
				r.Closed()
			}
			return
		}
		script(h)
		if h.outcome, h.closedAt = h.context.Close(), r.Now(); h.outcome.Clean {
			r.Closed()
		}
	})
	j.leaked = budget.MappedBytes() - baseline
	return err
}

// runCalls has every rank make those calls in turn.
func (j *job) runCalls(calls ...*call) error {
	return j.run(func(h *host) {
		for _, c := range calls {
			h.contract(c)
		}
	})
}

// checkClean requires a clean close on every rank, with no memory left over. Nor may a message be,
// since some MPIs abort over one, unless the network has made up messages of its own.
func (j *job) checkClean() error {
	for _, h := range j.hosts {
		if !h.outcome.Clean || h.outcome.AbortCode != 0 {
			return fmt.Errorf("rank %d did not close cleanly: %+v, creation %q, warnings %q",
				h.id, h.outcome, fmt.Sprint(h.createErr), h.warnings)
		}
	}
	if left := j.Unreceived(); len(left) > 0 && j.Tamper == nil {
		return fmt.Errorf("never received: %v", left)
	}
	if j.leaked != 0 {
		return fmt.Errorf("%d bytes are still mapped", j.leaked)
	}
	return nil
}

// The tags, and the first byte of each kind of note.
const (
	noteTag, rowsTag, sumsTag = 0, 1, 2

	vote, verdict, alarm, credit, ready, stop, ack, release = 1, 2, 3, 4, 5, 6, 7, 8
)

// noteHeading is the length of a note's kind and round.
const noteHeading = 9

const anyRank = -1

type matcher = func(*sim.Message) bool

func isData(m *sim.Message) bool { return m.Tag == rowsTag || m.Tag == sumsTag }

func isNote(kind byte) matcher {
	return func(m *sim.Message) bool { return m.Tag == noteTag && len(m.Data) > 0 && m.Data[0] == kind }
}

func between(from, to int, matches matcher) matcher {
	return func(m *sim.Message) bool {
		return (from == anyRank || m.From == from) && (to == anyRank || m.To == to) && matches(m)
	}
}

// nth matches only one of the messages that would match, counted from 0.
func nth(index int, matches matcher) matcher {
	return func(m *sim.Message) bool {
		if !matches(m) {
			return false
		}
		index--
		return index == -1
	}
}
