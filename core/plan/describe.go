package plan

import (
	"fmt"
	"strings"

	"vqtc/core/tensor"
)

// String is the route, as a printed plan shows it.
func (s *Schedule) String() string {
	if s.Executor == Owner {
		return "one wire v1 packet per row"
	}
	var sides []string
	for _, side := range s.Work.Sides {
		sides = append(sides, fmt.Sprintf("%s/%d", termText([]rune{s.Labels[side.Along].Name}), side.Parts))
	}
	inputs, blocks := "panels", fmt.Sprintf("%d output blocks (%s)", s.Members, strings.Join(sides, " x "))
	if s.Streamed {
		inputs = "rows"
	}
	var route string
	switch moves := s.movesAny(); {
	case s.Work.Everywhere:
		route = "each rank on its own"
	case s.Groups > 1 && s.Members > 1:
		route = fmt.Sprintf("partials up the tree from %d groups of %s", s.Groups, blocks)
	case s.Groups > 1:
		route = fmt.Sprintf("partials up the tree from %d ranks", s.Groups)
	case s.Members > 1 && moves:
		route = fmt.Sprintf("%s to the owners of %s", inputs, blocks)
	case s.Members > 1:
		route = "operands in place for " + blocks
	case moves && s.Work.Base == s.Tensors[Out].Base && s.Tensors[Out].Holders() == 1 && !s.Tensors[Out].Everywhere:
		route = inputs + " to the output's owner"
	case moves:
		route = fmt.Sprintf("%s to rank %d", inputs, s.Work.Base)
	default:
		route = fmt.Sprintf("all on rank %d", s.Work.Base)
	}
	if s.recurs() {
		route += fmt.Sprintf(", in %d rounds", s.rounds())
	}
	if s.Relays {
		route += ", relaying shared leaves"
	}
	if s.Triangular {
		route += ", one triangle"
	}
	if tiles := s.Tiles(); tiles > 1 {
		route += fmt.Sprintf("; %d tiles of %v", tiles, s.Tile)
	}
	if s.Streamed || !s.Whole() && s.Panel < s.K {
		route += fmt.Sprintf("; panels of %d rows, window %d", s.Panel, s.Window)
	}
	return route + s.slabsText() + s.advice()
}

func (s *Schedule) slabsText() (text string) {
	for _, f := range s.feeds {
		what, label := fmt.Sprint("operand ", f.Input), s.FeedLabel(f.side)
		if label == Broadcast {
			continue
		} else if f.Maker != nil {
			what = f.Maker.name
		}
		text += fmt.Sprintf("; %s in slabs of %d of %s", what, s.Capacity(f.side), termText([]rune{s.Labels[label].Name}))
		if reads := s.reads(f.side); reads > 1 {
			text += fmt.Sprintf(", %.0f times over", reads)
		}
	}
	return text
}

// advice points out an order of summation under which an operand could stay where it is.
func (s *Schedule) advice() string {
	for side := range s.Operands() {
		if label := s.FeedLabel(side); label >= s.Free && !s.outermost(label) {
			return fmt.Sprintf("; an order= that starts with %s would read the stream less often", termText([]rune{s.Labels[label].Name}))
		}
		for _, split := range s.Tensors[side].Sides {
			if split.Along > s.Free && len(s.Tensors[side].Sides) == 1 && !split.Dealt() && split.Parts > 1 && s.Summation == tensor.Pairwise && !s.longHomes() {
				order := []rune{s.Labels[split.Along].Name}
				for _, label := range s.Labels[s.Free:] {
					if label.Name != order[0] {
						order = append(order, label.Name)
					}
				}
				return fmt.Sprintf("; order=%q would put the split label outermost, so that fewer inputs move", string(order))
			}
		}
	}
	return ""
}
