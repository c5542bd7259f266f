package core

import "vqtc/core/record"

// Record is a rank's account of an operation, and Progress says how far one has come.
type (
	Record   = record.Record
	Progress = record.Progress
)

// begin opens an operation: it starts its record, and has the host asked now and then whether to
// go on. end must follow.
func (c *Context) begin(operation string, poll func() error) {
	c.recorder.Begin(operation)
	c.group.Watch(poll)
	c.device.Follow(c.producer)
}

func (c *Context) end() {
	c.device.Trim()
	c.group.Watch(nil)
	c.recorder.End()
}

// Record is that of the latest operation. Its Calls is zero if there has been none.
func (c *Context) Record() Record { return c.recorder.Record }

// OnProgress has a function called on the calling thread about every 100 ms of each operation, and
// at its end. It is local, and nil stops the calls.
func (c *Context) OnProgress(report func(Progress)) { c.recorder.OnProgress = report }

// name is what records call a plan's runs.
func (p *Plan) name() string {
	if p == nil {
		return "einsum"
	}
	return p.subscripts
}
