package sim_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/device"
	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/plan"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

// Bits of host.resident. Further operands have the bits above.
const (
	outOnDevice = 1 << iota
	leftOnDevice
	rightOnDevice
	allOnDevice = math.MaxInt
)

func (h *host) equip(limit, resident int) {
	h.device, h.resident = sim.NewDevice(h.Rank), resident
	h.options.Device, h.options.OpenDevice, h.options.DeviceMemoryLimit = "cuda", h.device.Open, limit
}

func newDeviceJob(ranks, limit, resident int) *job {
	j := newJob(ranks, 1)
	for _, h := range j.hosts {
		h.equip(limit, resident)
	}
	return j
}

// place moves those of an einsum's arrays to the device that the host has there. Arrays that share
// memory go together.
func (h *host) place(e *einsum, out *core.Array, operands []core.Array) {
	resident := h.resident
	if e.overlaps || e.sameArray {
		resident = allOnDevice * (resident & 1)
	}
	for i := range len(operands) + 1 {
		array := out
		if i > 0 {
			array = &operands[i-1]
		}
		if resident>>i&1 != 0 && array.Data != nil {
			array.Data = sim.OnDevice(array.Data)
		}
	}
}

// TestSeedsOnDevices gives most ranks of each scenario a device, and half of those some of the arrays.
func TestSeedsOnDevices(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount/20/uint64(1+4*ints.Bit(testing.Short())); seed++ {
		s := newScenario(seed)
		equipped := func(calm *trial) *trial {
			trial, d := s.newTrial(calm), newDice(seed, 3)
			for _, h := range trial.hosts {
				if resident := d.Int() * d.IntN(2); resident&outOnDevice != 0 || d.oneIn(3) {
					h.equip(0, resident)
				} else if !d.oneIn(4) {
					h.equip(device.LeastBytes, resident)
				}
			}
			return trial
		}
		calm := equipped(nil)
		if err := calm.runAndJudge(); err != nil {
			t.Fatalf("seed %d without trouble: %v\n%v", seed, err, calm)
		}
		trouble, troubled := troubles[seed%uint64(len(troubles))], equipped(calm)
		trouble.apply(troubled)
		if err := troubled.runAndJudge(); err != nil {
			t.Fatalf("seed %d with %s: %v\n%v", seed, trouble.name, err, troubled)
		}
	}
}

// large is an einsum on one rank whose tensors each pass the least cap, as bkm,bkn->bnm.
type large struct {
	batch, depth, rows, columns int
	dtype                       tensor.DType
	mirrored, compensated       bool
}

// run gives the output's values.
func (l large) run(t *testing.T, j *job) (out []float64) {
	d := newDice(7, 0)
	fill := func(shape ...int) ([]float64, core.Array) {
		values := make([]float64, tensor.Volume(shape)*l.dtype.Lanes())
		for i := range values {
			values[i] = d.Float64() - 0.5
		}
		array := tensor.ArrayOf(values, shape...)
		array.DType = l.dtype
		return values, array
	}
	_, left := fill(l.batch, l.depth, l.rows)
	_, right := fill(l.batch, l.depth, l.columns)
	out, result := fill(l.batch, l.columns, l.rows)
	if l.mirrored {
		right = left
	}
	layouts := []core.Layout{{DType: l.dtype, Shape: left.Shape}, {DType: l.dtype, Shape: right.Shape}}
	planned, err := core.NewPlan("bkm,bkn->bnm", layouts, core.Placement{}, 1, core.EinsumOptions{Conjugate: [2]bool{true}, Compensated: l.compensated})
	must(t, err)
	must(t, j.run(func(h *host) {
		operands := []core.Array{left, right}
		h.place(&einsum{sameArray: l.mirrored && h.resident&leftOnDevice != 0}, &result, operands)
		_, err = h.context.Run(planned, operands, result, core.RunOptions{Beta: new(complex128(0.5))})
	}))
	must(t, err)
	must(t, j.checkClean())
	return out
}

