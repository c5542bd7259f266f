package plan

import (
	"slices"
	"strings"

	"vqtc/core/fault"
)

// firstDot names the last axis that "..." stands for; the ones before it follow in Unicode's
// private area, where no subscript can be.
const firstDot = 0xE000

// subscripts are the label of each axis of each operand and of the output.
type subscripts struct {
	operands [][]rune
	output   []rune
	// extents has each label's, and givenBy the operand that it is from.
	extents, givenBy map[rune]int
}

// maxSubscriptBytes is far above what the most axes need.
const maxSubscriptBytes = 4096

// parseSubscripts reads NumPy's notation.
func parseSubscripts(text string, shapes [][]int) (*subscripts, error) {
	if len(text) > maxSubscriptBytes {
		return nil, fault.New(fault.Limit, "the subscripts are longer than the limit of %d bytes", maxSubscriptBytes)
	}
	inputs, output, explicit := strings.Cut(strings.Join(strings.Fields(text), ""), "->")
	terms := strings.Split(inputs, ",")
	if len(terms) != len(shapes) {
		return nil, fault.New(fault.Argument, "the subscripts %q are for %d operands, but there are %d", text, len(terms), len(shapes))
	}
	s, dots := &subscripts{extents: map[rune]int{}, givenBy: map[rune]int{}}, 0
	for i, term := range terms {
		letters := len(strings.Replace(term, "...", "", 1))
		labels, err := parseTerm(text, term, len(shapes[i])-letters)
		if err != nil {
			return nil, err
		} else if len(labels) != len(shapes[i]) {
			return nil, fault.New(fault.Argument, "operand %d has %d axes, but its subscripts %q name %d", i, len(shapes[i]), term, letters)
		}
		if err := s.add(labels, shapes[i]); err != nil {
			return nil, err
		}
		dots = max(dots, len(labels)-letters)
	}

	if !explicit {
		once := slices.DeleteFunc([]rune(inputs), func(l rune) bool { return l == '.' || l == ',' || strings.Count(inputs, string(l)) > 1 })
		slices.Sort(once)
		output = "..." + string(once)
	} else if dots > 0 && !strings.Contains(output, "...") {
		return nil, fault.New(fault.Argument, `the output of %q needs "..." for the axes that an operand's stands for`, text)
	}
	var err error
	if s.output, err = parseTerm(text, output, dots); err != nil {
		return nil, err
	}
	for i, label := range s.output {
		if _, known := s.extents[label]; !known || slices.Contains(s.output[:i], label) {
			return nil, fault.New(fault.Argument, "the output label %q of %q must appear in an operand, and only once in the output", label, text)
		}
	}
	return s, nil
}

func parseTerm(text, term string, dots int) (labels []rune, err error) {
	before, after, dotted := strings.Cut(term, "...")
	for _, label := range before + after {
		if lower := label | 0x20; lower < 'a' || lower > 'z' {
			return nil, fault.New(fault.Argument, `the subscripts %q have a stray %q; they take letters, ",", "->" and one "..." for each array`, text, label)
		}
	}
	labels = []rune(before)
	for ; dotted && dots > 0; dots-- {
		labels = append(labels, rune(firstDot+dots-1))
	}
	return append(labels, []rune(after)...), nil
}

// add records an operand's extents. One of 1 gives way to another operand's.
func (s *subscripts) add(labels []rune, shape []int) error {
	for axis, label := range labels {
		extent, known := s.extents[label]
		if first := slices.Index(labels, label); shape[first] != shape[axis] {
			return fault.New(fault.Argument, "operand %d has the extents %d and %d along its diagonal %s", len(s.operands), shape[first], shape[axis], labelText(label))
		} else if known && extent != shape[axis] && extent != 1 && shape[axis] != 1 {
			return fault.New(fault.Argument, "%s has extent %d in operand %d but %d in operand %d", labelText(label), extent, s.givenBy[label], shape[axis], len(s.operands))
		}
		if !known || extent == 1 {
			s.extents[label], s.givenBy[label] = shape[axis], len(s.operands)
		}
	}
	s.operands = append(s.operands, labels)
	return nil
}

func (s *subscripts) shape(labels []rune) []int {
	shape := make([]int, len(labels))
	for axis, label := range labels {
		shape[axis] = s.extents[label]
	}
	return shape
}

// distinct lists the labels that pass a test, each at its first appearance.
func distinct(labels []rune, test func(rune) bool) (kept []rune) {
	for _, label := range labels {
		if test(label) && !slices.Contains(kept, label) {
			kept = append(kept, label)
		}
	}
	return kept
}

func labelText(label rune) string {
	if label >= firstDot {
		return `an axis under "..."`
	}
	return "label " + string(label)
}

// termText writes labels back as subscripts, with a dot for each axis under "...".
func termText(labels []rune) string {
	return strings.Map(func(label rune) rune {
		if label >= firstDot {
			return '.'
		}
		return label
	}, string(labels))
}
