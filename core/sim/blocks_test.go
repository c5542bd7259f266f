package sim_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sparse"
	"vqtc/core/tensor"
)

var blockSeeds = flag.Uint64("block-seeds", 180, "how many seeds TestBlockSeeds runs")

// blocksCall is one einsum on blocks, from making its tensors to its result.
type blocksCall struct {
	*call
	*blocksEinsum
	// spoil may change a rank's options once it knows the least that it needs.
	spoil func(h *host, o *core.RunOptions, least int) error
	// By rank: the first wrong thing that it saw, and the elements of its new blocks.
	wrong  []error
	places [][]int
}

func newBlocksCall(e *blocksEinsum) *blocksCall {
	rows := operation{Ranks: e.ranks, OutputOwner: -1} // which has no rows to check
	return &blocksCall{call: &call{op: rows, endings: make([]ending, e.ranks)}, blocksEinsum: e, wrong: make([]error, e.ranks), places: make([][]int, e.ranks)}
}

func (c *blocksCall) tensorsOn(h *host, m *memory) (operands []core.BlocksOperand, out core.BlocksOutput, err error) {
	e := c.blocksEinsum
	for i, b := range e.operands {
		o := core.BlocksOperand{Layout: e.einsum.operands[i].layout, Local: m.operands[i].in(m.arena)}
		if b != nil {
			if o.Blocks, err = b.on(h, &e.einsum.operands[i]); err != nil {
				return nil, out, err
			}
		}
		operands = append(operands, o)
	}
	switch out.Masked = e.masked; {
	case e.dense:
		out.Dense, out.Local = new(e.einsum.out.layout.Placement.Explicit(e.einsum.out.layout.Shape, e.ranks)), m.out.in(m.arena)
	case e.inPlace:
		out.Blocks = operands[0].Blocks
	case e.out != nil:
		out.Blocks, err = e.out.on(h, &e.einsum.out)
	}
	return operands, out, err
}

func (c *blocksCall) runOn(h *host, end *ending) error {
	e := c.blocksEinsum
	m := e.memoryOf(h.id)
	operands, out, err := c.tensorsOn(h, m)
	if err != nil {
		return err
	}
	o := core.RunOptions{Alpha: new(e.alpha), Beta: new(e.beta), HeldBytes: e.heldBytes, NewOutput: e.newOutput, Threads: 1 + h.id%2}
	if c.poll != nil {
		o.Poll = func() error { return c.poll(h) }
	}
	p, err := h.context.PlanBlocks(e.subscripts(), operands, out, e.options, o.Poll)
	if err != nil {
		return err
	}
	question := core.Question{Rank: h.id, Threads: o.Threads, HeldBytes: o.HeldBytes, NewOutput: o.NewOutput}
	census, _ := p.Census(question)
	if end.cap = core.NoCap; e.slack[h.id] >= 0 {
		o.MemoryLimit = census.RequiredBytes + e.slack[h.id]
		end.cap, question.MemoryLimit = o.MemoryLimit, o.MemoryLimit
		census, _ = p.Census(question)
	}
	if c.spoil != nil {
		if err := c.spoil(h, &o, census.RequiredBytes); err != nil {
			return h.context.Decline(err)
		}
	}
	made, report, err := h.context.RunBlocks(p, operands, out, o)
	defer made.Release()
	if end.report = report; err == nil && report.CensusBytes != census.CensusBytes {
		c.wrong[h.id] = fmt.Errorf("it held %d bytes, but the census was %d", report.CensusBytes, census.CensusBytes)
	}
	c.checkValues(h.id, m, cmp.Or(made, out.Blocks), fault.From(err, 0))
	return err
}

// checkValues requires the oracle's values after a success, and the old ones after a recoverable failure.
func (c *blocksCall) checkValues(rank int, m *memory, result *core.Blocks, failure *fault.Error) {
	e := c.blocksEinsum
	if failure != nil && (failure.Code.Fatal() || e.newOutput) {
		return
	}
	check := func(place int, got complex128) {
		want := e.einsum.out.valueAt(place)
		if failure == nil {
			want = e.update(e.sumAt(place), want)
		}
		if got != want {
			c.wrong[rank] = cmp.Or(c.wrong[rank], fmt.Errorf("element %d is %v, not %v, with the error %q", place, got, want, fmt.Sprint(failure)))
		}
		c.places[rank] = append(c.places[rank], place)
	}
	switch {
	case !e.dense:
		eachValue(result, check)
	case failure != nil && !slices.EqualFunc(m.arena, m.before, sameBits):
		c.wrong[rank] = fmt.Errorf("out changed, after: %w", failure)
	case failure == nil:
		for i, place := range m.out.places {
			check(place, valueIn(unsafe.Pointer(&m.arena[m.out.lanes[i]]), m.out.array.DType))
		}
	}
}