func TestTensorsLargerThanTheDeviceStreamThroughIt(t *testing.T) {
	for _, l := range []large{
		{1, 700, 500, 600, tensor.Float64, false, false},
		{1, 9000, 30, 40, tensor.Complex128, false, false},
		{1, 600, 400, 400, tensor.Complex128, true, false},
		{1, 40, 700, 700, tensor.Float64, true, false},
		{90, 70, 50, 60, tensor.Float64, false, false},
		{1, 1500, 200, 90, tensor.Float64, false, true},
	} {
		want := l.run(t, newJob(1, 1))
		for resident := range 2 * rightOnDevice {
			if l.mirrored && resident > outOnDevice {
				break
			}
			limit := device.LeastBytes << (resident % 3 * 2)
			j := newDeviceJob(1, limit, resident)
			if !slices.EqualFunc(l.run(t, j), want, sameBits) {
				t.Errorf("%+v with residents %03b differs from the CPU", l, resident)
			}
			if d := j.hosts[0].device; d.Peak > limit || resident == 0 && d.Ended[device.Compute] < 2 {
				t.Errorf("%+v with residents %03b held %d bytes, in %d launches", l, resident, d.Peak, d.Ended[device.Compute])
			}
		}
	}
}

func TestArraysOnTheDeviceAreUsedInPlace(t *testing.T) {
	j := newDeviceJob(1, 0, allOnDevice)
	large{2, 300, 40, 50, tensor.Float64, false, false}.run(t, j)
	if ended := j.hosts[0].device.Ended; ended != [device.Streams]int{device.Compute: 1} {
		t.Errorf("the streams did %v, not one launch", ended)
	}
}

func TestADelayedProducerIsAwaited(t *testing.T) {
	j, c := newDeviceJob(3, 0, allOnDevice), productCall(t, false)
	c.prepareRun = func(h *host, m *memory, _ *core.RunOptions) error {
		clear(m.arena)
		h.device.Produce(pause*time.Duration(h.id+1), func() { copy(m.arena, m.before) })
		return nil
	}
	j.runAndRecover(t, c)
	succeeded(t, c)
}

// With one slot, the sender may go on only once the receiver's kernel is over, however long ago the
// message arrived.
func TestASlotIsReleasedByItsConsumerAndNotByItsMessage(t *testing.T) {
	for _, gated := range [...]device.Stream{device.Upload, device.Compute, device.Download} {
		j, c := newDeviceJob(2, 0, 0), newCall(operation{Rows: 9, Left: 3, Right: 2, Ranks: 2, Executor: plan.Owner, ExecutorShift: 1}, noise(1))
		c.op.Identity = tensor.DefaultIdentity(9, 3, 2, tensor.Complex128, false)
		held := true
		for _, h := range j.hosts {
			h.device.Gate = func(s device.Stream) bool { return held && s == gated }
		}
		rows, sums := j.count(func(m *sim.Message) bool { return m.Tag == rowsTag }), j.count(func(m *sim.Message) bool { return m.Tag == sumsTag })
		runPaused(t, j, c, func() {
			// Each rank has sent both operands of its first row.
			if held = false; *rows != 4 || *sums != 0 {
				t.Errorf("with stream %d held, %d rows and %d sums were sent", gated, *rows, *sums)
			}
		})
	}
}

func TestAFailureInFlightReachesEveryRankOnceTheQueuedWorkIsOver(t *testing.T) {
	for _, failing := range [...]device.Stream{device.Upload, device.Compute, device.Download, device.Side} {
		j, c := newDeviceJob(3, 0, rightOnDevice*ints.Bit(failing == device.Side)), productCall(t, true)
		d, struck, held := j.hosts[1].device, false, true
		d.OnEnd = func(s device.Stream) {
			if s == failing && !struck {
				struck = true
				d.Fail()
			}
		}
		d.Gate = func(device.Stream) bool { return struck && held }
		j.After(pause, func() {
			if held = false; !d.Idle() && c.endings[1].returned {
				t.Errorf("stream %d: the call returned with work queued", failing)
			}
		})
		j.runAndRecover(t, c)
		failed(t, c, fault.Device, "rank 1", sim.ErrDevice.Error())
	}
}

