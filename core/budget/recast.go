package budget

// Recast lays another census out in the bundle's memory, which must have room for its working items.
// Stages that run in turn can so be reserved for at once.
func (b *Bundle) Recast(census Census) { b.census = census }