func (e *blocksEinsum) sumAt(place int) complex128 {
	var at position
	for axis, extent := range slices.Backward(e.einsum.out.layout.Shape) {
		at[e.einsum.out.labels[axis]], place = place%extent, place/extent
	}
	return e.sums.value(&at)
}

// checkNewBlocks requires that every element which is not zero has exactly one owner.
func (c *blocksCall) checkNewBlocks() error {
	owners := make([]int, elements(c.blocksEinsum.einsum.out.layout.Shape))
	for _, place := range slices.Concat(c.places...) {
		owners[place]++
	}
	for place, count := range owners {
		if count > 1 || count == 0 && c.sumAt(place) != 0 {
			return fmt.Errorf("element %d has %d owners", place, count)
		}
	}
	return nil
}

type blocksTrial struct {
	*trial
	blocks []*blocksCall
}

// newBlocksTrial makes one einsum twice, so that the second finds whatever the first has left.
func newBlocksTrial(s *scenario, e *blocksEinsum, calm *trial) *blocksTrial {
	t := &blocksTrial{trial: s.newTrial(calm), blocks: []*blocksCall{newBlocksCall(e), newBlocksCall(e)}}
	t.calls = []*call{t.blocks[0].call, t.blocks[1].call}
	return t
}

func (t *blocksTrial) refusal() {
	c, culprit := t.blocks[0], t.anyHost()
	code := []fault.Code{fault.Provider, fault.Admission, fault.Disagreement}[t.IntN(min(len(t.hosts)+1, 3))]
	t.struck, t.mayFail, t.mustFail = true, []fault.Code{code}, true
	c.spoil = func(h *host, o *core.RunOptions, least int) error {
		switch {
		case h != culprit:
		case code == fault.Provider || least < 2:
			t.mayFail = []fault.Code{fault.Provider}
			return errHost
		case code == fault.Disagreement:
			*o.Alpha += 1
		default:
			o.MemoryLimit = least - 1
		}
		return nil
	}
}

// cancellation slows the ranks down, since the host is asked only every 20 ms.
func (t *blocksTrial) cancellation() {
	culprit := t.anyHost()
	t.mayFail = []fault.Code{fault.Cancelled}
	for range 4 {
		h := t.anyHost()
		h.AtStep(t.IntN(t.calm.hosts[h.id].Steps()/2+1), func() { h.Sleep(25 * time.Millisecond) })
	}
	t.blocks[0].poll = func(h *host) error {
		if t.struck = t.struck || h == culprit; h == culprit {
			return errHost
		}
		return nil
	}
}

func (t *blocksTrial) runAndJudge() error {
	err := t.run(func(h *host) {
		for _, c := range t.blocks {
			end := &c.endings[h.id]
			end.err = fault.From(c.runOn(h, end), 0)
			end.returned, end.held = !h.Ended(), h.context.Info().HeldBytes
		}
	})
	if err != nil {
		return err
	}
	for i, c := range t.blocks {
		failure, disagreement := c.agreed(t.cutOff)
		if err = errors.Join(disagreement, errors.Join(c.wrong...)); err == nil {
			err = t.judge(failure, !c.newOutput)
		}
		if err == nil && failure == nil && !c.dense && c.out == nil && t.cutOff == nil {
			err = c.checkNewBlocks()
		}
		if err != nil {
			return fmt.Errorf("call %d: %w", i, err)
		}
	}
	return t.verdict()
}

func runBlockSeed(seed uint64, seen map[string]int) error {
	limits := sparse.Limits
	defer func() { sparse.Limits = limits }()
	d := newDice(seed, 3)
	s := &scenario{seed: seed, ranks: d.from(1, 7)}
	if d.shrinkLimits(); d.oneIn(25) {
		s.ranks = d.from(8, 20)
	}
	e := d.blocksEinsum(s.ranks)
	calm := newBlocksTrial(s, e, nil)
	if err := calm.runAndJudge(); err != nil {
		return fmt.Errorf("without trouble: %w\n%v", err, e)
	}
	for _, stage := range blockStages {
		if route, _ := calm.calls[0].endings[0].report.Describe(); strings.Contains(route, stage) {
			seen[stage]++
		}
	}

	t, trouble := newBlocksTrial(s, e, calm.trial), blockTroubles()[seed%uint64(len(blockTroubles()))]
	switch trouble {
	case "a refusal":
		t.refusal()
	case "cancellation":
		t.cancellation()
	default:
		for _, general := range troubles {
			if general.name == trouble {
				general.apply(t.trial)
			}
		}
	}
	if err := t.runAndJudge(); err != nil {
		return fmt.Errorf("with %s: %w\n%v", trouble, err, e)
	}
	if t.struck {
		seen[trouble]++
	}
	return nil
}

