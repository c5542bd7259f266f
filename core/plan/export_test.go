package plan

import "vqtc/core/ints"

// AllSchedules lists every schedule that the planner weighs, not only those worth running.
func (p *Problem) AllSchedules() (all []Schedule) {
	for triangular := range 1 + ints.Bit(p.Symmetry != 0) {
		for _, grid := range p.grids(triangular == 1) {
			all = append(all, grid.schedules()...)
		}
	}
	return all
}
