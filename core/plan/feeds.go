package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Feed supplies an operand that is never whole, a slab of one axis at a time. The slabs come from the
// host or, for an intermediate, from the step that makes it.
type Feed struct {
	Input Input
	Axis  int
	// Layout is that of the array whose slabs are given, of which a pass may see less.
	Layout tensor.Layout
	// Maker is nil for the host's stream. Making is its schedule, on which nothing moves.
	Maker  *Stage
	Making *Schedule
	// Once says that each index may be asked for once, in ascending order.
	Once bool
	// Copied says that another feed has the same provider, which may reuse a slab's memory.
	Copied bool

	mostIndices, indexBytes int
}

// fed is one of a problem's feeds or, since a maker can have some too, of theirs. Its slabs have the
// indices of those of the operand on that side.
type fed struct {
	*Feed
	side int
}

// making says which intermediates are made in slabs for the stage that reads them.
type making int

const (
	none making = iota
	// Where either kind of label would do, these prefer one.
	alongSums
	alongFreeLabels
	// beforeTheLast leaves the last stage whole operands, which it can move as it likes.
	beforeTheLast
	makings
)

// smallBytes is an intermediate that is not worth slicing.
const smallBytes = 64 << 10

// feed connects a round's stages to their streams, and turns some stages into makers for later ones.
func (w *writer) feed(stages []Stage) (kept []Stage) {
	open := map[Input]*Stage{}
	for i := range stages {
		open[stages[i].Output] = &stages[i]
	}
	for i := range slices.Backward(stages) {
		if stage := &stages[i]; open[stage.Output] != nil {
			c := connector{writer: w, open: open, top: stage, hosts: map[hostKey]*Feed{}}
			var label rune
			if w.making != none && (w.making != beforeTheLast || i < len(stages)-1) {
				label = c.bestLabel()
			}
			c.connect(stage, label, Left)
			stage.noteFeeds()
			kept = append(kept, *stage)
		}
	}
	slices.Reverse(kept)
	return kept
}

// connector gives one stage its feeds.
type connector struct {
	*writer
	// open has the round's stages by their results, but for those that have become makers.
	open map[Input]*Stage
	top  *Stage
	// hosts has the host's streams that the stage has met so far.
	hosts map[hostKey]*Feed
}

type hostKey struct {
	stream int
	label  rune
	// cut lists the axes of which a pass sees only a part.
	cut string
}

// streamLabel is the label of the slabs of one of a stage's inputs, which is a stream.
func (c *connector) streamLabel(input Input) rune {
	return c.terms[input].labels[c.Operands[input].Placement.Splits[0].Axis]
}

// follows reports whether all the streams that a stage reads come in slabs of a label.
func (c *connector) follows(stage *Stage, label rune) bool {
	for side, input := range stage.Inputs {
		if c.streams(input) && (c.streamLabel(input) != label || stage.Tensors[side].Labels[c.Operands[input].Placement.Splits[0].Axis] == Broadcast) {
			return false
		}
	}
	return true
}

// bestLabel is the one along which making slabs saves the most, or zero.
func (c *connector) bestLabel() (best rune) {
	most := 0.0
	for index, label := range c.top.Labels {
		summed := index >= c.top.Free
		if summed && !c.top.outermost(index) || !c.follows(c.top, label.Name) {
			continue
		}
		saved := (c.saving(c.top, Left, label.Name) + c.saving(c.top, Right, label.Name)) * (1 - 1/float64(max(label.Extent, 2)))
		if summed == (c.making == alongSums) {
			saved *= 1.5
		}
		if saved > most {
			best, most = label.Name, saved
		}
	}
	return best
}

// saving is the bytes that need never be whole if an operand of a stage is made in slabs of a label.
// It is zero if it cannot be, or is too small to matter.
func (c *connector) saving(stage *Stage, side int, label rune) float64 {
	maker := c.open[stage.Inputs[side]]
	if maker == nil || maker.Copies || stage.axisOf(side, label) < 0 || !c.follows(maker, label) || maker.local(label) == nil {
		return 0
	}
	saved := c.saving(maker, Left, label) + c.saving(maker, Right, label)
	if slices.ContainsFunc(maker.Inputs[:], c.streams) {
		saved += smallBytes // small or not, it lets the steps that read one stream share its slabs
	}
	if saved += float64(tensor.Volume(maker.Result.Shape) * maker.DType().Bytes()); saved < smallBytes {
		return 0
	}
	return saved
}