var blockStages = []string{"summed by the owners", "subtrees", "copied to the owners", "summed into new blocks"}

// blockTroubles are all but those of providers.
func blockTroubles() (names []string) {
	for _, trouble := range troubles {
		if trouble.name != "a failing provider" && trouble.name != "a non-finite value" {
			names = append(names, trouble.name)
		}
	}
	return names
}

// TestBlockSeeds runs each seed's einsum on blocks once in peace and once with a trouble.
func TestBlockSeeds(t *testing.T) {
	count, seen := *blockSeeds, map[string]int{}
	if testing.Short() {
		count = min(count, 30)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		if err := runBlockSeed(seed, seen); err != nil {
			t.Fatalf("seed %d: %v\nreplay: go test ./core/sim -run TestBlockSeeds -seed %d -block-seeds 1", seed, err, seed)
		}
	}
	t.Log(seen)
	for _, what := range slices.Concat(blockStages, blockTroubles()) {
		if count >= 300 && seen[what] == 0 {
			t.Errorf("no seed reached %q", what)
		}
	}
}

func TestPlanningStopsBeforeItsTablesFillTheNode(t *testing.T) {
	const count = 5000
	j, value := newJob(2, 1), []float64{1}
	failures := make([]*fault.Error, 2)
	for _, h := range j.hosts {
		h.machine.NodeBytes = 32 << 20
	}
	must(t, j.run(func(h *host) {
		var own []core.Block
		for tile := h.id; tile < count; tile += 2 {
			own = append(own, core.Block{Key: []int{tile}, Array: tensor.ArrayOf(value, 1)})
		}
		v, err := h.context.Blocks([]core.BlockAxis{{Sizes: slices.Repeat([]int{1}, count)}}, tensor.Float64, own)
		if err == nil {
			_, err = h.context.PlanBlocks("i,j->ij", []core.BlocksOperand{{Blocks: v}, {Blocks: v}}, core.BlocksOutput{}, core.EinsumOptions{}, nil)
		}
		failures[h.id] = fault.From(err, 0)
	}))
	must(t, j.checkClean())
	if f := failures[0]; f == nil || *f != *failures[1] || f.Code != fault.Admission || !strings.Contains(f.Text, "tables of blocks") {
		t.Errorf("the ranks ended with %v", failures)
	}
}

func TestTheCensusHasAllThatPlanningAllocates(t *testing.T) {
	const tiles, band = 4000, 4
	j, values := newJob(1, 1), make([]float64, 4)
	must(t, j.run(func(h *host) {
		var own []core.Block
		for i := range (tiles - band) * band {
			own = append(own, core.Block{Key: []int{i / band, i/band + i%band}, Array: tensor.ArrayOf(values, 2, 2)})
		}
		axis := core.BlockAxis{Sizes: slices.Repeat([]int{2}, tiles)}
		a, _ := h.context.Blocks([]core.BlockAxis{axis, axis}, tensor.Float64, own)
		for _, subscripts := range []string{"ik,kj->ij", "ij,ij->", "ij,ji->i", "ij,ij->ji"} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			p, err := h.context.PlanBlocks(subscripts, []core.BlocksOperand{{Blocks: a}, {Blocks: a}}, core.BlocksOutput{}, core.EinsumOptions{}, nil)
			runtime.ReadMemStats(&after)
			if err != nil {
				t.Error(err)
				return
			}
			census, _ := p.Census(core.Question{})
			counted, _ := strconv.Atoi(regexp.MustCompile(`block tables: (\d+)`).FindStringSubmatch(census.Census)[1])
			// Go rounds each table up, and the race detector drops what a pool keeps.
			if made := int(after.TotalAlloc - before.TotalAlloc); made > counted+counted/4 || made < counted/2 {
				t.Errorf("planning %s allocated %d bytes, but counted %d", subscripts, made, counted)
			}
		}
	}))
}

func TestBlocksAreRefusedOnADevice(t *testing.T) {
	j, failures := newDeviceJob(2, 0, 0), make([]error, 4)
	must(t, j.run(func(h *host) {
		_, failures[h.id] = h.context.Blocks([]core.BlockAxis{{Sizes: []int{1}}}, tensor.Float64, nil)
		dense := []core.BlocksOperand{{Local: tensor.ArrayOf([]float64{1}, 1)}}
		_, _, failures[2+h.id] = h.context.EinsumBlocks("i->i", dense, core.BlocksOutput{}, core.EinsumOptions{}, core.RunOptions{})
	}))
	for _, err := range failures {
		if f := fault.From(err, 0); f == nil || f.Code != fault.Unsupported || !strings.Contains(f.Text, `device="cpu"`) {
			t.Errorf("the ranks ended with %v", failures)
		}
	}
}