func TestAFailurePastTheCommitPointEndsTheContext(t *testing.T) {
	j, c := newDeviceJob(3, 0, 0), productCall(t, false)
	d := j.hosts[1].device
	d.OnEnd = func(device.Stream) { d.Fail() }
	must(t, j.runCalls(c))
	failed(t, c, fault.Transport, "rank 1", "partly written", sim.ErrDevice.Error())
	must(t, j.checkClean())
}

func TestTheExactDeviceCapIsAdmittedAndOneByteLessIsNot(t *testing.T) {
	resultBytes := 16 * tensor.Volume(productCall(t, true).einsum.out.layout.Shape)
	for resident, required := range map[int]int{0: device.LeastBytes, allOnDevice: device.LeastBytes + resultBytes} {
		j, c := newDeviceJob(3, required, resident), productCall(t, true)
		j.runAndRecover(t, c)
		succeeded(t, c)
		for _, h := range j.hosts {
			if census := c.endings[h.id].report.DeviceBytes; census > required || h.device.Peak > required {
				t.Errorf("rank %d: the census is %d bytes and the peak %d, over the cap of %d", h.id, census, h.device.Peak, required)
			}
		}

		j, c = newDeviceJob(3, required, resident), productCall(t, true)
		j.hosts[1].options.DeviceMemoryLimit--
		must(t, j.runCalls(c))
		refusal := failureOf(t, c, fault.Admission, "rank 1", "device_memory_limit", fmt.Sprint(required))
		if launched := j.hosts[0].device.Ended[device.Compute]; refusal.RequiredBytes != required || refusal.Cap != required-1 || launched != 0 {
			t.Errorf("it was refused with %+v, after %v", refusal, launched)
		}
	}
}

func TestTheDeviceCensusIsWhatIsAllocated(t *testing.T) {
	j, c := newDeviceJob(3, 0, 0), productCall(t, false)
	must(t, j.runCalls(c))
	for _, h := range j.hosts {
		if census := c.endings[h.id].report.DeviceBytes; census != h.device.Peak {
			t.Errorf("rank %d: the census is %d bytes, but it allocated %d", h.id, census, h.device.Peak)
		}
	}
}

func TestAFullDeviceIsRefusedAndLeavesOutAsItWas(t *testing.T) {
	j, c := newDeviceJob(3, 0, 0), productCall(t, false)
	j.hosts[1].device.Bytes = device.LeastBytes
	must(t, j.runCalls(c))
	failed(t, c, fault.Admission, "rank 1", "free")
	must(t, j.checkClean())
}

func TestOneRanksMissingDeviceFailsEveryContext(t *testing.T) {
	j := newDeviceJob(3, 0, 0)
	j.hosts[1].options.OpenDevice = func(device.Choice) (device.Driver, int, error) { return nil, 0, fault.New(fault.Unsupported, "no GPU") }
	must(t, j.run(func(*host) { t.Error("a context was made") }))
	for _, h := range j.hosts {
		if h.createErr == nil || h.createErr.Rank != 1 || h.createErr.Code != fault.Unsupported || h.device.Held != 0 {
			t.Errorf("rank %d got %v, and holds %d bytes", h.id, h.createErr, h.device.Held)
		}
	}
}

func TestTheRanksOfANodeTakeItsDevicesInTurn(t *testing.T) {
	j := newDeviceJob(5, 0, 0)
	j.hosts[2].options.Device, j.hosts[4].options.Device = "cpu", " CUDA:3"
	choices := make([]device.Choice, len(j.hosts))
	for _, h := range j.hosts {
		h.options.OpenDevice = func(choice device.Choice) (device.Driver, int, error) {
			choices[h.id] = choice
			return h.device.Open(choice)
		}
	}
	must(t, j.run(func(*host) {}))
	// Each node has two ranks.
	want := []device.Choice{{Ordinal: -1, Neighbours: 2}, {Ordinal: -1, Place: 1, Neighbours: 2}, {}, {Ordinal: -1, Neighbours: 1}, {Ordinal: 3, Neighbours: 1}}
	if !slices.Equal(choices, want) {
		t.Errorf("the ranks chose %v", choices)
	}
}