// connect gives feeds to the top stage or, on one of its sides, to a maker.
func (c *connector) connect(stage *Stage, label rune, topSide int) {
	for side, input := range stage.Inputs[:stage.Operands()] {
		var feed *Feed
		own := topSide
		if stage == c.top {
			own = side
		}
		if c.streams(input) {
			feed = c.hostFeed(input)
		} else if c.saving(stage, side, label) > 0 {
			maker := c.open[input]
			feed = &Feed{Input: input, Axis: stage.axisOf(side, label), Layout: maker.Result, Maker: maker, Making: maker.local(label), mostIndices: math.MaxInt}
			delete(c.open, input)
			c.connect(maker, label, own)
			for _, t := range maker.Tensors {
				if t.Feed != nil {
					feed.Once, feed.mostIndices = feed.Once || t.Feed.Once, min(feed.mostIndices, t.Feed.mostIndices)
				}
			}
		} else {
			continue
		}
		feed.indexBytes = indexBytes(&feed.Layout, feed.Axis, stage.Ranks)
		if stage.Tensors[side].Feed = feed; !slices.ContainsFunc(c.top.feeds, func(f fed) bool { return f.Feed == feed }) {
			c.top.feeds = append(c.top.feeds, fed{feed, own})
		}
	}
}

// hostFeed is shared by all that read one stream along one label.
func (c *connector) hostFeed(input Input) *Feed {
	o := c.Options.Operand(int(input))
	key := hostKey{stream: o.Stream, label: c.streamLabel(input)}
	if c.Passes.cover(c.Terms[input].of) && c.Passes.count() > 1 {
		key.cut = fmt.Sprint(c.Passes.axes(&c.terms[input]))
	}
	if c.hosts[key] != nil {
		return c.hosts[key]
	}
	feed := &Feed{
		Input: input, Axis: c.Operands[input].Placement.Splits[0].Axis, Layout: c.Operands[input],
		Once: o.SinglePass, mostIndices: cmp.Or(o.MaxSlab, math.MaxInt),
	}
	for other, twin := range c.hosts {
		if other.stream == key.stream {
			feed.Copied, twin.Copied = true, true
		}
	}
	c.hosts[key] = feed
	return feed
}

// indexBytes is the most that a rank has of an array for one index of an axis.
func indexBytes(l *tensor.Layout, axis, ranks int) int {
	shape := largestPart(l, ranks)
	shape[axis] = 1
	return tensor.Volume(shape) * l.DType.Bytes()
}

func largestPart(l *tensor.Layout, ranks int) []int {
	shape := slices.Clone(l.Shape)
	for _, side := range l.Spread(ranks).Sides {
		shape[side.Along] = side.Largest()
	}
	return shape
}

// axisOf is the axis of an operand that runs along a label, or -1.
func (p *Problem) axisOf(side int, name rune) int {
	return slices.IndexFunc(p.Tensors[side].Labels, func(label int) bool { return label != Broadcast && p.Labels[label].Name == name })
}

// outermost reports whether a summed label's indices divide k into consecutive runs.
func (p *Problem) outermost(label int) bool { return p.Inner(label)*p.Labels[label].Extent == p.K }

// local is the schedule on which each rank makes its own part of the result from what it holds, in
// slabs of a label. It is nil if there is none.
func (p *Problem) local(label rune) *Schedule {
	out := &p.Tensors[Out]
	grid, ok := p.following(out)
	grid.Work.Everywhere = out.Everywhere && p.Ranks > 1
	g := grid.completed()
	dealt := func(side tensor.Side) bool { return side.Dealt() && p.Labels[side.Along].Name != label }
	if !ok || g.movesAny() || slices.ContainsFunc(out.Sides, dealt) {
		return nil
	}
	return &Schedule{Grid: g, Tile: g.blockTile(), Panel: p.K}
}

// noteFeeds fills in what follows from a problem's feeds.
func (p *Problem) noteFeeds() {
	if p.Tensors[Left].Feed != p.Tensors[Right].Feed {
		p.Symmetry = kernel.General
	}
	var most []int
	for side := range p.Operands() {
		feed, label := p.Tensors[side].Feed, p.FeedLabel(side)
		if label == Broadcast {
			continue
		}
		p.fedAlongSum = p.fedAlongSum || label >= p.Free
		if merit := []int{ints.Bit(feed.Once), feed.indexBytes * p.Labels[label].Extent}; label < p.Free && slices.Compare(merit, most) > 0 {
			p.outer, most = label, merit
		}
	}
}

// FeedLabel is the label of an operand's slabs. It is Broadcast if there is one slab or no feed.
func (p *Problem) FeedLabel(side int) int {
	if t := &p.Tensors[side]; t.Feed != nil {
		return t.Labels[t.Feed.Axis]
	}
	return Broadcast
}
